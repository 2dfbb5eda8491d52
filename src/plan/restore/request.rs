//! Turns `SESSION` and `--run` into the recorded changes to take back.
use std::path::Path;

use foldhash::{HashMap, HashSet};

use crate::{
    history::{
        Change, FileChange, History, Move, Moved, Rewrite,
        catalogue::Catalogue,
        item::{Item, PartRole},
    },
    openclaw::{
        inventory::Inventory,
        select::{Names, begins_with, covers, find, fitting, is_pattern},
        state::looks_like_path,
    },
    plan::restore::undo,
    support::{
        error::{Problem, Result},
        paths::{in_real_folder, name_of},
        time::Time,
    },
};

/// An item, by its place among a state folder's catalogues.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Archived {
    pub catalogue: usize,
    pub item: usize,
}

/// What to take back in one state folder.
#[derive(Default)]
pub struct RestoreRequest<'a> {
    /// With the time at which each came back.
    pub returned: Vec<(&'a Moved, Time)>,
    pub archived: Vec<Archived>,
    /// Purged since, or never listed by a run that was killed.
    pub unlisted: Vec<&'a Moved>,
    /// For each session, newest first.
    pub rewrites: Vec<Vec<&'a Rewrite>>,
    /// Changes to plain files that the run made before its first rewrite, and after; each newest first.
    pub files_before: Vec<&'a FileChange>,
    pub files_after: Vec<&'a FileChange>,
    pub jobs: Vec<&'a Move>,
}

/// One thing that a name can mean.
struct Choice<'a, 'c> {
    state: usize,
    agent: &'c str,
    id: &'c str,
    keys: &'c [String],
    /// As it is stored.
    path: Option<&'c Path>,
    is_leftover: bool,
    step: Undo<'a>,
}

enum Undo<'a> {
    Returned(&'a Moved, Time),
    Job(&'a Move),
    Archived(Archived),
    Unlisted(&'a Moved),
    Rewrites(Vec<&'a Rewrite>),
    File(&'a FileChange, bool),
}

/// One request for each state folder.
pub fn resolve<'a>(
    inventories: &[Inventory],
    history: &'a [History],
    catalogues: &[Vec<Catalogue>],
    names: &[String],
    run: Option<&str>,
    agent: Option<&str>,
    is_for_a_copy: bool,
) -> Result<Vec<RestoreRequest<'a>>> {
    let run = run.map(|name| find_run(history, name, agent)).transpose()?;
    let mut choices = Vec::new();
    for (state, (history, catalogues)) in history.iter().zip(catalogues).enumerate() {
        let chooser = Chooser {
            state,
            history,
            catalogues,
        };
        choices.extend(run.map_or_else(|| chooser.newest(), |run| chooser.of_run(run)));
    }
    choices.retain(|choice| covers(agent, choice.agent));
    if is_for_a_copy {
        // A return from the archive has saved nothing, so an older backup of the session goes first.
        choices.sort_by_key(|choice| matches!(choice.step, Undo::Returned(..)));
    }
    let mut chosen = HashSet::default();
    for name in names {
        chosen.extend(choose(name, &choices, inventories)?);
    }

    let mut requests: Vec<_> = history.iter().map(|_| RestoreRequest::default()).collect();
    for (_, choice) in choices
        .into_iter()
        .enumerate()
        .filter(|(at, _)| chosen.is_empty() || chosen.contains(at))
    {
        let request = &mut requests[choice.state];
        match choice.step {
            Undo::Returned(moved, at) => request.returned.push((moved, at)),
            Undo::Archived(archived) => request.archived.push(archived),
            Undo::Unlisted(moved) => request.unlisted.push(moved),
            Undo::Rewrites(chain) => request.rewrites.push(chain),
            Undo::Job(change) => request.jobs.push(change),
            Undo::File(change, true) => request.files_after.insert(0, change),
            Undo::File(change, false) => request.files_before.insert(0, change),
        }
    }
    Ok(requests)
}

fn find_run<'a>(history: &'a [History], name: &str, agent: Option<&str>) -> Result<&'a str> {
    let runs = history
        .iter()
        .flat_map(|history| &history.runs)
        .filter(|run| {
            run.changes
                .iter()
                .any(|change| covers(agent, change.agent()))
        });
    let mut ids: Vec<_> = runs.map(|run| run.id.as_str()).collect();
    ids.sort_unstable();
    ids.dedup();
    let matching: Vec<_> = if name.eq_ignore_ascii_case("last") {
        ids.last().into_iter().collect()
    } else {
        ids.iter().filter(|id| id.starts_with(name)).collect()
    };
    let newest = ids
        .iter()
        .rev()
        .take(5)
        .copied()
        .collect::<Vec<_>>()
        .join(", ");
    match matching[..] {
        [id] => Ok(id),
        _ if ids.is_empty() => {
            let message = "there is nothing to undo: no run has changed anything here, \
                or its backups have been purged";
            Err(Problem::new("", message).hint("check --state-dir or --profile"))
        }
        _ => {
            let message = format!("{name:?} is not one run; the newest are {newest}");
            Err(Problem::wrong_call(message).hint("`ocm restore --list` shows what each run saved"))
        }
    }
}

