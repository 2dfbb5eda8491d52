//! Stages the state folders that real gateways wrote, moved to a scratch home and to a chosen age.
use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, params, types::Value as Cell};

use super::{HOUR, Home, State, clock, snapshot::files_under};

pub const OLD_FILES: &str = "2026.4.23";
pub const NEW_FILES: &str = "2026.7.35";
pub const SQLITE: &str = "2026.9.6";
pub const ALL: [&str; 3] = [OLD_FILES, NEW_FILES, SQLITE];
/// Agent schemas 19 and 21.
pub const OLDER_SCHEMAS: [&str; 2] = ["2026.9.4", "2026.9.5"];

const WRITTEN_IN: &str = "/home/user/.openclaw";
/// Every fixture was written on this day, by this time.
const WRITTEN_ON: &str = "2027-01-02T";
const WRITTEN_BY: &str = "2027-01-02T08:30:00Z";
/// How the epoch milliseconds of that day begin.
const EPOCH_PREFIX: &str = "17988";

pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("fixtures")
        .join(name)
}

/// Databases are mostly empty pages, so they are kept as `NAME.zst`.
pub fn read(name: &str) -> Vec<u8> {
    fs::read(path(name)).unwrap_or_else(|_| {
        zstd::decode_all(&*fs::read(path(&format!("{name}.zst"))).unwrap()).unwrap()
    })
}

impl Home {
    /// A home whose state folder is this fixture, last used a few hours ago.
    pub fn with_fixture(name: &str) -> Self {
        Self::with_fixture_aged(name, 2 * HOUR)
    }

    /// Every time in it, in names, records and rows, is moved to a little over `age` ago.
    pub fn with_fixture_aged(name: &str, age: Duration) -> Self {
        let home = Self::new();
        stage(name, &home.state, age);
        home
    }
}

pub fn stage(name: &str, state: &State, age: Duration) {
    let relocation = Relocation {
        root: &state.root,
        shift: clock::ago(age) - clock::parse(WRITTEN_BY).unwrap(),
    };
    for source in files_under(&path(name)) {
        let relative = source
            .strip_prefix(path(name))
            .unwrap()
            .to_str()
            .unwrap()
            .replace(".sqlite.zst", ".sqlite");
        let bytes = read(&format!("{name}/{relative}"));
        let bytes = String::from_utf8(bytes).map_or_else(
            |binary| binary.into_bytes(),
            |text| relocation.text(&text).into(),
        );
        let target = state.write(relocation.text(&relative), bytes);
        if relative.ends_with(".sqlite") {
            relocation.database(&target);
        }
        fs::set_permissions(&target, Permissions::from_mode(0o600)).unwrap();
        clock::set_modified(&target, clock::ago(age));
    }
}

struct Relocation<'a> {
    root: &'a Path,
    shift: i64,
}

impl Relocation<'_> {
    fn text(&self, text: &str) -> String {
        self.times(text)
            .replace(WRITTEN_IN, self.root.to_str().unwrap())
    }

    fn times(&self, text: &str) -> String {
        let text = rewrite(text, EPOCH_PREFIX, 13, |epoch| {
            Some((epoch.parse::<i64>().ok()? + self.shift).to_string())
        });
        rewrite(&text, WRITTEN_ON, 24, |stamp| {
            let time = clock::parse(&format!(
                "{WRITTEN_ON}{}",
                stamp[WRITTEN_ON.len()..].replace('-', ":")
            ))?;
            Some(if stamp.contains(':') {
                clock::iso(time + self.shift)
            } else {
                clock::file_stamp(time + self.shift)
            })
        })
    }

    fn cell(&self, column: &str, cell: &Cell) -> Cell {
        match cell {
            // An event's length is recorded beside it, so its paths stay.
            Cell::Text(text) if column == "event_json" || column == "navigation_json" => {
                Cell::Text(self.times(text))
            }
            Cell::Text(text) => Cell::Text(self.text(text)),
            Cell::Blob(frame) if column == "event_zstd" => {
                let event = String::from_utf8(zstd::decode_all(&**frame).unwrap()).unwrap();
                let mut compressor = zstd::bulk::Compressor::new(1).unwrap();
                compressor.include_checksum(true).unwrap();
                Cell::Blob(compressor.compress(self.times(&event).as_bytes()).unwrap())
            }
            Cell::Integer(time) => Cell::Integer(self.times(&time.to_string()).parse().unwrap()),
            Cell::Real(time) => Cell::Real(self.times(&time.to_string()).parse().unwrap()),
            other => other.clone(),
        }
    }

    fn database(&self, path: &Path) {
        let connection = Connection::open(path).unwrap();
        connection
            .execute_batch("PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF; BEGIN")
            .unwrap();
        let cells = |sql: &str| -> Vec<(Cell, Cell)> {
            let mut query = connection.prepare(sql).unwrap();
            query
                .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))
                .unwrap()
                .map(Result::unwrap)
                .collect()
        };
        let columns = cells(
            "SELECT t.name, c.name FROM pragma_table_list t, pragma_table_info(t.name) c WHERE t.schema = 'main'
             AND NOT t.wr AND (t.type = 'table' OR t.name = 'session_transcript_fts') AND t.name NOT LIKE 'sqlite_%'",
        );
        let mut has_entries = false;
        for names in columns {
            let (Cell::Text(table), Cell::Text(column)) = names else {
                unreachable!()
            };
            has_entries |= column == "entry_valid";
            for (row, old) in cells(&format!("SELECT rowid, \"{column}\" FROM \"{table}\"")) {
                let new = self.cell(&column, &old);
                if new != old {
                    let update = format!("UPDATE \"{table}\" SET \"{column}\" = ? WHERE rowid = ?");
                    connection
                        .prepare_cached(&update)
                        .unwrap()
                        .execute(params![new, row])
                        .unwrap();
                }
            }
        }
        if has_entries {
            // Rewriting an entry trips the trigger that marks it unchecked.
            connection
                .execute(
                    "UPDATE session_nodes SET entry_valid = 1 WHERE entry_valid = 0",
                    [],
                )
                .unwrap();
        }
        connection.execute_batch("COMMIT").unwrap();
    }
}

/// Passes each `length` bytes that start with `prefix` through `change`.
fn rewrite(
    text: &str,
    prefix: &str,
    length: usize,
    change: impl Fn(&str) -> Option<String>,
) -> String {
    let mut text = text.to_owned();
    let starts: Vec<_> = text.match_indices(prefix).map(|(at, _)| at).collect();
    for at in starts {
        if let Some(new) = text
            .get(at..at + length)
            .filter(|old| old.starts_with(prefix))
            .and_then(&change)
        {
            text.replace_range(at..at + length, &new);
        }
    }
    text
}
