use super::Call;
use crate::{
    apply::{
        audit::{self, Audit, Log},
        forget::Forgetting,
    },
    cli::forget::ForgetArgs,
    report::forget::ForgetReport,
    search::choose,
    support::{error::Result, exit::Exit},
};

pub fn run(call: &Call, flags: &ForgetArgs) -> Result<Exit> {
    let changing = flags.changing();
    let work = call.work(
        "forget",
        call.states(&flags.sessions)?,
        &flags.sessions,
        &changing,
    )?;
    let mut report = ForgetReport {
        dry_run: changing.dry_run,
        ..ForgetReport::default()
    };
    let stored = call.stored(
        &work.inventories,
        flags.backup_dir.as_deref(),
        &mut report.errors,
    );
    let all = call.conversations(&stored, true);
    let mut chosen = Vec::new();
    for name in &flags.sessions {
        chosen.extend(choose::named(&all, name)?);
    }
    chosen.sort_by_key(|one| std::ptr::from_ref(*one));
    chosen.dedup_by_key(|one| std::ptr::from_ref(*one));

    for conversations in chosen.chunk_by(|a, b| std::ptr::eq(a.stored, b.stored)) {
        let run = call.begin(&work.options, conversations[0].stored.inventory, &changing);
        let mut done = Forgetting::all(&run, conversations);
        let mut audit = Audit::new(Log::Archive, &run.id);
        let fields = serde_json::json!({
            "dry_run": run.dry_run,
            "session_ids": conversations.iter().map(|one| &one.id).collect::<Vec<_>>(),
            "removed_count": done.removed.len(),
            "error_count": done.errors.len(),
        });
        audit.add(
            "forget",
            audit::status(done.removed.len(), done.errors.len()),
            fields,
        );
        done.errors.extend(audit.write(&run.state).err());
        report.add(conversations, done);
    }
    Ok(call.show(&report))
}
