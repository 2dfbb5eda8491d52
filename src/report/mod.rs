//! One serializable result per command, shown as text or as JSON.
//! Data goes to stdout; progress and errors go to stderr.
pub mod archive;
pub mod cleanup;
pub mod doctor;
pub mod forget;
pub mod health;
pub mod listing;
mod markdown;
pub mod notice;
pub mod plugin;
pub mod progress;
pub mod purge;
pub mod restore;
pub mod scan;
pub mod schedule;
pub mod schedule_run;
pub mod schedule_status;
pub mod search;
mod shared;
pub mod show;
pub mod stats;
pub mod table;
pub mod unattended;

use std::io::{self, BufWriter, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
pub use shared::{DatabaseSize, store_notes, write_notes, write_undo};

use crate::{
    cli::Global,
    support::{env::Env, error::Problem, exit::Exit, text::printable},
};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();

/// Escapes `text` and styles it. Styles are stripped again where stdout is no terminal.
pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", printable(text))
}

pub trait Report: Serialize {
    fn errors(&self) -> &[Problem];

    /// Whether the exit code is 3 even though nothing failed.
    fn needs_attention(&self) -> bool {
        false
    }

    fn render(&self, out: &mut dyn Write, env: &Env) -> io::Result<()>;
}

/// A report that can be sent as a notification.
pub trait Notice: Report {
    /// What changed or needs attention, a line each; empty where nothing does. Errors are added to it.
    fn news(&self) -> Vec<String>;

    fn errors_mut(&mut self) -> &mut Vec<Problem>;
}

/// Prints a report. With `--quiet`, text is only printed where something needs attention.
pub fn show(report: &impl Report, global: &Global, env: &Env) -> Exit {
    let printed = if global.json {
        print_json(report)
    } else if !global.quiet || report.needs_attention() {
        let mut out = BufWriter::new(anstream::stdout().lock());
        report.render(&mut out, env).and_then(|()| out.flush())
    } else {
        Ok(())
    };
    let mut exit = Exit::attention_if(report.needs_attention());
    if let Err(error) = printed
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        exit = complain(&Problem::new(
            "",
            format!("cannot print the report: {error}"),
        ));
    }
    report.errors().iter().map(complain).fold(exit, Exit::max)
}

/// Reports the problems of a command that stopped before it had a report.
pub fn show_failures(problems: &[Problem], global: &Global) -> Exit {
    if global.json {
        let _ = print_json(&serde_json::json!({ "errors": problems }));
    }
    problems.iter().map(complain).fold(Exit::Failed, Exit::max)
}

fn print_json(value: &impl Serialize) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    serde_json::to_writer(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

pub fn complain(problem: &Problem) -> Exit {
    let mut err = anstream::stderr().lock();
    let message = problem.to_string();
    let _ = writeln!(
        err,
        "{} {}",
        paint(RED.bold(), "error:"),
        printable(&message)
    );
    if let Some(hint) = &problem.hint {
        let _ = writeln!(err, "{} {}", paint(BOLD, "hint:"), printable(hint));
    }
    problem.exit()
}

/// As `Vec::append`, but the rows of the only state folder are not copied: there can be very many.
fn append<T>(rows: &mut Vec<T>, more: Vec<T>) {
    if rows.is_empty() {
        *rows = more;
    } else {
        rows.extend(more);
    }
}
