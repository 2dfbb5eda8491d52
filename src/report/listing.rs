use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::{BOLD, Report, paint, table::Table};
use crate::{
    history::{Rewrite, RunRecord, item::Item},
    openclaw::state::State,
    support::{
        env::Env,
        error::{Problem, Result},
        text::{self, fit, plural, printable, size},
        time::Time,
    },
};

#[derive(Default, Serialize)]
pub struct Listing {
    pub sessions: Vec<Row>,
    pub errors: Vec<Problem>,
    #[serde(skip)]
    pub restore_command: String,
}

#[derive(Serialize)]
pub struct Row {
    /// `archive` or `backup`.
    source: &'static str,
    /// `session`, or a leftover's kind.
    kind: String,
    /// `None` for a file that another program archived.
    run: Option<String>,
    agent: String,
    id: String,
    keys: Vec<String>,
    pub saved_at: Time,
    started: Option<Time>,
    last_active: Time,
    bytes: u64,
    opening: String,
    path: PathBuf,
}

impl Row {
    pub fn archived(item: Item, folder: &Path) -> Self {
        let path = folder.join(item.file_names().next().unwrap_or_default());
        Self {
            source: "archive",
            kind: item.leftover.map_or("session".into(), |kind| kind.name()),
            bytes: item.bytes(),
            run: Some(item.run).filter(|run| !run.is_empty()),
            agent: item.agent,
            id: item.id,
            keys: item.keys,
            saved_at: item.archived_at,
            started: item.started,
            last_active: item.last_active,
            opening: item.opening,
            path,
        }
    }

    pub fn backed_up(run: &RunRecord, change: &Rewrite, state: &State) -> Self {
        Self {
            source: "backup",
            kind: "session".into(),
            run: Some(run.id.clone()),
            agent: change.agent.clone(),
            id: change.id.clone(),
            keys: change.keys.clone(),
            saved_at: run.started,
            started: change.started,
            last_active: change.last_active,
            bytes: change.backup.content.bytes,
            opening: change.opening.clone(),
            path: state.root.join(&change.backup.path),
        }
    }
}

impl Listing {
    /// With `found`, only the rows that hold the text that was searched for.
    pub fn add(
        &mut self,
        rows: impl ExactSizeIterator<Item = Row>,
        found: Option<Vec<Result<bool>>>,
    ) {
        let mut found = found.into_iter().flatten();
        let holds_it = |_: &Row| {
            found.next().unwrap_or(Ok(true)).unwrap_or_else(|problem| {
                self.errors.push(problem);
                false
            })
        };
        self.sessions.reserve(rows.len());
        self.sessions.extend(rows.filter(holds_it));
    }
}

impl Report for Listing {
    fn errors(&self) -> &[Problem] {
        &self.errors
    }

    fn render(&self, out: &mut dyn Write, env: &Env) -> io::Result<()> {
        if self.sessions.is_empty() {
            return writeln!(out, "Nothing found.");
        }
        let room = env
            .columns
            .map_or(usize::MAX, |columns| columns.saturating_sub(54).max(26));
        for rows in self
            .sessions
            .chunk_by(|a, b| (&a.run, a.source) == (&b.run, b.source))
        {
            let heading = match &rows[0].run {
                Some(run) if rows[0].source == "backup" => format!("Backed up by run {run}"),
                Some(run) => format!("Archived by run {run}"),
                None => "Archived by another program".to_owned(),
            };
            writeln!(out, "{}", paint(BOLD, &heading))?;
            let mut table = Table::new(&[
                "ID",
                "KEY",
                "STARTED",
                "LAST ACTIVE",
                ">SIZE",
                "OPENED WITH",
            ]);
            for row in rows {
                let (id, key) = (
                    printable(&row.id),
                    printable(
                        row.keys
                            .iter()
                            .min_by_key(|key| key.len())
                            .unwrap_or(&row.kind),
                    ),
                );
                // A leftover is restored by its whole name; the start of a UUID is enough.
                let id = if env.columns.is_some() && row.kind == "session" && id.len() == 36 {
                    id.chars().take(8).collect()
                } else {
                    id.into_owned()
                };
                let opening = printable(&row.opening).chars().take(room / 2).collect();
                table.row([
                    id,
                    fit(&key, room / 2).into_owned(),
                    row.started.map(Time::day).unwrap_or_default(),
                    row.last_active.day(),
                    size(row.bytes),
                    opening,
                ]);
            }
            table.write(out)?;
            writeln!(out)?;
        }
        let total = text::size(self.sessions.iter().map(|row| row.bytes).sum());
        writeln!(
            out,
            "{}, {total}. To bring one back: {} ID [--run RUN]",
            plural(self.sessions.len(), "item"),
            printable(&self.restore_command)
        )
    }
}
