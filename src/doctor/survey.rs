//! Reads what the checks judge. Each transcript is read once, and only its figures and faults are kept.
use std::path::Path;

use foldhash::HashMap;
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
        store::{Session, Store},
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
    pub state: &'a State,
    pub env: &'a Env,
    pub now: Time,
    pub only_agent: Option<&'a str>,
    pub sessions: Vec<Examined<'a>>,
    pub stores: Vec<(&'a Store, StoreFacts)>,
    /// No session or job was named, so all that belongs to none is judged too.
    pub is_whole: bool,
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
    pub session: &'a Session,
    pub vitals: Vitals,
    pub faults: Vec<Fault>,
    /// What the provider said of the newest request, if it refused it.
    pub refusal: Option<String>,
    pub has_heartbeats: bool,
}

impl<'a> Survey<'a> {
    pub fn of_sessions(
        inventory: &'a Inventory,
        env: &'a Env,
        only_agent: Option<&'a str>,
        selected: &[Selected<'a>],
        jobs: Vec<&'a Job>,
        bar: &ProgressBar,
    ) -> Self {
        let now = Time::now();
        let examined = selected.par_iter().map(|&one| {
            bar.inc(one.session.bytes);
            examine(one, now).map_err(|problem| problem.in_file(&one.session.path))
        });
        let (sessions, errors) = partition(examined.collect::<Vec<_>>());
        let mut by_name = HashMap::default();
        for (at, Examined { session, .. }) in sessions.iter().enumerate() {
            by_name.extend(
                session
                    .keys()
                    .chain([&*session.id])
                    .map(|name| (name.to_lowercase(), at)),
            );
        }
        let stores = inventory
            .stores
            .iter()
            .filter(|it| covers(only_agent, &it.agent));
        Self {
            stores: stores.map(|store| (store, StoreFacts::of(store))).collect(),
            state: &inventory.state,
            inventory,
            env,
            now,
            only_agent,
            sessions,
            jobs,
            errors,
            by_name,
            is_whole: false,
            backups: 0,
            folders: Vec::new(),
            neighbours: Vec::new(),
        }
    }

    /// Adds all that belongs to no single session.
    pub fn widen(&mut self, backup_root: &Path) {
        self.is_whole = true;
        for (store, facts) in &mut self.stores {
            self.errors.extend(facts.widen(self.inventory, store).err());
        }
        if self.only_agent.is_none() {
            self.backups = folder_size(backup_root);
            self.folders = folders_in(&self.state.root);
            self.neighbours = folders_in(&self.state.root.join(".."));
        }
    }

    /// By key or id.
    pub fn session(&self, name: &str) -> Option<&Examined<'a>> {
        self.by_name
            .get(&name.to_lowercase())
            .map(|&at| &self.sessions[at])
    }
}

fn examine(selected: Selected, now: Time) -> Result<Examined> {
    let session = selected.session;
    let bytes = selected.store.read_transcript(session)?;
    let transcript = Transcript::read(&bytes)?;
    let branch = Branch::of(&transcript);
    let mut faults = damage::find(&branch, !session.entries.is_empty());
    if faults.iter().any(|fault| fault.may_be_in_flight) {
        // A store that ocm cannot write to still shows this much.
        let activity = selected.store.activity(session).unwrap_or(Activity {
            rewritten: Time::default(),
            changed: session.modified,
            entries: session.entries.clone(),
            held: None,
        });
        let idle = selected
            .inventory
            .ensure_idle(&activity, Tail::of(&transcript));
        faults.retain(|fault| idle.is_ok() || !fault.may_be_in_flight);
    }
    Ok(Examined {
        selected,
        session,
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
    let folders = paths_in(folder).filter(|it| it.is_dir() && !it.is_symlink());
    let mut names = Vec::from_iter(folders.map(|it| name_of(&it).to_owned()));
    names.sort();
    names
}
