//! Reads what the checks judge. Each transcript is read once, and only its figures and faults are kept.
use std::path::Path;

use foldhash::{HashMap, HashSet};
use indicatif::ProgressBar;
use rayon::prelude::*;

use super::store_facts::StoreFacts;
use crate::{
    openclaw::{
        busy::{Activity, Tail},
        inventory::Inventory,
        jobs::Job,
        select::{Selected, covers},
        state::State,
        store::files::lock,
    },
    stats::{Vitals, disk::folder_size},
    support::{
        env::Env,
        error::{Problem, Result, partition},
        paths::{name_of, paths_in},
        time::Time,
    },
    transcript::{
        Branch, Source, Transcript,
        damage::{self, Fault},
    },
};

pub struct Survey<'a> {
    pub inventory: &'a Inventory,
    pub env: &'a Env,
    pub now: Time,
    pub only_agent: Option<&'a str>,
    pub sessions: Vec<Examined<'a>>,
    pub stores: Vec<StoreFacts<'a>>,
    pub jobs: Vec<&'a Job>,
    /// The bytes of `ocm`'s own backups.
    pub backups: u64,
    /// The names of the folders in the state folder, and in the one around it.
    pub folders: Vec<String>,
    pub neighbours: Vec<String>,
    pub errors: Vec<Problem>,
    by_name: HashMap<String, usize>,
}

pub struct Examined<'a> {
    pub selected: Selected<'a>,
    pub vitals: Vitals,
    pub faults: Vec<Fault>,
    /// What the provider said of the newest request, if it refused it.
    pub refusal: Option<String>,
    pub has_heartbeats: bool,
}

impl<'a> Survey<'a> {
    /// Of the selected sessions, those that a turn can reach, and those that the user has named.
    pub fn of_sessions(
        inventory: &'a Inventory,
        env: &'a Env,
        only_agent: Option<&'a str>,
        selected: &[Selected<'a>],
        jobs: Vec<&'a Job>,
        bar: &ProgressBar,
    ) -> Self {
        let now = Time::now();
        let examined = selected.par_iter().map(|&selected| {
            let examined =
                examine(selected, now).map_err(|problem| problem.in_file(&selected.session.path));
            bar.inc(selected.session.bytes);
            examined
        });
        let (sessions, errors) = partition(examined.collect::<Vec<_>>());
        let names = sessions.iter().enumerate().flat_map(|(at, examined)| {
            let session = examined.selected.session;
            session
                .keys()
                .chain([session.id.as_str()])
                .map(move |name| (name.to_lowercase(), at))
        });
        let locks: HashSet<_> = selected
            .iter()
            .map(|one| lock::path_for(&one.session.path))
            .collect();
        let stores = inventory
            .stores
            .iter()
            .filter(|store| covers(only_agent, &store.agent));
        Self {
            by_name: names.collect(),
            stores: stores
                .map(|store| StoreFacts::of(store, |lock| locks.contains(lock)))
                .collect(),
            inventory,
            env,
            now,
            only_agent,
            sessions,
            jobs,
            errors,
            backups: 0,
            folders: Vec::new(),
            neighbours: Vec::new(),
        }
    }

    /// Adds all that belongs to no single session.
    pub fn widen(&mut self, backup_root: &Path) {
        let state = &self.inventory.state;
        let read: Vec<_> = self
            .stores
            .par_iter_mut()
            .map(|facts| facts.widen(self.inventory))
            .collect();
        self.errors.extend(read.into_iter().filter_map(Result::err));
        if self.only_agent.is_none() {
            self.backups = folder_size(backup_root);
            self.folders = folders_in(&state.root);
            self.neighbours = state.root.parent().map(folders_in).unwrap_or_default();
        }
    }

    pub fn state(&self) -> &'a State {
        &self.inventory.state
    }

    /// By key or id.
    pub fn session(&self, name: &str) -> Option<&Examined<'a>> {
        self.by_name
            .get(&name.to_lowercase())
            .map(|&at| &self.sessions[at])
    }
}

fn examine(selected: Selected, now: Time) -> Result<Examined> {
    let Selected {
        inventory,
        store,
        session,
        ..
    } = selected;
    let bytes = store.read_transcript(session)?;
    let transcript = Transcript::read(&bytes)?;
    let branch = Branch::of(&transcript);
    let mut faults = damage::find(&branch, !session.entries.is_empty());
    if faults.iter().any(|fault| fault.may_be_in_flight) {
        // A store that ocm cannot write to still shows this much.
        let as_listed = |_| Activity {
            rewritten: Time::default(),
            changed: session.modified,
            entries: session.entries.clone(),
            held: None,
        };
        let activity = store.activity(session).unwrap_or_else(as_listed);
        if inventory
            .ensure_idle(&activity, Tail::of(&transcript))
            .is_err()
        {
            faults.retain(|fault| !fault.may_be_in_flight);
        }
    }
    Ok(Examined {
        selected,
        vitals: Vitals::of(&branch, session, now),
        refusal: damage::refusal(&branch),
        has_heartbeats: transcript
            .tally
            .sources
            .iter()
            .any(|(_, source)| *source == Source::Heartbeat),
        faults,
    })
}

fn folders_in(folder: &Path) -> Vec<String> {
    let folders = paths_in(folder).filter(|path| path.is_dir() && !path.is_symlink());
    let mut names: Vec<_> = folders.map(|path| name_of(&path).to_owned()).collect();
    names.sort();
    names
}
