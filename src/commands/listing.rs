//! `archive --list` and `restore --list`.
use regex::bytes::{Regex, RegexBuilder};

use super::Call;
use crate::{
    history::{self, Change, backups::Reader, catalogue::Catalogue, item::PartRole, packs},
    openclaw::{
        inventory::Inventory,
        select::{begins_with, covers},
        store::with_text,
    },
    report::{
        listing::{ListedCopy, Listing},
        search::HitRow,
    },
    search::{self, choose, message::Detail, rank::Search},
    support::{
        error::{Problem, Result},
        exit::Exit,
        json,
    },
};

const MOST_MATCHES: usize = 10;

pub struct ListQuery<'a> {
    /// Beginnings of keys or ids.
    pub names: &'a [String],
    pub run: Option<&'a str>,
    pub grep: Option<&'a str>,
    pub with_backups: bool,
}

impl ListQuery<'_> {
    fn names(&self, id: &String, keys: &[String]) -> bool {
        self.names.is_empty()
            || keys
                .iter()
                .chain([id])
                .any(|known| self.names.iter().any(|name| begins_with(known, name)))
    }
}

pub fn run(call: &Call, query: &ListQuery) -> Result<Exit> {
    let pattern = query.grep.map(pattern).transpose()?;
    let mut listing = Listing::default();
    let inventories = call.inventories(&[])?;
    let is_for_an_agent = choose::is_called_by_an_agent(&call.env);
    if let Some(text) = query.grep.filter(|_| !is_for_an_agent) {
        listing.hits = matches(call, &inventories, query, text)?;
    }
    for inventory in &inventories {
        let state = &inventory.state;
        let (mut runs, unreadable) = history::read_runs(state);
        let (catalogues, problems) = Catalogue::read_with_those_of(&runs, inventory);
        if query.with_backups {
            listing.errors.extend(unreadable);
        } else {
            runs.clear();
        }
        let run = match (query.run, runs.last()) {
            (Some(name), Some(last)) if name.eq_ignore_ascii_case("last") => &last.id,
            (name, _) => name.unwrap_or_default(),
        };

        listing.errors.extend(problems);
        for catalogue in catalogues {
            let mut catalogue = catalogue.with_foreign_files(inventory);
            catalogue.items.retain(|item| {
                item.is_archived()
                    && item.run.starts_with(run)
                    && covers(call.agent(), &item.agent)
                    && query.names(&item.id, &item.keys)
            });
            let found = search_archive(&catalogue, pattern.as_ref());
            for (item, found) in catalogue.items.into_iter().zip(found) {
                match found {
                    Ok(true) => listing
                        .sessions
                        .push(ListedCopy::archived(item, &catalogue.folder)),
                    other => listing.errors.extend(other.err()),
                }
            }
        }
        let mut saved = Vec::new();
        for record in runs.iter().filter(|record| record.id.starts_with(run)) {
            for change in record.changes.iter().filter_map(Change::rewrite) {
                if covers(call.agent(), &change.agent)
                    && query.names(&change.id, &change.keys)
                    && change.backup.exists(state)
                {
                    saved.push((record, change));
                }
            }
        }
        if let Some(pattern) = &pattern {
            // A chat's backups are read together, since they may be packed together.
            saved.sort_by_key(|(_, change)| change.backup.path.file_name());
            let mut contents = Reader::all(
                state,
                saved.iter().map(|(_, change)| &change.backup).collect(),
            );
            saved.retain(|_| match contents.next() {
                Some(Ok(content)) => pattern.is_match(&content),
                other => {
                    listing.errors.extend(other.and_then(Result::err));
                    false
                }
            });
        }
        listing.sessions.extend(
            saved
                .into_iter()
                .map(|(record, change)| ListedCopy::backed_up(record, change, state)),
        );
        listing.restore_command = state.command(&["restore"]);
    }
    if is_for_an_agent {
        listing
            .sessions
            .iter_mut()
            .for_each(|row| row.opening.clear());
    }
    listing
        .sessions
        .sort_by_key(|row| std::cmp::Reverse(row.saved_at));
    Ok(call.show(&listing))
}

/// The messages that hold the text, also in live and reset transcripts.
fn matches(
    call: &Call,
    inventories: &[Inventory],
    query: &ListQuery,
    text: &str,
) -> Result<Vec<HitRow>> {
    // The listing reports what it cannot read of the copies that it lists.
    let stored = call.stored(inventories, None, &mut Vec::new());
    let all = call.conversations(&stored, false);
    let named: Vec<_> = all
        .iter()
        .filter(|one| query.names(&one.id, &one.keys))
        .collect();
    let search = Search {
        query: &search::query::Query::literal(text)?,
        detail: Detail::Full,
        since: None,
        stops_at_reset: false,
        limit: MOST_MATCHES,
        reveals: false,
    };
    Ok(HitRow::all(search.run(&named)?.hits, &named, &all))
}

fn search_archive(catalogue: &Catalogue, pattern: Option<&Regex>) -> Vec<Result<bool>> {
    let items = Vec::from_iter(&catalogue.items);
    let Some(pattern) = pattern else {
        return vec![Ok(true); items.len()];
    };
    packs::read_each(catalogue, &items, |at, contents| {
        Ok(items[at].parts.iter().zip(contents).any(|(part, content)| {
            part.role == PartRole::Main
                && with_text(&part.path, &content, |text| pattern.is_match(text))
        }))
    })
}

/// Matches the text as JSON spells it, with other scripts written out or as `\u` escapes.
fn pattern(text: &str) -> Result<Regex> {
    let quoted = json::encode(text);
    let plain = regex::escape(json::unquoted(&quoted));
    let mut escaped = String::new();
    for unit in plain.encode_utf16() {
        match unit {
            0..128 => escaped.push(unit as u8 as char),
            _ => escaped += &format!(r"\\u{unit:04x}"),
        }
    }
    RegexBuilder::new(&format!("{plain}|{escaped}"))
        .case_insensitive(true)
        .build()
        .map_err(|_| {
            Problem::wrong_call("the text for --grep is too long").hint("give a part of it")
        })
}
