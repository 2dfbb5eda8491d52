//! How a command gets from its options to inventories and, if it writes, to runs.
use super::Call;
use crate::{
    apply::{
        run::{Options, Run},
        state_lock::{self, StateLock},
    },
    cli::write::WriteArgs,
    history,
    openclaw::{inventory::Inventory, select, state::State},
    support::{
        error::{Problem, Result},
        time::Time,
    },
};

/// A writing command's hold on its state folders.
pub struct Work {
    /// Listed after the turn was taken, so no other `ocm` has changed them since.
    pub inventories: Vec<Inventory>,
    pub options: Options,
    _locks: Vec<StateLock>,
}

impl Work {
    pub fn states(&self) -> impl Iterator<Item = &State> {
        self.inventories.iter().map(|inventory| &*inventory.state)
    }
}

impl Call {
    pub fn inventories(&self, named: &[String]) -> Result<Vec<Inventory>> {
        self.list(self.states(named)?, named)
    }

    pub fn work(
        &self,
        command: &'static str,
        states: Vec<State>,
        named: &[String],
        flags: &WriteArgs,
    ) -> Result<Work> {
        let mut locks = Vec::new();
        if !flags.dry_run {
            for state in &states {
                locks.push(StateLock::wait_for(state, flags.queue)?);
            }
        }
        state_lock::catch_signals();
        let options = Options {
            id: history::run_id(states.iter(), Time::now()),
            command,
            dry_run: flags.dry_run,
            wait: flags.wait,
        };
        Ok(Work {
            inventories: self.list(states, named)?,
            options,
            _locks: locks,
        })
    }

    pub fn begin(&self, options: &Options, inventory: &Inventory, flags: &WriteArgs) -> Run {
        Run::begin(
            options.clone(),
            inventory,
            inventory
                .state
                .backup_root(flags.backup_dir.as_deref(), &self.env),
        )
    }

    pub fn agent(&self) -> Option<&str> {
        self.global.agent.as_deref()
    }

    pub fn list(&self, states: Vec<State>, named: &[String]) -> Result<Vec<Inventory>> {
        let mut inventories: Vec<_> = states
            .into_iter()
            .map(|state| Inventory::of(state, &self.env, self.agent()))
            .collect();
        for path in named.iter().filter_map(|name| select::path_named(name)) {
            let inside = inventories
                .iter()
                .position(|inventory| path.starts_with(&inventory.state.root));
            inventories[inside.unwrap_or(0)].add_named(&path)?;
        }
        let stores = || inventories.iter().flat_map(|inventory| &inventory.stores);
        let agents = || {
            stores().flat_map(|store| {
                store
                    .sessions
                    .iter()
                    .map(|session| &session.agent)
                    .chain([&store.agent])
            })
        };
        let has_folder = |agent: &str| {
            inventories.iter().any(|inventory| {
                inventory
                    .state
                    .root
                    .join("agents")
                    .join(agent.to_lowercase())
                    .is_dir()
            })
        };
        if let Some(agent) = self.agent().filter(|agent| {
            !has_folder(agent) && !agents().any(|known| known.eq_ignore_ascii_case(agent))
        }) {
            let known: std::collections::BTreeSet<_> = inventories
                .iter()
                .flat_map(|inventory| inventory.agents.iter().map(String::as_str))
                .collect();
            let known = known.into_iter().collect::<Vec<_>>().join(", ");
            return Err(Problem::wrong_call(format!("there is no agent {agent:?}"))
                .hint(format!("the agents are: {known}")));
        }
        Ok(inventories)
    }
}
