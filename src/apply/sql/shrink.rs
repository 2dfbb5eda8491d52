//! Gives a database's free pages back to the disk, in steps that each hold the write lock briefly.
use std::time::{Duration, Instant};

use super::{SqlWriter, WriteConnection};
use crate::{
    apply::state_lock,
    support::error::{At, Result},
};

const PAGES_AT_ONCE: u32 = 1024;
/// Merging goes through the search index of all sessions; what is left waits for the next run.
const MERGE_FOR: Duration = Duration::from_secs(1);
const LONG_FREE_LIST: u32 = 8192;
const STEP: Duration = Duration::from_millis(200);
/// For a free list that was already very long; the next run carries on.
const FREE_FOR: Duration = Duration::from_secs(60);
const INCREMENTAL: u32 = 2;

impl SqlWriter<'_> {
    /// The words of deleted rows stay in the search index until it has been merged to the end.
    pub fn erase_deleted_words(&self) -> Result<()> {
        let mut connection = WriteConnection::open(self.database, self.is_shared())?;
        connection.merge_search_index(Duration::MAX)?;
        connection.shrink()
    }
}

impl WriteConnection<'_> {
    pub fn shrink(&mut self) -> Result<()> {
        let merged = if self.has_less_to_search {
            self.merge_search_index(MERGE_FOR)
        } else {
            Ok(())
        };
        let freed = merged.and_then(|()| self.free_pages());
        // The first copies the pages without blocking the gateway, so the second has only to truncate.
        let checkpoint = "PRAGMA wal_checkpoint(PASSIVE); PRAGMA busy_timeout = 200; PRAGMA wal_checkpoint(TRUNCATE)";
        self.checkpoint(checkpoint).and(freed)
    }

    /// Deleted search text takes room until its segments are merged.
    fn merge_search_index(&mut self, at_most: Duration) -> Result<()> {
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
            if changes < 2 || started.elapsed() > at_most {
                return Ok(());
            }
            state_lock::carry_on()?;
            pages = pages.abs();
        }
    }

    /// SQLite searches the whole free list for each page that it gives back, so the list is never left to grow long.
    pub fn keep_free_list_short(&mut self) -> Result<()> {
        if self.is_free_list_long || self.number("freelist_count")? < LONG_FREE_LIST {
            return Ok(());
        }
        self.free_pages()?;
        self.checkpoint("PRAGMA wal_checkpoint(PASSIVE)")
    }

    fn free_pages(&mut self) -> Result<()> {
        let (started, mut pages) = (Instant::now(), 64);
        while self.number("auto_vacuum")? == INCREMENTAL && self.number("freelist_count")? > 0 {
            state_lock::carry_on()?;
            self.is_free_list_long |= started.elapsed() > FREE_FOR;
            if self.is_free_list_long {
                break;
            }
            let step = Instant::now();
            // It frees one page for each row that is read.
            self.transact(|transaction, _| {
                Ok(transaction.pragma(None, "incremental_vacuum", pages, |_| Ok(()))?)
            })?;
            pages = if step.elapsed() < STEP / 2 {
                (pages * 2).min(PAGES_AT_ONCE)
            } else {
                pages.div_ceil(2)
            };
        }
        Ok(())
    }

    fn checkpoint(&self, pragmas: &str) -> Result<()> {
        self.connection
            .execute_batch(pragmas)
            .at(&self.database.path, "checkpoint the database")
    }

    fn number(&self, pragma: &str) -> Result<u32> {
        self.connection
            .pragma_query_value(None, pragma, |row| row.get(0))
            .at(&self.database.path, "read the database")
    }
}
