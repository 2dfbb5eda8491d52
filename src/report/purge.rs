use std::{
    io::{self, Write},
    time::Duration,
};

use serde::Serialize;

use super::{Report, table::Table};
use crate::{
    apply::{
        archive::purge::{Purge, Purged},
        run::Options,
    },
    support::{
        env::Env,
        error::Problem,
        text::{self, plural, size},
    },
};

#[derive(Default, Serialize)]
pub struct PurgeReport {
    run: String,
    pub dry_run: bool,
    bytes: u64,
    pub purged: Vec<Purged>,
    pub errors: Vec<Problem>,
    #[serde(skip)]
    age: Duration,
}

impl PurgeReport {
    pub fn new(options: &Options, age: Duration) -> Self {
        Self {
            run: options.id.clone(),
            dry_run: options.dry_run,
            age,
            ..Self::default()
        }
    }

    pub fn add(&mut self, purge: Purge) {
        self.bytes += purge.purged.iter().map(|file| file.bytes).sum::<u64>();
        self.purged.extend(purge.purged);
        self.errors.extend(purge.errors);
    }
}

impl Report for PurgeReport {
    fn errors(&self) -> &[Problem] {
        &self.errors
    }

    fn render(&self, out: &mut dyn Write, _: &Env) -> io::Result<()> {
        let age = text::age(self.age);
        if self.purged.is_empty() {
            return writeln!(out, "Nothing is older than {age}.");
        }
        let mut table = Table::new(&["KIND", ">SIZE", "FILE"]);
        for file in &self.purged {
            table.row([
                file.kind.to_owned(),
                size(file.bytes),
                text::path(&file.path),
            ]);
        }
        table.write(out)?;
        writeln!(
            out,
            "\n{} {} older than {age}, {}.",
            verb(self.dry_run),
            plural(self.purged.len(), "file"),
            size(self.bytes)
        )?;
        writeln!(out, "Turns that were trimmed into those go with them.")
    }
}

/// For what the config's `keep_backups` has deleted in the course of another command.
pub fn write_expired(out: &mut dyn Write, purged: &[Purged], dry_run: bool) -> io::Result<()> {
    if purged.is_empty() {
        return Ok(());
    }
    let bytes = size(purged.iter().map(|file| file.bytes).sum());
    writeln!(
        out,
        "{} {} ({bytes}), as keep_backups in the config asks.",
        verb(dry_run),
        plural(purged.len(), "old backup")
    )
}

fn verb(dry_run: bool) -> &'static str {
    if dry_run {
        "Dry run: would delete"
    } else {
        "Deleted"
    }
}
