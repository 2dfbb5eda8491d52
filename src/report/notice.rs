//! The news of `cleanup` and `archive`. The way back comes before the list, which may be cut short.
use super::{
    Notice, archive::ArchiveReport, cleanup::CleanupReport, purge::PurgeReport, stats::tokens,
};
use crate::{
    apply::archive::purge::Purged,
    support::{
        error::Problem,
        outcome::Outcome,
        text::{self, plural, size},
    },
};

impl Notice for CleanupReport<'_> {
    fn news(&self) -> Vec<String> {
        let with = |outcome| {
            self.sessions
                .iter()
                .filter(move |row| row.outcome == outcome)
        };
        let mut news = Vec::new();
        if !self.dry_run && self.count(Outcome::Cleaned) > 0 {
            news.push(self.summary());
            news.extend(
                self.backup_dir
                    .iter()
                    .map(|folder| format!("Backup: {}", text::path(folder))),
            );
            news.extend(undo(&self.undo));
            news.extend(with(Outcome::Cleaned).map(|row| {
                let remark = row
                    .reason
                    .as_ref()
                    .map(|reason| format!(" ({reason})"))
                    .unwrap_or_default();
                format!(
                    "{}: {} → {} tokens, {} → {}{remark}",
                    row.name,
                    tokens(row.tokens_before.unwrap_or(0)),
                    tokens(row.tokens_after.unwrap_or(0)),
                    size(row.bytes_before),
                    size(row.bytes_after)
                )
            }));
        }
        news.extend(with(Outcome::Skipped).map(|row| skipped(row.name, row.reason.as_deref())));
        news.extend(deleted(&self.purged, self.dry_run));
        news
    }

    fn errors_mut(&mut self) -> &mut Vec<Problem> {
        &mut self.errors
    }
}

impl Notice for ArchiveReport {
    fn news(&self) -> Vec<String> {
        let with = |outcome| {
            self.sessions
                .iter()
                .filter(move |row| row.outcome == outcome)
        };
        let mut news = Vec::new();
        if !self.dry_run && self.archived_count > 0 {
            let sessions = plural(with(Outcome::Archived).count(), "session");
            let leftovers = plural(self.leftovers.len(), "leftover");
            news.push(format!(
                "Archived {sessions} and {leftovers}, {}.",
                size(self.bytes)
            ));
            news.extend(undo(&self.undo));
            news.extend(
                with(Outcome::Archived).map(|row| format!("{}: {}", row.name, size(row.bytes))),
            );
        }
        if self.has_busy {
            news.push("Something was skipped and needs attention.".to_owned());
            let remarkable = with(Outcome::Skipped).filter(|row| row.is_remarkable);
            news.extend(remarkable.map(|row| skipped(&row.name, row.reason.as_deref())));
        }
        news.extend(deleted(&self.purged, self.dry_run));
        news
    }

    fn errors_mut(&mut self) -> &mut Vec<Problem> {
        &mut self.errors
    }
}

impl Notice for PurgeReport {
    fn news(&self) -> Vec<String> {
        deleted(&self.purged, self.dry_run).into_iter().collect()
    }

    fn errors_mut(&mut self) -> &mut Vec<Problem> {
        &mut self.errors
    }
}

fn undo(commands: &[String]) -> impl Iterator<Item = String> {
    commands.iter().map(|command| format!("Undo: {command}"))
}

fn skipped(name: &str, reason: Option<&str>) -> String {
    format!("Skipped {name}: {}", reason.unwrap_or_default())
}

fn deleted(purged: &[Purged], dry_run: bool) -> Option<String> {
    let bytes = purged.iter().map(|file| file.bytes).sum();
    if dry_run || purged.is_empty() {
        return None;
    }
    Some(format!(
        "Deleted for good: {}, {}.",
        plural(purged.len(), "old file"),
        size(bytes)
    ))
}
