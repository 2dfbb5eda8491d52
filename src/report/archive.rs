use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::PathBuf,
};

use serde::{Serialize, Serializer};

use super::{DIM, DatabaseSize, Report, paint, purge, table::Table, write_notes, write_undo};
use crate::{
    apply::{
        archive::purge::{Purge, Purged},
        run::Options,
    },
    openclaw::store::FileKind,
    plan::archive::{Candidate, Verdict, What},
    support::{
        env::Env,
        error::{Problem, Result},
        outcome::Outcome,
        text::{self, plural, printable, size},
        time::DAY,
    },
};

/// The text names this many of each list; the JSON has all.
const SHOWN: usize = 15;

#[derive(Default, Serialize)]
pub struct ArchiveReport {
    pub run: String,
    pub dry_run: bool,
    pub threshold_days: Days,
    /// The sum of the three counts.
    pub total_files: usize,
    pub archived_count: usize,
    pub skipped_count: usize,
    pub error_count: usize,
    pub bytes: u64,
    pub sessions: Vec<SessionRow>,
    pub leftovers: Vec<Leftover>,
    /// Old or unknown files that stay.
    pub left_alone: Vec<Leftover>,
    pub databases: Vec<DatabaseSize>,
    pub defaults_from: Option<PathBuf>,
    pub undo: Vec<String>,
    pub purged: Vec<Purged>,
    pub notes: Vec<String>,
    pub errors: Vec<Problem>,
    #[serde(skip)]
    pub has_busy: bool,
}

/// Whole days are written as an integer.
#[derive(Default, Clone, Copy)]
pub struct Days(f64);

impl From<f64> for Days {
    fn from(days: f64) -> Self {
        Self(days)
    }
}

impl Serialize for Days {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.fract() == 0.0 {
            serializer.serialize_u64(self.0 as u64)
        } else {
            serializer.serialize_f64(self.0)
        }
    }
}

#[derive(Serialize)]
pub struct SessionRow {
    pub agent: String,
    pub id: String,
    pub name: String,
    pub outcome: Outcome,
    pub reason: Option<String>,
    pub bytes: u64,
    /// Skipped for more than being recent.
    #[serde(skip)]
    pub is_remarkable: bool,
}

