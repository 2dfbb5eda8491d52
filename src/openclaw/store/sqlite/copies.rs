//! Hides what a write through the plugin leaves in a session's rows, so that it reads back as it was planned.
//!
//! OpenClaw lets a plugin append records, and drop all but the newest rows. So a new transcript is appended as
//! a *cut* (a `reset`, which takes all before it out of the context), some *padding*, and *copies* of the wanted records;
//! then the rows up to the cut are dropped. The old rows still hold the ids at that point, so each new id ends in a tag.
use std::{borrow::Cow, sync::LazyLock};

use memchr::memmem::Finder;
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::{
    json::{self, Object, Splices},
    time::Time,
};

/// A tag is this and eight hex digits.
pub const TAG: &str = "~ocm";
const TAG_DIGITS: usize = 8;
pub const PADDING: &str = "ocm-padding";
/// A cut's id goes on with the number of rows that were appended after it.
pub const CUT: &str = "ocm-cut-";
/// The fields in which a record names another.
pub const REFERENCES: [&str; 5] = [
    "parentId",
    "firstKeptEntryId",
    "targetId",
    "appendParentId",
    "fromId",
];

/// Holds a `firstKeptEntryId` that names no earlier record. Such a summary keeps none, but the drop would make it keep all,
/// so its copy names itself.
pub const FIRST_KEPT: &str = "ocmFirstKept";

/// SQL for the text of a row that may be a cut or padding, else NULL. It reads no long row.
pub const SHORT_MARKED_TEXT: &str =
    "iif(octet_length(event_json) < 400 AND instr(event_json, '\"ocm-'), event_json, NULL)";

static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(TAG));

#[derive(Debug, PartialEq)]
pub enum Row<'a> {
    Record(Cow<'a, [u8]>),
    Padding,
    /// The rows between the header and this one only wait to be dropped.
    CutRows {
        followers: usize,
    },
}

/// Takes a session's rows in order.
#[derive(Default)]
pub struct CopyReader {
    /// The id of the row before, if OpenClaw's rewrite stored that copy on a side branch.
    side_copy: Option<String>,
}

impl CopyReader {
    pub fn read<'a>(&mut self, stored: &'a [u8]) -> Row<'a> {
        let side_copy = self.side_copy.take();
        let as_stored = Row::Record(stored.into());
        if FINDER.find(stored).is_none() {
            return as_stored;
        }
        let text = json::readable(stored);
        let Some(record) = Object::parse(&text) else {
            return as_stored;
        };
        // The rewrite ends by making its side branch the active one.
        if record.get("type") == Some("\"leaf\"")
            && side_copy.is_some_and(|id| record.get("targetId") == Some(&id))
        {
            return Row::Padding;
        }

        let mut changes = Vec::new();
        if let Some(id) = record.get("id").and_then(untagged) {
            if record.get("appendMode") == Some("\"side\"") {
                changes.push(("appendMode", None));
                self.side_copy = record.get("id").map(str::to_owned);
            }
            if let Some(followers) = id.strip_prefix(CUT).and_then(|count| count.parse().ok()) {
                return Row::CutRows { followers };
            }
            if is_padding(id) {
                return Row::Padding;
            }
            changes.push(("id", Some(format!("\"{id}\""))));
        }
        for name in REFERENCES {
            match record.get(name).and_then(untagged) {
                Some(id) if is_padding(id) => changes.push((name, Some("null".to_owned()))),
                Some(id) => changes.push((name, Some(format!("\"{id}\"")))),
                None => {}
            }
        }
        if let Some(first_kept) = record.get(FIRST_KEPT) {
            changes.extend([
                ("firstKeptEntryId", Some(first_kept.to_owned())),
                (FIRST_KEPT, None),
            ]);
        }
        if changes.is_empty() {
            return as_stored;
        }
        let mut splices = Splices::new(&text);
        splices.update(&record, &changes);
        Row::Record(splices.apply(stored).into())
    }
}

