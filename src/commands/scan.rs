use rayon::prelude::*;

use super::Call;
use crate::{
    cli::scan::ScanArgs,
    history::catalogue::Catalogue,
    openclaw::{
        jobs::Jobs,
        select::{Selected, covers, select},
        store::FileKind,
    },
    plan::archive::Verdict,
    report::{
        scan::{ScanReport, ScannedFile, ScannedSession},
        store_notes,
    },
    support::{error::Result, exit::Exit},
};

/// The table shows this many sessions, and every one that is over a tier.
const SHOWN: usize = 15;

pub fn run(call: &Call, flags: &ScanArgs) -> Result<Exit> {
    let inventories = call.inventories(&flags.sessions)?;
    let selected = select(&inventories, &flags.sessions, call.agent())?;
    let mut report = ScanReport::default();
    let mut rows = Vec::with_capacity(selected.len());
    for inventory in &inventories {
        let state = &inventory.state;
        let jobs = Jobs::load(state, &call.env);
        let (catalogues, _) = Catalogue::read_all(inventory);
        let rules = super::archive::usual_rules(call, state, &jobs, &catalogues);
        for one in selected.iter().filter(|one| one.is_in(inventory)) {
            let unnamed = Selected {
                is_named: false,
                ..*one
            };
            let mut row = ScannedSession::new(one, rules.session(&unnamed));
            if one.session.live && !unnamed.is_left_alone() {
                row.tier = state
                    .settings
                    .tier_of(&one.session.agent, one.session.bytes)
                    .map(|tier| tier.rule);
            }
            rows.push((*one, row));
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
    rows.sort_by_key(|(one, _)| std::cmp::Reverse(one.session.bytes));
    report
        .leftovers
        .sort_by_key(|file| std::cmp::Reverse(file.bytes));

    let last_over_a_tier = rows
        .iter()
        .rposition(|(_, row)| row.tier.is_some())
        .map_or(0, |at| at + 1);
    report.shown = if flags.all || call.global.json {
        rows.len()
    } else {
        SHOWN.max(last_over_a_tier).min(rows.len())
    };
    let shown = rows[..report.shown].par_iter_mut().with_max_len(8);
    report.errors.par_extend(shown.filter_map(|(one, row)| {
        let counted = one.store.count_records(one.session);
        counted.map(|records| row.records = Some(records)).err()
    }));
    report.sessions = rows.into_iter().map(|(_, row)| row).collect();
    if let Some(inventory) = inventories.first() {
        report.commands = ["cleanup", "archive"].map(|name| inventory.state.command(&[name]));
    }
    Ok(call.show(&report))
}
