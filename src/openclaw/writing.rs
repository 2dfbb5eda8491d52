//! Who writes a store: `ocm` itself, or its plugin in the gateway. And why neither can, where that is so.
use serde::Serialize;

use super::{
    inventory::Inventory,
    store::{Store, sqlite::Database},
};
use crate::{
    config::WriterChoice,
    support::error::{Problem, Result},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum WriterKind {
    File,
    Sql,
    Plugin,
}

impl Inventory {
    /// Who has to write this store. A write that is too long for SQL goes to the plugin as well.
    pub fn writer_of(&self, store: &Store) -> WriterKind {
        match store.database() {
            None => WriterKind::File,
            Some(database) if self.ensure_sql_allowed(database).is_ok() => WriterKind::Sql,
            Some(_) => WriterKind::Plugin,
        }
    }

    /// Why no session of this store can be changed, with the step that helps as its hint.
    /// It asks the plugin only where SQL is ruled out, and then once.
    pub fn cannot_write(&self, store: &Store) -> Option<Problem> {
        let sql = self.ensure_sql_allowed(store.database()?).err()?;
        let plugin = self.plugin.ensure_usable().err()?;
        Some(neither_way(sql, plugin).in_file(&store.path))
    }

    fn ensure_sql_allowed(&self, database: &Database) -> Result<()> {
        if self.state.settings.writer == WriterChoice::Plugin {
            return Err(Problem::new(
                "",
                "the config leaves all writing to the plugin",
            ));
        }
        database.ensure_writable()?;
        self.gateway.ensure_in_sight()
    }
}

/// Both causes, and the step for each that has one.
pub fn neither_way(sql: Problem, plugin: Problem) -> Problem {
    let hints = plugin.hint.into_iter().chain(sql.hint);
    Problem {
        message: format!("{}, and {}", sql.message, plugin.message),
        hint: hints.reduce(|first, second| format!("{first}; or {second}")),
        ..sql
    }
}
