use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::PathBuf,
};

use serde::{Serialize, Serializer};

use super::{
    DIM, DatabaseSize, Report, append, purge,
    table::{Table, name, write_wrapped},
    write_notes, write_undo,
};
use crate::{
    apply::{
        archive::purge::{Purge, Purged},
        bundle::Packed,
        run::Options,
    },
    openclaw::store::FileKind,
    plan::archive::{Candidate, Verdict, What},
    support::{
        env::Env,
        error::{Problem, Result},
        outcome::Outcome,
        text::{self, plural, size},
        time::DAY,
    },
};

/// The text names this many of each list; the JSON has all.
const SHOWN: usize = 15;

#[derive(Default, Serialize)]
pub struct ArchiveReport {
    pub run: String,
    pub dry_run: bool,
    #[serde(serialize_with = "days")]
    pub threshold_days: f64,
    /// The sum of the three counts.
    pub total_files: usize,
    pub archived_count: usize,
    pub skipped_count: usize,
    pub error_count: usize,
    pub bytes: u64,
    pub sessions: Vec<ArchiveRow>,
    pub leftovers: Vec<ArchivedFile>,
    /// Old or unknown files that stay.
    pub left_alone: Vec<ArchivedFile>,
    pub databases: Vec<DatabaseSize>,
    pub defaults_from: Option<PathBuf>,
    pub undo: Vec<String>,
    pub purged: Vec<Purged>,
    /// Earlier backups and records of runs.
    pub packed: Packed,
    pub notes: Vec<String>,
    pub errors: Vec<Problem>,
    #[serde(skip)]
    pub has_busy: bool,
}

/// Whole days are written as an integer.
fn days<S: Serializer>(days: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    if days.fract() == 0.0 {
        serializer.serialize_u64(*days as u64)
    } else {
        serializer.serialize_f64(*days)
    }
}

#[derive(Default, Serialize)]
pub struct ArchiveRow {
    agent: String,
    id: String,
    pub name: String,
    pub outcome: Outcome,
    pub reason: Option<String>,
    pub bytes: u64,
    /// Skipped for more than being recent.
    #[serde(skip)]
    pub is_remarkable: bool,
}

#[derive(Serialize)]
pub struct ArchivedFile {
    agent: String,
    kind: FileKind,
    path: String,
    bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl ArchiveRow {
    fn skipped(candidate: &Candidate, reason: Option<String>) -> Self {
        Self {
            agent: candidate.agent().to_owned(),
            id: candidate.id().to_owned(),
            outcome: Outcome::Skipped,
            reason,
            bytes: candidate.bytes(),
            ..Self::default()
        }
    }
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
        let mut row = ArchiveRow::skipped(candidate, verdict.reason());
        row.is_remarkable = is_named || !matches!(verdict, Verdict::Active(_));
        self.has_busy |= matches!(verdict, Verdict::Unknown(_));
        self.add_row(candidate, row, is_named);
    }

    /// For a session that stays, and has lost so many bytes.
    pub fn note_bulk(&mut self, candidate: &Candidate, result: Result<u64>) {
        let freed = match result {
            Ok(freed) => freed,
            Err(problem) => return self.note(candidate, Err(problem), false),
        };
        let mut reason = Verdict::Searched.reason().unwrap_or_default();
        if freed > 0 {
            reason += &format!(
                "; {} of tool output and images went into a backup",
                size(freed)
            );
        }
        self.bytes += freed;
        let row = ArchiveRow {
            is_remarkable: true,
            ..ArchiveRow::skipped(candidate, Some(reason))
        };
        self.add_row(candidate, row, false);
    }

    pub fn note(&mut self, candidate: &Candidate, result: Result<Option<u64>>, is_named: bool) {
        let mut row = ArchiveRow::skipped(candidate, result.as_ref().err().map(Problem::reason));
        match result {
            Ok(Some(bytes)) => {
                row.outcome = Outcome::Archived;
                row.bytes = bytes;
                self.bytes += bytes;
            }
            Ok(None) => {
                row.reason = Some("its content shows later activity, or no conversation".into())
            }
            Err(problem) if problem.is_failure() => {
                row.outcome = Outcome::Failed;
                self.errors.push(problem);
            }
            Err(_) => self.has_busy = true,
        }
        row.is_remarkable = row.outcome == Outcome::Skipped;
        self.add_row(candidate, row, is_named);
    }

