use rayon::prelude::*;

use super::Call;
use crate::{
    cli::scan::ScanArgs,
    config::policy::Rule,
    history::{
        catalogue::Catalogue,
        judged::{Figures, Judged},
    },
    openclaw::{
        jobs::Jobs,
        select::{Selected, covers, select},
        store::FileKind,
    },
    plan::{archive::Verdict, cleanup::Policy},
    report::{
        scan::{ScanReport, ScannedFile, ScannedSession},
        store_notes,
    },
    support::{error::Result, exit::Exit},
    transcript::{Branch, Transcript},
};

/// The table shows this many of the largest sessions, and every one that is over a tier.
const SHOWN: usize = 15;

pub fn run(call: &Call, flags: &ScanArgs) -> Result<Exit> {
    let inventories = call.inventories(&flags.sessions)?;
    let selected = select(&inventories, &flags.sessions, call.agent())?;
    let mut report = ScanReport::default();
    let mut rows = Vec::with_capacity(selected.len());
    let judged: Vec<_> = inventories
        .iter()
        .map(|it| Judged::read(&it.state))
        .collect();
    for (inventory, judged) in inventories.iter().zip(&judged) {
        let state = &inventory.state;
        let jobs = Jobs::load(state, &call.env);
        let (catalogues, _) = Catalogue::read_all(inventory);
        let rules = super::archive::usual_rules(call, state, &jobs, &catalogues);
        for one in selected.iter().filter(|one| one.is_in(inventory)) {
            let unnamed = Selected {
                is_named: false,
                ..*one
            };
            rows.push((
                unnamed,
                judged,
                ScannedSession::new(one, rules.session(&unnamed)),
            ));
        }
        for store in &inventory.stores {
            if !flags.sessions.is_empty() || !covers(call.agent(), &store.agent) {
                continue;
            }
            let files = store
                .leftovers
                .iter()
                .filter(|file| !matches!(file.kind, FileKind::Lock | FileKind::Unfinished));
            report.leftovers.extend(files.map(|file| ScannedFile {
                agent: &store.agent,
                kind: file.kind,
                path: file.path.to_string_lossy(),
                bytes: file.bytes,
                would_archive: rules.leftover(store, file) == Verdict::Take,
            }));
        }
        report.state_dirs.push(state.root.clone());
        report.notes.extend(store_notes(inventory, call.agent()));
        report.errors.extend(inventory.errors.iter().cloned());
    }
    rows.sort_by_key(|(one, ..)| std::cmp::Reverse(one.session.bytes));
    report
        .leftovers
        .sort_by_key(|file| std::cmp::Reverse(file.bytes));

    let shows_all = flags.all || call.global.json;
    let numbered = rows.par_iter_mut().with_max_len(8).enumerate();
    report
        .errors
        .par_extend(numbered.filter_map(|(rank, (one, judged, row))| {
            let policy = Policy::of(one, one.session.bytes);
            row.is_shown = shows_all || rank < SHOWN;
            row.set_rule(policy.size_tier.map(|tier| tier.rule));
            if let Some(figures) = judged.figures(one.session, &policy) {
                row.set_figures(figures);
            } else if row.is_shown || policy.can_act_on(one.session.bytes) {
                match read(one, &policy) {
                    Ok((figures, rule)) => {
                        row.set_figures(figures);
                        row.set_rule(rule);
                    }
                    Err(problem) => return Some(problem.in_file(&one.session.path)),
                }
            }
            None
        }));
    report.sessions = rows.into_iter().map(|(.., row)| row).collect();
    if let Some(inventory) = inventories.first() {
        report.commands = ["cleanup", "archive"].map(|name| inventory.state.command(&[name]));
    }
    Ok(call.show(&report))
}

/// With the rule of the tier that a cleanup would apply.
fn read(one: &Selected, policy: &Policy) -> Result<(Figures, Option<Rule>)> {
    let bytes = one.store.read_transcript(one.session)?;
    let transcript = Transcript::read(&bytes)?;
    let branch = Branch::of(&transcript);
    let tier = policy.size_tier.or_else(|| policy.forecast(&branch));
    Ok((Figures::of(&branch), tier.map(|tier| tier.rule)))
}
