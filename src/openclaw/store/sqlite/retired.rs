//! The transcripts that OpenClaw has deleted or put in cold storage, each packed into one row.
use std::path::{Path, PathBuf};

use super::Database;
use crate::support::{error::Result, paths::name_of};

const TABLES: [&str; 2] = [
    "session_transcript_archives",
    "session_transcript_cold_archives",
];

pub struct Retired<'a> {
    pub database: &'a Database,
    /// As the file that it would be.
    pub name: String,
    table: &'static str,
}

impl Database {
    /// The id and key of each transcript that OpenClaw has deleted or reset, and still holds a copy of.
    pub fn retired(&self) -> Result<Vec<(String, String)>> {
        if !self.schema.has_table("session_transcript_archives") {
            return Ok(Vec::new());
        }
        self.query(|connection| {
            connection
                .prepare("SELECT session_id, session_key FROM session_transcript_archives")?
                .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?
                .collect()
        })
    }

    pub fn retired_rows(&self) -> Result<Vec<Retired<'_>>> {
        let mut all = Vec::new();
        for table in TABLES
            .into_iter()
            .filter(|table| self.schema.has_table(table))
        {
            let sql = format!("SELECT archive_name FROM {table} ORDER BY 1");
            let names: Vec<String> = self.query(|connection| {
                connection
                    .prepare(&sql)?
                    .query_map([], |row| row.get(0))?
                    .collect()
            })?;
            all.extend(names.into_iter().map(|name| Retired {
                database: self,
                name,
                table,
            }));
        }
        Ok(all)
    }
}

impl Retired<'_> {
    /// `None` where it lies in [`Self::cold_file`] instead.
    pub fn packed(&self) -> Result<Option<Vec<u8>>> {
        self.column("archive_blob")
    }

    /// Only the table of deleted transcripts has it.
    pub fn key(&self) -> Option<String> {
        self.column("session_key").ok()
    }

    pub fn cold_file(&self) -> PathBuf {
        let folder = self.database.path.with_file_name("../sessions/cold");
        folder.join(name_of(Path::new(&self.name)))
    }

    fn column<T: rusqlite::types::FromSql>(&self, column: &str) -> Result<T> {
        let sql = format!(
            "SELECT {column} FROM {} WHERE archive_name = ?1",
            self.table
        );
        self.database
            .query(|connection| connection.query_row(&sql, [&self.name], |row| row.get(0)))
    }
}
