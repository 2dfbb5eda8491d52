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
    // This clears a killed run's unfinished files, also where that run left nothing else to find.
    let runs: Vec<_> = work
        .inventories
        .iter()
        .map(|inventory| call.begin(&work.options, inventory, &changing))
        .collect();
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
    chosen.sort_by_key(|one| one.number);
    chosen.dedup_by_key(|one| one.number);

    for (run, stored) in runs.iter().zip(&stored) {
        let mut conversations = chosen.clone();
        conversations.retain(|one| one.stored.root() == stored.root());
        if conversations.is_empty() {
            continue;
        }
        let mut done = Forgetting::all(run, &conversations);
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
        report.add(&conversations, done);
    }
    Ok(call.show(&report))
}
