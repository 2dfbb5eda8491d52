//! Reads what the checks judge. Each transcript is read once.
use std::{path::Path, sync::OnceLock};

use foldhash::HashMap;
use indicatif::ProgressBar;
use rayon::prelude::*;

use super::{cache::PastRequests, examined::Examined, store_facts::StoreFacts};
use crate::{
    history::{self, RunRecord},
    openclaw::{
        inventory::Inventory,
        jobs::Job,
        select::{Selected, covers},
        state::State,
        store::{Session, Store},
    },
    plan::archive::Candidate,
    stats::{
        disk::folder_size,
        folder::{self, FolderPart},
        usage::Usage,
    },
    support::{
        env::Env,
        error::{Problem, partition},
        paths::{name_of, paths_in},
        time::{HOUR, Time},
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
    /// The files that should hold jobs, and do not.
    pub damaged_jobs: Vec<Problem>,
    /// The latest time at which the gateway is known to have been able to run a job.
    pub scheduler_seen: Time,
    /// What `archive` would take now.
    pub archivable: Vec<Candidate<'a>>,
    /// Of yesterday and today, where the config has a daily budget.
    pub usage: Option<Usage>,
    /// The bytes of `ocm`'s own backups.
    pub backups: u64,
    /// All else in the state folder.
    pub places: Vec<FolderPart>,
    /// The names of the folders in the state folder, and in the one around it.
    pub folders: Vec<String>,
    pub neighbours: Vec<String>,
    pub errors: Vec<Problem>,
    by_name: HashMap<String, usize>,
    /// By agent and model.
    last_answers: HashMap<(String, String), Time>,
    runs: OnceLock<Vec<RunRecord>>,
}

/// What `ocm` has done to a session, and not undone.
#[derive(Default)]
pub struct Treatment {
    pub is_repaired: bool,
    /// Its context has lost a quarter or more.
    pub is_shrunk: bool,
    /// The most tokens that it held before.
    pub largest: u64,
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
        let past = PastRequests::read(&inventory.state, now);
        let examined = selected.par_iter().with_max_len(4).map(|&one| {
            bar.inc(one.session.bytes);
            Examined::of(one, &past, now).map_err(|problem| problem.in_file(&one.session.path))
        });
        let (sessions, mut errors) = partition(examined.collect::<Vec<_>>());
        let mut by_name = HashMap::default();
        let mut last_answers = HashMap::<_, Time>::default();
        for (
            at,
            Examined {
                session,
                last_answer,
                ..
            },
        ) in sessions.iter().enumerate()
        {
            by_name.extend(
                session
                    .keys()
                    .chain([&*session.id])
                    .map(|name| (name.to_lowercase(), at)),
            );
            if let Some(reply) = last_answer {
                let key = (
                    session.agent.clone(),
                    reply.model.clone().unwrap_or_default(),
                );
                let newest = last_answers.entry(key).or_default();
                *newest = reply.at.max(*newest);
            }
        }
        let stores = inventory
            .stores
            .iter()
            .filter(|it| covers(only_agent, &it.agent));
        let stores = stores
            .map(|store| (store, StoreFacts::of(store, &mut errors)))
            .collect();
        let runs = jobs.iter().filter_map(|job| Some(job.runs.last()?.started));
        // A gateway that has just started has yet to catch up.
        let running = inventory
            .gateway
            .started
            .filter(|&started| now.since(started) > HOUR)
            .map(|_| now.minus(HOUR));
        Self {
            scheduler_seen: runs.chain(running).max().unwrap_or_default(),
            stores,
            state: &inventory.state,
            inventory,
            env,
            now,
            only_agent,
            sessions,
            jobs,
            errors,
            by_name,
            last_answers,
            is_whole: false,
            damaged_jobs: Vec::new(),
            archivable: Vec::new(),
            usage: None,
            backups: 0,
            places: Vec::new(),
            folders: Vec::new(),
            neighbours: Vec::new(),
            runs: OnceLock::new(),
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
            self.places = folder::places(self.inventory, backup_root);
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

    pub fn covers(&self, session: &Session) -> bool {
        self.is_whole || self.session(&session.id).is_some()
    }

    pub fn last_answer(&self) -> Time {
        self.last_answers
            .values()
            .copied()
            .max()
            .unwrap_or_default()
    }

    pub fn last_answer_of(&self, agent: &str, model: &str) -> Time {
        let key = (agent.to_owned(), model.to_owned());
        self.last_answers.get(&key).copied().unwrap_or_default()
    }

    /// `ocm`'s own runs, oldest first. Few checks need them. One that cannot be read only lets a finding stand.
    pub fn runs(&self) -> &[RunRecord] {
        self.runs.get_or_init(|| history::read_runs(self.state).0)
    }

    /// The errors stay in a transcript and in a job's runs, so only this tells that they have been dealt with.
    pub fn treatment_since(&self, session: &Session, failed: Time) -> Treatment {
        let mut treatment = Treatment::default();
        for run in self.runs().iter().filter(|run| run.started >= failed) {
            let mut rewrites = run.changes.iter().filter_map(|change| change.rewrite());
            let Some(rewrite) =
                rewrites.find(|it| it.id == session.id && it.agent == session.agent)
            else {
                continue;
            };
            let [before, after] = rewrite.tokens;
            if run.command == "restore" {
                treatment = Treatment::default();
            } else {
                treatment.is_repaired |= run.command == "doctor";
                treatment.largest = treatment.largest.max(before);
                treatment.is_shrunk |= after < before * 3 / 4;
            }
        }
        treatment
    }
}

fn folders_in(folder: &Path) -> Vec<String> {
    let folders = paths_in(folder).filter(|it| it.is_dir() && !it.is_symlink());
    let mut names = Vec::from_iter(folders.map(|it| name_of(&it).to_owned()));
    names.sort();
    names
}