#[derive(Serialize)]
pub struct Leftover {
    pub agent: String,
    pub kind: FileKind,
    pub path: String,
    pub bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl ArchiveReport {
    pub fn new(options: &Options) -> Self {
        Self {
            run: options.id.clone(),
            dry_run: options.dry_run,
            ..Self::default()
        }
    }

    pub fn pass_over(&mut self, candidate: &Candidate, verdict: &Verdict, is_named: bool) {
        self.add_row(
            candidate,
            candidate.bytes(),
            Outcome::Skipped,
            verdict.reason(),
            is_named,
            is_named || matches!(verdict, Verdict::Spared(_)),
        );
    }

    pub fn note(&mut self, candidate: &Candidate, result: Result<Option<u64>>, is_named: bool) {
        match result {
            Ok(Some(bytes)) => {
                self.add_row(candidate, bytes, Outcome::Archived, None, is_named, false)
            }
            Ok(None) => self.add_row(
                candidate,
                candidate.bytes(),
                Outcome::Skipped,
                Some("its content shows later activity, or no conversation".into()),
                is_named,
                true,
            ),
            Err(problem) if problem.is_failure() => {
                self.add_row(
                    candidate,
                    candidate.bytes(),
                    Outcome::Failed,
                    Some(problem.reason()),
                    is_named,
                    false,
                );
                self.errors.push(problem);
            }
            Err(problem) => {
                self.has_busy = true;
                self.add_row(
                    candidate,
                    candidate.bytes(),
                    Outcome::Skipped,
                    Some(problem.reason()),
                    is_named,
                    true,
                );
            }
        }
    }

    fn add_row(
        &mut self,
        candidate: &Candidate,
        bytes: u64,
        outcome: Outcome,
        reason: Option<String>,
        is_named: bool,
        is_remarkable: bool,
    ) {
        let agent = candidate.agent().to_owned();
        let name = match &candidate.what {
            What::Session(session)
                if session.live || is_named || candidate.store.database().is_some() =>
            {
                Ok(session.name())
            }
            What::Entry(entry) => Ok(entry.key.as_str()),
            What::Session(_) => Err(FileKind::Transcript),
            What::Leftover(file) => Err(file.kind),
            What::Traces(..) => Err(FileKind::Trace),
        };
        match name {
            Ok(name) => self.sessions.push(SessionRow {
                agent,
                id: candidate.id().to_owned(),
                name: name.to_owned(),
                outcome,
                reason,
                bytes,
                is_remarkable,
            }),
            // A leftover that is still young is not worth a word.
            Err(_) if outcome == Outcome::Skipped && !is_remarkable => return,
            Err(kind) => {
                let list = if outcome == Outcome::Archived {
                    &mut self.leftovers
                } else {
                    &mut self.left_alone
                };
                list.push(Leftover {
                    agent,
                    kind,
                    path: candidate.path().display().to_string(),
                    bytes,
                    reason,
                });
            }
        }
        self.total_files += 1;
        match outcome {
            Outcome::Archived => {
                (self.archived_count, self.bytes) = (self.archived_count + 1, self.bytes + bytes)
            }
            Outcome::Failed => self.error_count += 1,
            _ => self.skipped_count += 1,
        }
    }

    /// Adds the report of one state folder.
    pub fn add(&mut self, mut part: Self) {
        self.threshold_days = part.threshold_days;
        self.defaults_from = self.defaults_from.take().or(part.defaults_from);
        self.has_busy |= part.has_busy;
        self.total_files += part.total_files;
        self.archived_count += part.archived_count;
        self.skipped_count += part.skipped_count;
        self.error_count += part.error_count;
        self.bytes += part.bytes;
        self.sessions.append(&mut part.sessions);
        self.leftovers.append(&mut part.leftovers);
        self.left_alone.append(&mut part.left_alone);
        self.databases.append(&mut part.databases);
        self.undo.append(&mut part.undo);
        self.purged.append(&mut part.purged);
        self.notes.append(&mut part.notes);
        self.errors.append(&mut part.errors);
    }

    pub fn add_purge(&mut self, mut purge: Purge) {
        self.purged.append(&mut purge.purged);
        self.errors.append(&mut purge.errors);
    }

    /// The figures for the audit log.
    pub fn summary(&self) -> impl Serialize + use<> {
        serde_json::json!({
            "threshold_days": self.threshold_days,
            "dry_run": self.dry_run,
            "total_files": self.total_files,
            "archived_count": self.archived_count,
            "skipped_count": self.skipped_count,
            "error_count": self.error_count,
            "bytes": self.bytes,
        })
    }

    fn table(&self, env: &Env) -> Table {
        let mut archived: Vec<_> = self
            .sessions
            .iter()
            .filter(|row| row.outcome == Outcome::Archived)
            .collect();
        archived.sort_by_key(|row| std::cmp::Reverse(row.bytes));
        let mut table = Table::new(&[
            if self.dry_run {
                "WOULD ARCHIVE"
            } else {
                "ARCHIVED"
            },
            ">SIZE",
        ]);
        let rest = archived.split_off(SHOWN.min(archived.len()));
        archived.iter().for_each(|row| {
            table.row([
                text::fit(&printable(&row.name), super::name_width(env, 14)).into_owned(),
                size(row.bytes),
            ])
        });
        if !rest.is_empty() {
            table.row([
                plural(rest.len(), "more session"),
                size(rest.iter().map(|row| row.bytes).sum()),
            ]);
        }
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        self.leftovers
            .iter()
            .for_each(|file| kinds.entry(file.kind).or_default().push(file.bytes));
        kinds.iter().for_each(|(kind, sizes)| {
            table.row([
                plural(sizes.len(), &format!("{} leftover", kind.name())),
                size(sizes.iter().sum()),
            ])
        });
        table
    }
}

impl Report for ArchiveReport {
    fn errors(&self) -> &[Problem] {
        &self.errors
    }

    fn needs_attention(&self) -> bool {
        self.has_busy
    }

    fn render(&self, out: &mut dyn Write, env: &Env) -> io::Result<()> {
        if self.archived_count > 0 {
            self.table(env).write(out)?;
            writeln!(out)?;
        }
        let sessions = self
            .sessions
            .iter()
            .filter(|row| row.is_remarkable)
            .map(|row| (&row.name, &row.reason));
        let passed: Vec<_> = sessions
            .chain(
                self.left_alone
                    .iter()
                    .map(|file| (&file.path, &file.reason)),
            )
            .collect();
        for (name, reason) in passed.iter().take(SHOWN) {
            writeln!(
                out,
                "{} {}: {}",
                paint(DIM, "Left"),
                printable(name),
                printable(reason.as_deref().unwrap_or_default())
            )?;
        }
        if passed.len() > SHOWN {
            writeln!(
                out,
                "{}",
                paint(
                    DIM,
                    &format!(
                        "Left {} more; --json lists them",
                        text::count(passed.len() - SHOWN)
                    )
                )
            )?;
        }
        write_notes(out, &self.notes)?;
        if let Some(path) = &self.defaults_from {
            writeln!(out, "Defaults are from {}", text::path(path))?;
        }
        let threshold = format!(
            "threshold: {}",
            text::age(DAY.mul_f64(self.threshold_days.0))
        );
        match (self.archived_count, self.dry_run) {
            (0, _) => writeln!(out, "Nothing to archive ({threshold}).")?,
            (count, true) => writeln!(
                out,
                "Dry run: would archive {}, {} ({threshold}).",
                plural(count, "item"),
                size(self.bytes)
            )?,
            (count, false) => writeln!(
                out,
                "Archived {}, {} ({threshold}).",
                plural(count, "item"),
                size(self.bytes)
            )?,
        }
        DatabaseSize::write_all(&self.databases, out)?;
        purge::write_expired(out, &self.purged, self.dry_run)?;
        write_undo(out, &self.undo)
    }
}
