//! `archive --list` and `restore --list`.
use rayon::prelude::*;
use regex::bytes::{Regex, RegexBuilder};

use super::Call;
use crate::{
    error::{Problem, Result},
    exit::Exit,
    history::{self, Change, catalogue::Catalogue, item::Role, packs},
    json,
    report::listing::{Listing, Row},
    store::{
        Bytes,
        select::{begins_with, covers},
        with_text,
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
        let (mut runs, problems) =
            if query.with_backups { history::read_runs(&inventory.state) } else { Default::default() };
        runs.iter_mut().for_each(|run| run.changes.retain(|change| change.rewrite().is_some()));
        let run = query
            .run
            .map(|name| if name.eq_ignore_ascii_case("last") { runs.last().map_or(name, |run| &run.id) } else { name });
        let is_wanted = |row: &Row| {
            let is_named = |name: &String| row.keys.iter().chain([&row.id]).any(|known| begins_with(known, name));
            covers(call.agent(), &row.agent)
                && run.is_none_or(|run| row.run.as_ref().is_some_and(|own| own.starts_with(run)))
                && (query.names.is_empty() || query.names.iter().any(is_named))
        };
        let (catalogues, unreadable) = Catalogue::read_all(&inventory);
        listing.errors.extend(problems.into_iter().chain(unreadable));

        for catalogue in catalogues.into_iter().map(|catalogue| catalogue.with_foreign_files(&inventory)) {
            let archived = catalogue
                .items
                .iter()
                .filter(|item| item.is_archived())
                .map(|item| (item, Row::archived(item, &catalogue.folder)));
            let (items, rows): (Vec<_>, Vec<_>) = archived.filter(|(_, row)| is_wanted(row)).unzip();
            let found = pattern.as_ref().map(|pattern| {
                let holds = |at: usize, contents: Vec<Bytes>| {
                    let mut texts = items[at].parts.iter().zip(contents).filter(|(part, _)| part.role == Role::Main);
                    Ok(texts.any(|(part, content)| with_text(&part.path, &content, |text| pattern.is_match(text))))
                };
                packs::read_each(&catalogue, &items, holds)
            });
            listing.add(rows, found);
        }

        let rewrites =
            runs.iter().flat_map(|run| run.changes.iter().filter_map(Change::rewrite).map(move |change| (run, change)));
        let kept = rewrites.filter(|(_, change)| inventory.state.root.join(&change.backup.path).exists());
        let (changes, rows): (Vec<_>, Vec<_>) = kept
            .map(|(run, change)| (change, Row::backed_up(run, change, &inventory.state)))
            .filter(|(_, row)| is_wanted(row))
            .unzip();
        let search = |pattern: &Regex| {
            changes.par_iter().map(|change| Ok(pattern.is_match(&change.backup.unpacked(&inventory.state)?))).collect()
        };
        listing.add(rows, pattern.as_ref().map(search));
        listing.restore_command = inventory.state.command(&["restore"]);
    }
    listing.sessions.sort_by_key(|row| std::cmp::Reverse(row.saved_at));
    Ok(call.show(&listing))
}

/// Matches the text as JSON spells it, with other scripts written out or as `\u` escapes.
fn pattern(text: &str) -> Result<Regex> {
    let quoted = json::encode(text);
    let plain = &quoted[1..quoted.len() - 1];
    let escape = |unit: u16| {
        char::from_u32(unit.into()).filter(char::is_ascii).map_or_else(|| format!("\\u{unit:04x}"), String::from)
    };
    let escaped: String = plain.encode_utf16().map(escape).collect();
    let pattern = RegexBuilder::new(&format!("{}|{}", regex::escape(plain), regex::escape(&escaped)))
        .case_insensitive(true)
        .build();
    pattern.map_err(|_| Problem::wrong_call("the text for --grep is too long").hint("give a part of it"))
}