/// A record that holds nothing, and that [`CopyReader`] hides.
pub fn padding(number: usize, tag: &str, parent: Option<&str>) -> Value {
    json!({
        "type": "custom",
        "customType": PADDING,
        "id": format!("{PADDING}-{number}{tag}"),
        "parentId": parent,
        "timestamp": Time::now(),
    })
}

/// The rows that follow a cut which is still there.
pub struct CutRows {
    pub seq: i64,
    pub rows_after: usize,
    /// None of what was appended with it is missing.
    pub is_whole: bool,
}

/// The newest cut of a session, looked for from the end.
pub fn cut(connection: &Connection, id: &str) -> rusqlite::Result<Option<CutRows>> {
    let sql = format!(
        "SELECT seq, {SHORT_MARKED_TEXT} FROM transcript_events WHERE session_id = ?1 ORDER BY seq DESC"
    );
    let mut statement = connection.prepare_cached(&sql)?;
    let mut rows = statement.query([id])?;
    let mut rows_after = 0;
    while let Some(row) = rows.next()? {
        let text = row.get_ref(1)?.as_bytes_or_null()?.unwrap_or_default();
        if let Row::CutRows { followers } = CopyReader::default().read(text) {
            return Ok(Some(CutRows {
                seq: row.get(0)?,
                rows_after,
                is_whole: rows_after >= followers,
            }));
        }
        rows_after += 1;
    }
    Ok(None)
}

/// Whether a session has no rows, or none since it was emptied down to its header and padding.
pub fn is_empty(connection: &Connection, id: &str) -> rusqlite::Result<bool> {
    let sql = format!(
        "SELECT {SHORT_MARKED_TEXT} FROM transcript_events WHERE session_id = ?1 ORDER BY seq DESC LIMIT 2"
    );
    let newest: Vec<Option<String>> = connection
        .prepare_cached(&sql)?
        .query_map([id], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    let mut reader = CopyReader::default();
    let mut is_empty = true;
    for text in newest.iter().rev() {
        is_empty = reader.read(text.as_deref().unwrap_or_default().as_bytes()) == Row::Padding;
    }
    Ok(is_empty)
}

fn is_padding(id: &str) -> bool {
    id.starts_with(PADDING)
}

/// What is between the quotes of a JSON string before its tag; `None` where it has no tag.
fn untagged(id: &str) -> Option<&str> {
    let (plain, digits) = id.strip_prefix('"')?.strip_suffix('"')?.rsplit_once(TAG)?;
    let is_tag = digits.len() == TAG_DIGITS && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_tag.then_some(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(rows: &[&str]) -> Vec<String> {
        let mut reader = CopyReader::default();
        let show = |row| match row {
            Row::Record(text) => String::from_utf8_lossy(&text).into_owned(),
            other => format!("{other:?}"),
        };
        let rows = rows.iter().map(|row| reader.read(row.as_bytes()));
        rows.map(show).collect()
    }

    #[test]
    fn a_tag_in_what_was_said_stays() {
        let said =
            r#"{"id":"a","message":{"id":"a~ocm0badc0de","content":"ocm-cut-1~ocm0badc0de"}}"#;
        assert_eq!(shown(&[said]), [said]);
    }

    #[test]
    fn the_leaf_of_a_rewrite_is_hidden_and_that_of_a_rewind_is_not() {
        let leaf = r#"{"type":"leaf","id":"l","targetId":"a~ocm0badc0de"}"#;
        let copy =
            r#"{"id":"a~ocm0badc0de","parentId":"ocm-padding-9~ocm0badc0de","appendMode":"side"}"#;
        assert_eq!(
            shown(&[copy, leaf, leaf]),
            [
                r#"{"id":"a","parentId":null}"#,
                "Padding",
                r#"{"type":"leaf","id":"l","targetId":"a"}"#
            ]
        );
    }
}
