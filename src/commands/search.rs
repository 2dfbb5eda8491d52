use std::path::Path;

use super::Call;
use crate::{
    cli::search::{ReadArgs, SearchArgs},
    openclaw::{inventory::Inventory, select::covers},
    report::search::{HitRow, SearchReport},
    search::{
        choose,
        copies::{Conversation, Stored},
        message::Detail,
        query::Query,
        rank::Search,
    },
    support::{
        error::{Problem, Result},
        exit::Exit,
    },
};

pub fn run(call: &Call, flags: &SearchArgs) -> Result<Exit> {
    let query = Query::parse(&flags.words)?;
    let reading = &flags.reading;
    let mut report = SearchReport {
        is_for_an_agent: choose::is_called_by_an_agent(&call.env),
        ..SearchReport::default()
    };
    let inventories = call.inventories(flags.session.as_slice())?;
    let stored = call.stored(
        &inventories,
        reading.backup_dir.as_deref(),
        &mut report.errors,
    );
    let all = call.conversations(&stored, flags.session.is_some());
    let chosen = call.readable(&all, flags.session.as_deref(), reading)?;
    let search = Search {
        query: &query,
        detail: if reading.tools {
            Detail::Full
        } else {
            Detail::Words
        },
        since: reading.since,
        stops_at_reset: report.is_for_an_agent,
        limit: flags.limit as usize,
        reveals: reading.reveal,
    };
    let found = search.run(&chosen)?;
    report.hits = HitRow::all(found.hits, &chosen, &all);
    report.total = found.total;
    report.errors.extend(found.problems);
    report.has_tools = reading.tools;
    Ok(call.show(&report))
}

impl Call {
    pub(super) fn stored<'a>(
        &self,
        inventories: &'a [Inventory],
        backup_dir: Option<&Path>,
        errors: &mut Vec<Problem>,
    ) -> Vec<Stored<'a>> {
        inventories
            .iter()
            .map(|inventory| {
                Stored::read(
                    inventory,
                    &inventory.state.backup_root(backup_dir, &self.env),
                    errors,
                )
            })
            .collect()
    }

    pub(super) fn conversations<'a>(
        &self,
        stored: &'a [Stored],
        wants_every_key: bool,
    ) -> Vec<Conversation<'a>> {
        let all = stored
            .iter()
            .flat_map(|stored| stored.conversations(wants_every_key));
        let covered = all
            .filter(|one| covers(self.agent(), one.agent))
            .enumerate();
        covered
            .map(|(number, one)| Conversation { number, ..one })
            .collect()
    }

    /// Those that `name` means and the caller may read; with no name, all.
    pub(super) fn readable<'c, 'a>(
        &self,
        all: &'c [Conversation<'a>],
        name: Option<&str>,
        flags: &ReadArgs,
    ) -> Result<Vec<&'c Conversation<'a>>> {
        match (name, choose::is_called_by_an_agent(&self.env)) {
            (None, false) => Ok(all.iter().collect()),
            (Some(name), false) => choose::named(all, name),
            (None, true) => Err(Problem::wrong_call("an agent may search only its own chat")
                .hint("add --session with this session's id")),
            (Some(_), true) if flags.reveal => Err(Problem::wrong_call(
                "keys and tokens are not revealed to an agent",
            )
            .hint("leave out --reveal")),
            (Some(name), true) => Ok(Vec::from_iter(choose::for_an_agent(all, name)?)),
        }
    }
}
