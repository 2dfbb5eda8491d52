//! `archive --list` and `restore --list`.
use rayon::prelude::*;
use regex::bytes::{Regex, RegexBuilder};

use super::Call;
use crate::{
    history::{self, Change, catalogue::Catalogue, item::PartRole, packs},
    openclaw::{
        select::{begins_with, covers},
        store::with_text,
    },
    report::listing::{Listing, Row},
    support::{
        bytes::Bytes,
        error::{Problem, Result},
        exit::Exit,
        json,
    },
};

pub struct Query<'a> {
    /// Beginnings of keys or ids.
    pub names: &'a [String],
    pub run: Option<&'a str>,
    pub grep: Option<&'a str>,
    pub with_backups: bool,
}

pub fn run(call: &Call, query: &Query) -> Result<Exit> {
    let pattern = query.grep.map(pattern).transpose()?;
    let mut listing = Listing::default();
    for inventory in call.inventories(&[])? {
        let (runs, problems) = if query.with_backups {
            history::read_runs(&inventory.state)
        } else {
            Default::default()
        };

        let run = query.run.map(|name| {
            if name.eq_ignore_ascii_case("last") {
                runs.last().map_or(name, |run| &run.id)
            } else {
                name
            }
        });
        let is_wanted = |agent: &str, own_run: &str, id: &String, keys: &[String]| {
            let is_named = |name: &String| {
                keys.iter()
                    .chain([id])
                    .any(|known| begins_with(known, name))
            };
            covers(call.agent(), agent)
                && run.is_none_or(|run| own_run.starts_with(run))
                && (query.names.is_empty() || query.names.iter().any(is_named))
        };
        let (catalogues, unreadable) = Catalogue::read_all(&inventory);
        listing
            .errors
            .extend(problems.into_iter().chain(unreadable));
        for mut catalogue in catalogues
            .into_iter()
            .map(|catalogue| catalogue.with_foreign_files(&inventory))
        {
            catalogue.items.retain(|item| {
                item.is_archived() && is_wanted(&item.agent, &item.run, &item.id, &item.keys)
            });
            let found = pattern
                .as_ref()
                .map(|pattern| search_archive(&catalogue, pattern));
            listing.add(
                catalogue
                    .items
                    .into_iter()
                    .map(|item| Row::archived(item, &catalogue.folder)),
                found,
            );
        }
        let rewrites = runs.iter().flat_map(|run| {
            run.changes
                .iter()
                .filter_map(Change::rewrite)
                .map(move |change| (run, change))
        });
        let wanted = rewrites
            .filter(|(run, change)| is_wanted(&change.agent, &run.id, &change.id, &change.keys));
        let kept: Vec<_> = wanted
            .filter(|(_, change)| inventory.state.root.join(&change.backup.path).exists())
            .collect();
        let search = |pattern: &Regex| {
            kept.par_iter()
                .map(|(_, change)| Ok(pattern.is_match(&change.backup.unpacked(&inventory.state)?)))
                .collect()
        };
        listing.add(
            kept.iter()
                .map(|(run, change)| Row::backed_up(run, change, &inventory.state)),
            pattern.as_ref().map(search),
        );
        listing.restore_command = inventory.state.command(&["restore"]);
    }
    listing
        .sessions
        .sort_by_key(|row| std::cmp::Reverse(row.saved_at));
    Ok(call.show(&listing))
}

fn search_archive(catalogue: &Catalogue, pattern: &Regex) -> Vec<Result<bool>> {
    let holds = |at: usize, contents: Vec<Bytes>| {
        let mut texts = catalogue.items[at]
            .parts
            .iter()
            .zip(contents)
            .filter(|(part, _)| part.role == PartRole::Main);
        Ok(texts
            .any(|(part, content)| with_text(&part.path, &content, |text| pattern.is_match(text))))
    };
    packs::read_each(catalogue, &Vec::from_iter(&catalogue.items), holds)
}

/// Matches the text as JSON spells it, with other scripts written out or as `\u` escapes.
fn pattern(text: &str) -> Result<Regex> {
    let quoted = json::encode(text);
    let plain = &quoted[1..quoted.len() - 1];
    let escape = |unit: u16| {
        char::from_u32(unit.into())
            .filter(char::is_ascii)
            .map_or_else(|| format!("\\u{unit:04x}"), String::from)
    };
    let escaped: String = plain.encode_utf16().map(escape).collect();
    let pattern = RegexBuilder::new(&format!(
        "{}|{}",
        regex::escape(plain),
        regex::escape(&escaped)
    ))
    .case_insensitive(true)
    .build();
    pattern.map_err(|_| {
        Problem::wrong_call("the text for --grep is too long").hint("give a part of it")
    })
}
