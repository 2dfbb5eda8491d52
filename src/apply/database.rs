//! Gives each edit of a database to SQL where that is safe and short, and else to the plugin.
use std::path::PathBuf;

use super::{
    edit::{Content, StoreEdit, Writer},
    plugin::{self, PluginWriter},
    sql::{SqlWriter, is_too_long},
};
use crate::{
    history::item::Item,
    openclaw::{
        store::export::PartRole,
        writing::{WriterKind, neither_way},
    },
    support::{
        bytes::Bytes,
        error::{Problem, Result},
    },
    transcript::Transcript,
};

pub struct DatabaseWriter<'a> {
    pub sql: SqlWriter<'a>,
    pub plugin: PluginWriter<'a>,
}

impl DatabaseWriter<'_> {
    /// Fails where neither can write this store at all.
    fn first_choice(&self) -> Result<WriterKind> {
        let PluginWriter {
            inventory, store, ..
        } = self.plugin;
        match inventory.cannot_write(store) {
            Some(problem) => Err(problem),
            None => Ok(inventory.writer_of(store)),
        }
    }

    /// Succeeds where the plugin can take over what SQL has refused.
    fn hand_over(&self, refusal: Problem) -> Result<()> {
        if !is_too_long(&refusal) {
            return Err(refusal);
        }
        let usable = self.plugin.inventory.plugin.ensure_usable();
        usable.map_err(|problem| neither_way(refusal, problem))
    }
}

impl Writer for DatabaseWriter<'_> {
    fn stage_parts(&self, item: &Item, parts: Vec<Bytes>) -> Result<(Content, PathBuf)> {
        self.first_choice()?;
        let content = Content {
            parts: item.parts.iter().map(|part| part.role).zip(parts).collect(),
            ..Content::default()
        };
        for transcript in content.of_role(PartRole::Main) {
            self.accepts(&Transcript::read(transcript)?)?;
        }
        Ok((content, self.plugin.store.path.clone()))
    }

    fn accepts(&self, transcript: &Transcript) -> Result<WriterKind> {
        if self.first_choice()? == WriterKind::Sql {
            match self.sql.accepts(transcript) {
                Ok(()) => return Ok(WriterKind::Sql),
                Err(refusal) => self.hand_over(refusal)?,
            }
        }
        self.plugin.accepts(transcript)?;
        Ok(WriterKind::Plugin)
    }

    fn write(&mut self, edits: &mut [&mut StoreEdit]) -> Result<()> {
        let first_choice = self.first_choice()?;
        if first_choice == WriterKind::Sql {
            self.sql.write(edits)?;
        }
        let mut handed_over = Vec::new();
        for edit in edits {
            if first_choice == WriterKind::Sql {
                match edit.result.clone() {
                    Err(refusal) if plugin::key_of(edit).is_ok() => {
                        edit.result = self.hand_over(refusal)
                    }
                    _ => continue,
                }
            }
            if edit.result.is_ok() {
                edit.is_handed_to_plugin = true;
                handed_over.push(&mut **edit);
            }
        }
        if !handed_over.is_empty()
            && let Err(problem) = self.plugin.write(&mut handed_over)
        {
            for edit in handed_over {
                edit.then(|_| Err(problem.clone()));
            }
        }
        Ok(())
    }
}
