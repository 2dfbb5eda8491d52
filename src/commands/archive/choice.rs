//! Puts everything in a state folder to the archive's rules.
use crate::{
    commands::Call,
    openclaw::{
        inventory::Inventory,
        select::{Selected, covers, path_named},
        store::{FileKind, Store},
        writing::WriterKind,
    },
    plan::archive::{Candidate, Rules, Verdict, What},
    support::error::Problem,
};

pub struct Choice<'a> {
    pub candidates: Vec<Candidate<'a>>,
    /// Only their bulk goes.
    pub searched: Vec<(Selected<'a>, Candidate<'a>)>,
    /// With the reason, and whether the user named it.
    pub passed_over: Vec<(Candidate<'a>, Verdict, bool)>,
    pub errors: Vec<Problem>,
    /// Some store is written through the plugin, which cannot remove traces.
    pub leaves_traces: bool,
}

pub fn choose<'a>(
    call: &Call,
    names: &[String],
    inventory: &'a Inventory,
    rules: &Rules,
    selected: &[Selected<'a>],
) -> Choice<'a> {
    let (mut candidates, mut passed_over, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    let mut searched = Vec::new();
    let plugins_stores: Vec<_> = inventory
        .stores
        .iter()
        .filter(|store| inventory.writer_of(store) == WriterKind::Plugin)
        .map(Store::id)
        .collect();
    let is_plugins = |store: &Store| plugins_stores.contains(&store.id());
    for one in selected {
        let candidate = Candidate {
            store: one.store,
            what: What::Session(one.session),
            cutoff: rules.cutoff_for(one),
        };
        match rules.session(one) {
            Verdict::Take if !one.session.live && is_plugins(one.store) => {
                let reason =
                    "OpenClaw lets its plugins change only the current transcript of a chat";
                passed_over.push((candidate, Verdict::Spared(reason.into()), one.is_named));
            }
            Verdict::Take => candidates.push(candidate),
            Verdict::Searched if one.session.live || !is_plugins(one.store) => {
                let traces = one.session.side_files.iter().filter(|file| {
                    file.kind == FileKind::Trace && rules.leftover(one.store, file) == Verdict::Take
                });
                candidates.extend(traces.map(|file| Candidate {
                    what: What::Leftover(file),
                    ..candidate.clone()
                }));
                searched.push((*one, candidate));
            }
            verdict => passed_over.push((candidate, verdict, one.is_named)),
        }
    }
    let taken: foldhash::HashSet<_> = candidates
        .iter()
        .map(|candidate| candidate.id().to_owned())
        .collect();
    let folders: Vec<_> = names.iter().filter_map(|name| path_named(name)).collect();
    let is_covered = |path: &std::path::Path| {
        names.is_empty() || folders.iter().any(|folder| path.starts_with(folder))
    };
    for store in inventory
        .stores
        .iter()
        .filter(|store| covers(call.agent(), &store.agent) && is_covered(&store.path))
    {
        let candidate = |what| Candidate {
            store,
            what,
            cutoff: rules.cutoff(&store.agent),
        };
        for file in store
            .leftovers
            .iter()
            .filter(|file| !matches!(file.kind, FileKind::Lock | FileKind::Unfinished))
        {
            match rules.leftover(store, file) {
                Verdict::Take => candidates.push(candidate(What::Leftover(file))),
                verdict => passed_over.push((candidate(What::Leftover(file)), verdict, false)),
            }
        }
        candidates.extend(
            store
                .unfiled
                .iter()
                .filter(|entry| rules.takes_entry(store, entry))
                .map(|entry| candidate(What::Entry(entry))),
        );
        if is_plugins(store) {
            continue;
        }
        match store.old_traces(rules.cutoff(&store.agent)) {
            Ok(traces) => {
                for (id, bytes) in traces {
                    if !taken.contains(&id) && rules.takes_traces(&store.agent, &id) {
                        candidates.push(candidate(What::Traces(id, bytes)));
                    }
                }
            }
            Err(problem) => errors.push(problem),
        }
    }
    Choice {
        candidates,
        searched,
        passed_over,
        errors,
        leaves_traces: !plugins_stores.is_empty(),
    }
}
