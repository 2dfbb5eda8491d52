use std::{
    io::{self, Write},
    path::PathBuf,
};

use serde::Serialize;

use super::{
    BOLD, Report, paint,
    table::{Table, name, write_wrapped},
};
use crate::{
    apply::forget::{Forgotten, Remaining, Removed},
    search::copies::Conversation,
    support::{
        env::Env,
        error::Problem,
        text::{plural, size},
        time::Time,
    },
};

#[derive(Default, Serialize)]
pub struct ForgetReport {
    pub dry_run: bool,
    pub bytes: u64,
    pub sessions: Vec<SessionRow>,
    pub removed: Vec<Removed>,
    /// What may still hold their text.
    pub remaining: Vec<Remaining>,
    pub errors: Vec<Problem>,
    /// Of the only state folder, which paths are shown without.
    #[serde(skip)]
    pub root: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct SessionRow {
    agent: String,
    id: String,
    key: Option<String>,
    last_active: Time,
}

impl ForgetReport {
    pub fn add(&mut self, conversations: &[&Conversation], done: Forgotten) {
        let root = &conversations[0].stored.inventory.state.root;
        self.root = Some(root.clone()).filter(|_| self.sessions.is_empty());
        self.sessions
            .extend(conversations.iter().map(|one| SessionRow {
                agent: one.agent.to_owned(),
                id: one.id.clone(),
                key: one.key().map(str::to_owned),
                last_active: one.last_active(),
            }));
        self.bytes += done
            .removed
            .iter()
            .map(|removed| removed.bytes)
            .sum::<u64>();
        self.removed.extend(done.removed);
        self.remaining.extend(done.remaining);
        self.errors.extend(done.errors);
    }

    fn short(&self, path: &std::path::Path) -> String {
        let inside = self
            .root
            .as_ref()
            .and_then(|root| path.strip_prefix(root).ok());
        inside.unwrap_or(path).display().to_string()
    }
}

impl Report for ForgetReport {
    fn errors(&self) -> &[Problem] {
        &self.errors
    }

    fn render(&self, out: &mut dyn Write, env: &Env) -> io::Result<()> {
        let mut table = Table::within(env, &["SESSION", "CHAT", "LAST ACTIVE"]);
        for row in &self.sessions {
            table.row([
                name(&row.id),
                name(row.key.as_deref().unwrap_or_default()),
                row.last_active.day().into(),
            ]);
        }
        table.write(out)?;
        writeln!(out)?;
        if !self.removed.is_empty() {
            let mut table = Table::within(env, &["COPY", ">SIZE", "IN"]);
            for row in &self.removed {
                table.row([
                    row.kind.clone().into(),
                    size(row.bytes).into(),
                    name(&self.short(&row.path)),
                ]);
            }
            table.write(out)?;
            writeln!(out)?;
        }
        let total = format!(
            "{} ({})",
            plural(self.removed.len(), "item"),
            size(self.bytes)
        );
        match (self.removed.is_empty(), self.dry_run) {
            (true, _) => writeln!(out, "Found no copy to delete.")?,
            (_, true) => write_wrapped(
                out,
                env,
                "",
                &format!(
                    "Nothing was deleted. Add --yes to delete {total}; that cannot be undone."
                ),
            )?,
            (_, false) => writeln!(out, "Deleted {total} for good.")?,
        }
        if !self.remaining.is_empty() {
            writeln!(
                out,
                "\n{}",
                paint(BOLD, "These stay, and may hold its text:")
            )?;
        }
        for Remaining { path, reason } in &self.remaining {
            write_wrapped(out, env, "  ", &format!("{}: {reason}", self.short(path)))?;
        }
        Ok(())
    }
}
