use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::{
    BOLD, Report, paint,
    search::HitRow,
    table::{Table, name},
};
use crate::{
    history::{Rewrite, RunRecord, item::Item},
    openclaw::state::State,
    support::{
        env::Env,
        error::Problem,
        mask,
        text::{plural, printable, size},
        time::Time,
    },
    transcript::OPENING_CHARS,
};

#[derive(Default, Serialize)]
pub struct Listing {
    pub sessions: Vec<ListedCopy>,
    /// With `--grep`, the best of the messages that hold the text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hits: Vec<HitRow>,
    pub errors: Vec<Problem>,
    #[serde(skip)]
    pub restore_command: String,
}

#[derive(Serialize)]
pub struct ListedCopy {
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
    /// Masked again, since 0.1.0 stored it in the clear.
    pub opening: String,
    path: PathBuf,
}

impl ListedCopy {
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
            opening: masked_opening(&item.opening),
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
            opening: masked_opening(&change.opening),
            path: change.backup.file(state),
        }
    }
}

impl Report for Listing {
    fn errors(&self) -> &[Problem] {
        &self.errors
    }

    fn render(&self, out: &mut dyn Write, env: &Env) -> io::Result<()> {
        self.hits.iter().try_for_each(|hit| hit.write(out, env))?;
        match (&self.sessions[..], &self.hits[..]) {
            ([], []) => return writeln!(out, "Nothing found."),
            ([], _) => return writeln!(out, "Nothing in this list holds it."),
            _ => {}
        }

        for rows in self
            .sessions
            .chunk_by(|a, b| (&a.run, a.source) == (&b.run, b.source))
        {
            let heading = match &rows[0].run {
                Some(run) if rows[0].source == "backup" => format!("Backed up by run {run}"),
                Some(run) => format!("Archived by run {run}"),
                None => "Archived by another program".into(),
            };
            writeln!(out, "{}", paint(BOLD, &heading))?;
            let mut table = Table::within(
                env,
                &[
                    "ID",
                    "KEY",
                    "STARTED?",
                    "LAST ACTIVE",
                    ">SIZE",
                    "OPENED WITH",
                ],
            );
            for row in rows {
                let key = row.keys.iter().min_by_key(|key| key.len());
                let mut id = printable(&row.id).into_owned();
                // A leftover is restored by its whole name; the start of a UUID is enough.
                if env.columns.is_some() && row.kind == "session" && id.len() == 36 {
                    id = id.chars().take(8).collect();
                }
                table.row([
                    id.into(),
                    name(key.unwrap_or(&row.kind)),
                    row.started.map(Time::day).unwrap_or_default().into(),
                    row.last_active.day().into(),
                    size(row.bytes).into(),
                    name(&row.opening),
                ]);
            }
            table.write(out)?;
            writeln!(out)?;
        }
        let total = size(self.sessions.iter().map(|row| row.bytes).sum());
        writeln!(
            out,
            "{}, {total}. To bring one back: {} ID [--run RUN]",
            plural(self.sessions.len(), "item"),
            printable(&self.restore_command)
        )
    }
}

/// 0.1.0 cut an opening without regard to keys, so its last word may be the start of one.
fn masked_opening(opening: &str) -> String {
    const FILLER: &str = "0000000000000000000000000000000000000000";
    let mut opening = opening.to_owned();
    if opening.chars().count() >= OPENING_CHARS {
        opening += FILLER;
    }
    let masked = mask::masked(&opening);
    masked.strip_suffix(FILLER).unwrap_or(&masked).to_owned()
}