/// Choices are in order of preference, so of several with one id or key, the first has it.
fn choose(name: &str, choices: &[Choice], inventories: &[Inventory]) -> Result<Vec<usize>> {
    if let Some(path) = looks_like_path(name)
        .then(|| in_real_folder(Path::new(name)))
        .flatten()
    {
        let is_there = |choice: &Choice| {
            choice
                .path
                .is_some_and(|own| inventories[choice.state].state.root.join(own) == path)
        };
        if let Some(at) = choices.iter().position(is_there) {
            return Ok(vec![at]);
        }
    }
    let starts = |known| begins_with(known, name);
    let means_a_session = choices.iter().any(|choice| {
        !choice.is_leftover
            && choice
                .keys
                .iter()
                .map(String::as_str)
                .chain([choice.id])
                .any(starts)
    });
    let mut seen = HashSet::default();
    let (mut numbers, mut candidates) = (Vec::new(), Vec::new());
    for (at, choice) in choices
        .iter()
        .enumerate()
        .filter(|(_, choice)| !(means_a_session && choice.is_leftover))
    {
        if seen.insert((choice.state, choice.agent, choice.id)) {
            let keys: Vec<_> = choice
                .keys
                .iter()
                .filter(|key| seen.insert((choice.state, choice.agent, key.as_str())))
                .map(String::as_str)
                .collect();
            numbers.push(at);
            let stores = &inventories[choice.state].stores;
            let title = keys
                .iter()
                .find_map(|key| stores.iter().find_map(|store| store.title_of(key)));
            candidates.push(Names {
                id: choice.id,
                keys,
                title,
                is_preferred: false,
            });
        }
    }
    let found = if is_pattern(name, &candidates) {
        fitting(name, &candidates, &[])
    } else {
        find(name, &candidates).map(|at| vec![at])
    };
    let found = found.map_err(|problem| problem.context("among what can be restored, "))?;
    Ok(found.into_iter().map(|at| numbers[at]).collect())
}

struct Chooser<'a, 'c> {
    state: usize,
    history: &'a History,
    catalogues: &'c [Catalogue],
}