    fn add_row(&mut self, candidate: &Candidate, mut row: ArchiveRow, is_named: bool) {
        let leftover = match &candidate.what {
            What::Session(session) if session.live || is_named || session.former_key.is_some() => {
                row.name = session.name().to_owned();
                None
            }
            What::Entry(entry) => {
                row.name = entry.key.clone();
                None
            }
            What::Session(_) => Some(FileKind::Transcript),
            What::Leftover(file) => Some(file.kind),
            What::Traces(..) => Some(FileKind::Trace),
        };
        match row.outcome {
            Outcome::Archived => self.archived_count += 1,
            Outcome::Failed => self.error_count += 1,
            // A leftover that is still young is not worth a word.
            _ if leftover.is_some() && !row.is_remarkable => return,
            _ => self.skipped_count += 1,
        }
        self.total_files += 1;
        let Some(kind) = leftover else {
            return self.sessions.push(row);
        };
        let list = match row.outcome {
            Outcome::Archived => &mut self.leftovers,
            _ => &mut self.left_alone,
        };
        list.push(ArchivedFile {
            agent: row.agent,
            kind,
            path: candidate.path().display().to_string(),
            bytes: row.bytes,
            reason: row.reason,
        });
    }

    /// Adds the report of one state folder.
    pub fn add(&mut self, part: Self) {
        self.threshold_days = part.threshold_days;
        self.defaults_from = self.defaults_from.take().or(part.defaults_from);
        self.has_busy |= part.has_busy;
        self.total_files += part.total_files;
        self.archived_count += part.archived_count;
        self.skipped_count += part.skipped_count;
        self.error_count += part.error_count;
        self.bytes += part.bytes;
        append(&mut self.sessions, part.sessions);
        self.leftovers.extend(part.leftovers);
        self.left_alone.extend(part.left_alone);
        self.databases.extend(part.databases);
        self.undo.extend(part.undo);
        self.purged.extend(part.purged);
        self.packed.files += part.packed.files;
        self.packed.bytes_before += part.packed.bytes_before;
        self.packed.bytes_after += part.packed.bytes_after;
        self.notes.extend(part.notes);
        self.errors.extend(part.errors);
    }

    pub fn add_purge(&mut self, purge: Purge) {
        self.purged.extend(purge.purged);
        self.errors.extend(purge.errors);
    }

    /// The figures for the audit log.
    pub fn summary(&self) -> impl Serialize + use<> {
        serde_json::json!({
            "threshold_days": days(&self.threshold_days, serde_json::value::Serializer).ok(),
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
        let heading = if self.dry_run {
            "WOULD ARCHIVE"
        } else {
            "ARCHIVED"
        };
        let mut table = Table::within(env, &[heading, ">SIZE"]);
        let rest = archived.split_off(SHOWN.min(archived.len()));
        for row in archived {
            table.row([name(&row.name), size(row.bytes).into()]);
        }
        if !rest.is_empty() {
            table.row([
                plural(rest.len(), "more session"),
                size(rest.iter().map(|row| row.bytes).sum()),
            ]);
        }
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        for file in &self.leftovers {
            kinds.entry(file.kind).or_default().push(file.bytes);
        }
        for (kind, sizes) in kinds {
            table.row([
                plural(sizes.len(), &(kind.name() + " leftover")),
                size(sizes.iter().sum()),
            ]);
        }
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
        let sessions = self.sessions.iter().filter(|row| row.is_remarkable);
        let mut passed = Vec::from_iter(sessions.map(|row| (&row.name, &row.reason)));
        passed.extend(
            self.left_alone
                .iter()
                .map(|file| (&file.path, &file.reason)),
        );
        for (name, reason) in passed.iter().take(SHOWN) {
            let reason = reason.as_deref().unwrap_or_default();
            write_wrapped(
                out,
                env,
                &format!("{DIM}Left{DIM:#} "),
                &format!("{name}: {reason}"),
            )?;
        }
        if passed.len() > SHOWN {
            let more = text::count(passed.len() - SHOWN);
            writeln!(out, "{DIM}Left {more} more; --json lists them{DIM:#}")?;
        }
        write_notes(out, env, &self.notes)?;
        if let Some(path) = &self.defaults_from {
            writeln!(out, "Defaults are from {}", text::path(path))?;
        }
        let verb = if self.dry_run {
            "Dry run: would archive"
        } else {
            "Archived"
        };
        let done = match self.archived_count {
            0 if self.bytes > 0 => format!("{verb} {} of tool output and images", size(self.bytes)),
            0 => "Nothing to archive".into(),
            count => format!("{verb} {}, {}", plural(count, "item"), size(self.bytes)),
        };
        let threshold = text::age(DAY.mul_f64(self.threshold_days));
        writeln!(out, "{done} (threshold: {threshold}).")?;
        DatabaseSize::write_all(&self.databases, out)?;
        if self.packed.files > 0 {
            let [before, after] = [self.packed.bytes_before, self.packed.bytes_after].map(size);
            writeln!(
                out,
                "Packed the backups and records of earlier runs: {before} → {after}."
            )?;
        }
        purge::write_expired(out, &self.purged, self.dry_run)?;
        write_undo(out, &self.undo)
    }
}
