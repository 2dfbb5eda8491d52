//! What the `SESSION` arguments, `--agent` and `--since` let through, beyond the selected sessions themselves.
use std::path::PathBuf;

use foldhash::HashSet;

use crate::{
    openclaw::{
        inventory::Inventory,
        jobs::{Job, Jobs},
        select::{Selected, covers, path_named},
        store::Store,
    },
    support::{env::Env, time::Time},
};

pub struct Scope<'a> {
    pub inventories: &'a [Inventory],
    /// One for each inventory.
    pub jobs: Vec<Jobs>,
    pub selected: &'a [Selected<'a>],
    pub since: Option<Time>,
    pub now: Time,
    agent: Option<&'a str>,
    /// `None` where nothing was named, which covers everything.
    folders: Option<Vec<PathBuf>>,
}

impl<'a> Scope<'a> {
    pub fn new(
        inventories: &'a [Inventory],
        selected: &'a [Selected<'a>],
        names: &[String],
        agent: Option<&'a str>,
        since: Option<Time>,
        env: &Env,
    ) -> Self {
        let paths = names.iter().filter_map(|name| path_named(name));
        let jobs = inventories
            .iter()
            .map(|it| Jobs::load_with_runs(&it.state, env));
        Self {
            inventories,
            jobs: jobs.collect(),
            selected,
            since,
            now: env.started,
            agent,
            folders: (!names.is_empty()).then(|| paths.filter(|path| path.is_dir()).collect()),
        }
    }

    pub fn is_whole(&self) -> bool {
        self.agent.is_none() && self.folders.is_none()
    }

    /// Whether all of a store is covered, its leftovers too.
    pub fn covers_store(&self, store: &Store) -> bool {
        let is_inside = |folders: &Vec<_>| folders.iter().any(|it| store.path.starts_with(it));
        covers(self.agent, &store.agent) && self.folders.as_ref().is_none_or(is_inside)
    }

    /// Whether all of an agent is covered, its jobs and the sessions that are gone too.
    pub fn covers_agent(&self, agent: &str) -> bool {
        let is_covered = |store: &Store| store.agent == agent && self.covers_store(store);
        covers(self.agent, agent) && (self.folders.is_none() || self.stores().any(is_covered))
    }

    pub fn stores(&self) -> impl Iterator<Item = &'a Store> + use<'a> {
        self.inventories.iter().flat_map(|it| &it.stores)
    }

    pub fn all_jobs(&self) -> impl Iterator<Item = (&Inventory, &Job)> {
        let by_state = self.inventories.iter().zip(&self.jobs);
        by_state.flat_map(|(inventory, jobs)| jobs.all.iter().map(move |job| (inventory, job)))
    }

    /// Tells whether a session, by agent and id, is covered. It need not exist any more.
    pub fn session_test(&self) -> impl Fn(&str, &str) -> bool {
        let mut named = HashSet::default();
        if self.folders.is_some() {
            let sessions = self.selected.iter().map(|one| one.session);
            named.extend(sessions.map(|session| (&*session.agent, &*session.id)));
        }
        move |agent, id| self.covers_agent(agent) || named.contains(&(agent, id))
    }
}
