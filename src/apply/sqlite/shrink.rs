//! Gives a database's free pages back to the disk, in steps that each hold the write lock briefly.
use std::time::{Duration, Instant};

use super::Writer;
use crate::{
    apply::turn,
    error::{At, Result},
};

const PAGES_AT_ONCE: u32 = 1024;
/// Merging goes through the search index of all sessions; what is left waits for the next run.
const MERGE_FOR: Duration = Duration::from_secs(1);
const INCREMENTAL: u32 = 2;

impl Writer<'_> {
    pub(super) fn shrink(&mut self) -> Result<()> {
        let freed = self.merge_search_index().and_then(|()| self.free_pages());
        let path = &self.database.path;
        // The first copies the pages without blocking the gateway, so the second has only to truncate.
        let checkpoint = "PRAGMA wal_checkpoint(PASSIVE); PRAGMA busy_timeout = 200; PRAGMA wal_checkpoint(TRUNCATE)";
        self.connection.execute_batch(checkpoint).at(path, "checkpoint the database").and(freed)
    }

    /// Deleted search text takes room until its segments are merged.
    fn merge_search_index(&mut self) -> Result<()> {
        let started = Instant::now();
        let merge = "INSERT INTO session_transcript_fts (session_transcript_fts, rank) VALUES ('merge', ?1)";
        // A negative count starts a merge of all segments, and a positive one carries it on.
        let mut pages = -i64::from(PAGES_AT_ONCE / 4);
        loop {
            let changes = self.transact(|transaction, _| {
                let before = transaction.total_changes();
                transaction.execute(merge, [pages])?;
                Ok(transaction.total_changes() - before)
            })?;
            if changes < 2 || started.elapsed() > MERGE_FOR {
                return Ok(());
            }
            pages = pages.abs();
        }
    }

    fn free_pages(&mut self) -> Result<()> {
        let number = |writer: &Self, pragma| {
            writer
                .connection
                .pragma_query_value(None, pragma, |row| row.get::<_, u32>(0))
                .at(&writer.database.path, "read the database")
        };
        while number(self, "auto_vacuum")? == INCREMENTAL && number(self, "freelist_count")? > 0 {
            turn::carry_on()?;
            // It frees one page for each row that is read.
            self.transact(|transaction, _| {
                Ok(transaction.pragma(None, "incremental_vacuum", PAGES_AT_ONCE, |_| Ok(()))?)
            })?;
        }
        Ok(())
    }
}