impl<'a: 'c, 'c> Chooser<'a, 'c> {
    /// What is in the archive, newest first, then every change, newest first.
    fn newest(&self) -> Vec<Choice<'a, 'c>> {
        let mut archived: Vec<_> = all_items(self.catalogues)
            .filter(|(_, item)| item.is_archived())
            .collect();
        archived.sort_by_key(|(_, item)| std::cmp::Reverse((item.archived_at, item.last_active)));
        let changes = self
            .history
            .runs
            .iter()
            .rev()
            .flat_map(|run| run.changes.iter().rev().map(|change| (change, run.started)));
        let undone = changes.filter_map(|(change, started)| match change {
            Change::Rewrite(rewrite) => Some(self.rewrites(vec![rewrite])),
            Change::Unarchived(moved) => Some(self.returned(moved, started)),
            _ => None,
        });
        archived
            .into_iter()
            .map(|(archived, _)| self.archived(archived))
            .chain(undone)
            .collect()
    }

    fn of_run(&self, id: &str) -> Vec<Choice<'a, 'c>> {
        let runs = &self.history.runs;
        let Some(at) = runs.iter().position(|run| run.id == id) else {
            return Vec::new();
        };
        let by_number: HashMap<_, _> = all_items(self.catalogues)
            .filter(|(_, item)| item.run == id)
            .map(|(archived, item)| (item.number, archived))
            .collect();
        let mut choices: Vec<_> = undo::chains(runs, at)
            .into_iter()
            .map(|chain| self.rewrites(chain))
            .collect();
        let mut is_after_rewrites = false;
        for change in &runs[at].changes {
            match change {
                Change::Rewrite(_) => is_after_rewrites = true,
                Change::Archived(moved) => match by_number.get(&moved.number) {
                    Some(&archived) => choices.push(self.archived(archived)),
                    None => choices.push(self.choice(
                        &moved.agent,
                        &moved.id,
                        &moved.keys,
                        None,
                        moved.is_leftover,
                        Undo::Unlisted(moved),
                    )),
                },
                Change::Unarchived(moved) => choices.push(self.returned(moved, runs[at].started)),
                Change::Job(job) => {
                    choices.push(self.choice(&job.agent, &job.id, &[], None, true, Undo::Job(job)))
                }
                Change::File(file) => {
                    let id = name_of(&file.path);
                    choices.push(self.choice(
                        &file.agent,
                        id,
                        &[],
                        Some(&file.path),
                        true,
                        Undo::File(file, is_after_rewrites),
                    ));
                }
            }
        }
        choices
    }

    fn archived(&self, archived: Archived) -> Choice<'a, 'c> {
        let item = &self.catalogues[archived.catalogue].items[archived.item];
        let path = item.part(PartRole::Main).map(|part| part.path.as_path());
        self.choice(
            &item.agent,
            &item.id,
            &item.keys,
            path,
            item.leftover.is_some(),
            Undo::Archived(archived),
        )
    }

    fn returned(&self, moved: &'a Moved, at: Time) -> Choice<'a, 'c> {
        self.choice(
            &moved.agent,
            &moved.id,
            &moved.keys,
            Some(&moved.path),
            moved.is_leftover,
            Undo::Returned(moved, at),
        )
    }

    fn rewrites(&self, chain: Vec<&'a Rewrite>) -> Choice<'a, 'c> {
        let change = chain[0];
        self.choice(
            &change.agent,
            &change.id,
            &change.keys,
            Some(&change.path),
            false,
            Undo::Rewrites(chain),
        )
    }

    fn choice(
        &self,
        agent: &'c str,
        id: &'c str,
        keys: &'c [String],
        path: Option<&'c Path>,
        is_leftover: bool,
        step: Undo<'a>,
    ) -> Choice<'a, 'c> {
        Choice {
            state: self.state,
            agent,
            id,
            keys,
            path,
            is_leftover,
            step,
        }
    }
}

fn all_items(catalogues: &[Catalogue]) -> impl Iterator<Item = (Archived, &Item)> {
    catalogues
        .iter()
        .enumerate()
        .flat_map(|(catalogue, listed)| {
            listed
                .items
                .iter()
                .enumerate()
                .map(move |(item, listed)| (Archived { catalogue, item }, listed))
        })
}

impl RestoreRequest<'_> {
    /// The numbers of the wanted items in one catalogue.
    pub fn items_of(&self, catalogue: usize) -> impl Iterator<Item = usize> {
        self.archived
            .iter()
            .filter(move |archived| archived.catalogue == catalogue)
            .map(|archived| archived.item)
    }

    /// A session that has been archived since its rewrite must come back before that can be undone.
    pub fn add_archived_since(&mut self, inventory: &Inventory, catalogues: &[Catalogue]) {
        let sessions =
            all_items(catalogues).filter(|(_, item)| item.is_archived() && item.leftover.is_none());
        let by_id: HashMap<_, _> = sessions
            .map(|(archived, item)| ((&item.agent, &item.id), archived))
            .collect();
        let gone = self
            .rewrites
            .iter()
            .map(|chain| chain[0])
            .filter(|change| undo::session_of(change, inventory).is_none());
        self.archived
            .extend(gone.filter_map(|change| by_id.get(&(&change.agent, &change.id))));
    }
}
