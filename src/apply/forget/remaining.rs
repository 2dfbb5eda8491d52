//! Names what `forget` leaves that may still hold a session's text.
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Forgetting;
use crate::{
    history::{Change, catalogue},
    openclaw::{jobs::configured_agents, keys, store::Session},
    search::copies::{Conversation, Place},
    support::{
        bytes::Bytes,
        paths::{name_of, paths_in},
    },
};

#[derive(Serialize, PartialEq)]
pub struct Remaining {
    pub path: PathBuf,
    pub reason: &'static str,
}

/// An entry still names it, if only in a store that OpenClaw has yet to import.
pub fn stays(session: &Session) -> bool {
    session.live || !session.entries.is_empty()
}

impl Forgetting<'_> {
    pub(super) fn note_what_remains(&mut self) {
        for place in self.places() {
            match place {
                Place::Session(_, session) if stays(session) => self.remains(
                    &session.path,
                    "the live transcript; delete the chat in OpenClaw, then forget it again",
                ),
                Place::Session(..) | Place::File(_) if place.origin().is_symlink() => self.remains(
                    &crate::support::paths::real(place.origin()),
                    "only the link to it is removed",
                ),
                _ => {}
            }
        }
        for conversation in self.conversations {
            self.note_openclaws_own(conversation);
        }
        self.note_old_indexes();
    }

    pub(super) fn remains(&mut self, path: &Path, reason: &'static str) {
        let remaining = Remaining {
            path: path.to_owned(),
            reason,
        };
        if !self.done.remaining.contains(&remaining) {
            self.done.remaining.push(remaining);
        }
    }

    fn note_openclaws_own(&mut self, conversation: &Conversation) {
        let inventory = self.stored.inventory;
        let state = &inventory.state;
        let agent = conversation.agent;
        let mut workspaces = vec![
            state.root.join("workspace"),
            state.root.join(format!("workspace-{agent}")),
        ];
        let own = configured_agents(&state.openclaw)
            .into_iter()
            .filter(|(id, _)| id == agent);
        for config in own
            .map(|(_, config)| config)
            .chain([&state.openclaw["agents"]["defaults"]])
        {
            workspaces.extend(
                config["workspace"]
                    .as_str()
                    .map(|path| state.configured_path(path, &inventory.env)),
            );
        }
        let notes = workspaces
            .iter()
            .flat_map(|workspace| [workspace.join("MEMORY.md"), workspace.join("memory")]);
        let mut places: Vec<_> = notes
            .map(|path| (path, "the agent's memory files; edit them yourself"))
            .collect();
        places.push((
            state.root.join(format!("memory/{agent}.sqlite")),
            "OpenClaw's index for memory search",
        ));
        for folder in [
            "agents/{}/session-sqlite-import-archive",
            "agents/{}/sessions/session-sqlite-import-archive",
        ] {
            places.push((
                state.root.join(folder.replace("{}", agent)),
                "originals from the move to SQLite; `openclaw update cleanup` removes them",
            ));
        }
        if conversation.keys.iter().any(|key| keys::is_cron(key)) {
            for log in ["cron/runs", "state/openclaw.sqlite"] {
                places.push((state.root.join(log), "OpenClaw's summaries of a job's runs"));
            }
        }
        for (path, reason) in places.into_iter().filter(|(path, _)| path.exists()) {
            self.remains(&path, reason);
        }
        for store in inventory.stores.iter().filter(|store| store.agent == agent) {
            let retired = store
                .database()
                .and_then(|database| database.retired().ok());
            if retired.is_some_and(|retired| retired.iter().any(|(id, _)| *id == conversation.id)) {
                self.remains(&store.path, "OpenClaw's own copy, until session.maintenance.resetArchiveRetention expires it");
            }
        }
    }

    /// An entry can hold a reply or a summary, and these files serve all sessions.
    fn note_old_indexes(&mut self) {
        let state = &self.run.state;
        let stored = self.stored;
        let changes = stored.history.runs.iter().flat_map(|run| &run.changes);
        for change in changes.filter(|change| matches!(change, Change::File(_))) {
            for backup in change.backups() {
                if backup
                    .unpacked(state)
                    .is_ok_and(|text| self.is_named_in(&text))
                {
                    self.remains(&state.root.join(&backup.path), "the backup of an index, with this chat's entry; `archive --purge` deletes it");
                }
            }
        }
        for path in catalogue::folders(stored.inventory)
            .iter()
            .flat_map(|folder| paths_in(folder))
        {
            if name_of(&path).starts_with("archived_sessions.before-")
                && Bytes::read(&path).is_ok_and(|text| self.is_named_in(&text))
            {
                self.remains(
                    &path,
                    "an old list of the archive, which names this chat; delete it yourself",
                );
            }
        }
    }

    fn is_named_in(&self, text: &[u8]) -> bool {
        let mut ids = self
            .conversations
            .iter()
            .map(|one| format!("\"{}\"", one.id));
        ids.any(|id| memchr::memmem::find(text, id.as_bytes()).is_some())
    }
}
