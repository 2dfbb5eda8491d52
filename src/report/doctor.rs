//! `doctor`'s findings, worst first, and what `--fix` did.
use std::{
    hash::Hash,
    io::{self, Write},
    path::PathBuf,
};

use foldhash::HashMap;
use serde::Serialize;

use super::{BOLD, DIM, GREEN, Notice, RED, Report, YELLOW, paint, write_undo};
use crate::{
    doctor::{Finding, Preflight, Repaired, Severity},
    support::{
        env::Env,
        error::Problem,
        outcome::Outcome,
        text::{count, plural, printable, size},
    },
};

/// More findings of one kind than this make one line.
const LISTED_AT_MOST: usize = 3;

#[derive(Default, Serialize)]
pub struct Diagnosis {
    /// After `--fix`, those that remain.
    pub findings: Vec<Finding>,
    pub sessions_checked: usize,
    pub jobs_checked: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preflight: Option<Preflight>,
    #[serde(flatten)]
    pub fix: Option<Fix>,
    pub errors: Vec<Problem>,
    #[serde(skip)]
    pub lists_all: bool,
}

#[derive(Default, Serialize)]
pub struct Fix {
    pub run: String,
    pub dry_run: bool,
    pub backup_dir: Option<PathBuf>,
    pub repairs: Vec<Repaired>,
    pub undo: Vec<String>,
}

impl Diagnosis {
    /// Worst first. Among equals jobs lead, as they explain the most, and each job's findings stay together.
    pub fn sort(&mut self) {
        self.findings.sort_by_cached_key(|it| {
            (
                it.severity,
                it.job.is_none(),
                it.job_name.clone(),
                it.check,
                it.subject(),
            )
        });
    }

    fn repairs(&self) -> &[Repaired] {
        self.fix.as_ref().map_or(&[], |fix| &fix.repairs)
    }

    fn is_dry(&self) -> bool {
        self.fix.as_ref().is_some_and(|fix| fix.dry_run)
    }

    /// Each item alone, but many of a kind together, in the place of the first.
    fn grouped<'a, T, K: Eq + Hash>(
        &self,
        items: &'a [T],
        kind_of: impl Fn(&'a T) -> K,
    ) -> Vec<(&'a T, usize)> {
        let mut counts = HashMap::<K, usize>::default();
        for item in items {
            *counts.entry(kind_of(item)).or_default() += 1;
        }
        let mut groups = Vec::new();
        for item in items {
            match counts.get(&kind_of(item)) {
                Some(&many) if many > LISTED_AT_MOST && !self.lists_all => {
                    groups.push((item, many));
                    counts.remove(&kind_of(item));
                }
                Some(_) => groups.push((item, 1)),
                None => {}
            }
        }
        groups
    }

    /// Each with its text and its command.
    fn finding_lines(&self) -> Vec<(&Finding, String, &str)> {
        let groups = self.grouped(&self.findings, |it| (it.severity, it.check));
        let lines = groups.into_iter().map(|(finding, many)| {
            let subject = finding.subject().map(|it| it + ": ").unwrap_or_default();
            let text = subject + &finding.message;
            match many {
                1 => (finding, text, &*finding.fix),
                _ => (
                    finding,
                    format!("{} of these, such as {text}", count(many)),
                    finding.fix_all.as_deref().unwrap_or(&finding.fix),
                ),
            }
        });
        lines.collect()
    }

    /// Each as its outcome and its text.
    fn repair_lines(&self) -> Vec<(Outcome, String)> {
        let mut lines = Vec::new();
        for (repair, many) in self.grouped(self.repairs(), |it| (it.outcome, &it.checks, &it.job)) {
            let verb = match repair.outcome {
                Outcome::Unchanged => continue,
                Outcome::Repaired if self.is_dry() => "would repair".to_owned(),
                outcome => outcome.name(),
            };
            let mut text = format!("{verb} {}", repair.subject);
            if many > 1 {
                text += &format!(" and {} more", count(many - 1));
            }
            text += &format!(" ({})", Vec::from_iter(repair.checks.clone()).join(", "));
            if let (Outcome::Skipped, Some(reason)) = (repair.outcome, &repair.reason) {
                text += &format!(": {reason}");
            }
            lines.push((repair.outcome, text));
        }
        lines
    }

    fn count(&self, severity: Severity) -> usize {
        self.findings
            .iter()
            .filter(|it| it.severity == severity)
            .count()
    }

    fn summary(&self) -> String {
        let found = match (self.count(Severity::Error), self.count(Severity::Warning)) {
            (0, 0) => "No errors or warnings".to_owned(),
            (errors, warnings) => format!(
                "{} and {}",
                plural(errors, "error"),
                plural(warnings, "warning")
            ),
        };
        format!(
            "{found} in {} and {}.",
            plural(self.sessions_checked, "session"),
            plural(self.jobs_checked, "job")
        )
    }
}

impl Report for Diagnosis {
    fn errors(&self) -> &[Problem] {
        &self.errors
    }

    fn needs_attention(&self) -> bool {
        self.count(Severity::Error) > 0
            || self
                .repairs()
                .iter()
                .any(|it| it.outcome == Outcome::Skipped)
    }

    fn render(&self, out: &mut dyn Write, _: &Env) -> io::Result<()> {
        let repairs = self.repair_lines();
        for (outcome, text) in &repairs {
            let style = if *outcome == Outcome::Repaired {
                GREEN
            } else {
                YELLOW
            };
            writeln!(out, "{}", paint(style, text))?;
        }
        if !repairs.is_empty() {
            writeln!(out)?;
        }
        if let Some(preflight) = &self.preflight {
            render_preflight(preflight, out)?;
        }

        let lines = self.finding_lines();
        for (
            at,
            (
                Finding {
                    severity, check, ..
                },
                text,
                fix,
            ),
        ) in lines.iter().enumerate()
        {
            let style = match severity {
                Severity::Error => RED.bold(),
                Severity::Warning => YELLOW,
                Severity::Info => DIM,
            };
            writeln!(
                out,
                "{} {} {}",
                paint(style, &format!("{:<7}", severity.name())),
                paint(BOLD, check),
                printable(text)
            )?;
            if lines.get(at + 1).is_none_or(|next| next.2 != *fix) {
                writeln!(out, "        {} {}\n", paint(DIM, "fix:"), printable(fix))?;
            }
        }
        let more = if lines.len() < self.findings.len() {
            " --all lists each."
        } else {
            ""
        };
        writeln!(out, "{}{more}", self.summary())?;
        match &self.fix {
            Some(fix) if fix.dry_run => writeln!(out, "This was a dry run; nothing has changed."),
            Some(fix) => write_undo(out, &fix.undo),
            None => Ok(()),
        }
    }
}

fn whole_seconds(seconds: f64) -> String {
    format!("{} s", count(seconds.round() as u64))
}

fn render_preflight(job: &Preflight, out: &mut dyn Write) -> io::Result<()> {
    let session = match (&job.session_key, job.bytes, job.turns, job.context_tokens) {
        (Some(key), Some(bytes), Some(turns), Some(tokens)) => format!(
            "{key}: {}, {}, {}",
            size(bytes),
            plural(turns, "turn"),
            plural(tokens, "token")
        ),
        (Some(key), ..) => format!("{key}, which holds nothing"),
        _ => "none that outlives a run".to_owned(),
    };
    let budget = job
        .max_tokens
        .map_or("none set, so the window".to_owned(), |tokens| {
            plural(tokens, "token")
        });
    let limit = job.timeout_seconds.map_or("none".to_owned(), whole_seconds);
    let took = job
        .expected_seconds
        .map_or("no past run to go by".to_owned(), |took| {
            format!("its latest runs took {}", whole_seconds(took))
        });
    let rows = [
        (
            "Target",
            Some(job.target_valid),
            job.target.clone().unwrap_or_else(|| "none".to_owned()),
        ),
        ("Session", None, session),
        ("Budget", Some(job.within_budget), budget),
        ("Timeout", job.fits_timeout, format!("{limit}; {took}")),
    ];
    writeln!(
        out,
        "{}",
        paint(BOLD, &format!("Job {} ({})", job.name, job.job))
    )?;
    for (label, is_fine, text) in rows {
        let verdict = match is_fine {
            Some(true) => paint(GREEN, "ok "),
            Some(false) => paint(RED, "bad"),
            None => "   ".to_owned(),
        };
        writeln!(out, "  {label:<7}  {verdict}  {}", printable(&text))?;
    }
    writeln!(out)
}

impl Notice for Diagnosis {
    fn news(&self) -> Vec<String> {
        let mut news = Vec::new();
        if !self.is_dry() {
            news.extend(self.repair_lines().into_iter().map(|(_, text)| text));
        }
        for (
            Finding {
                severity, check, ..
            },
            text,
            fix,
        ) in self.finding_lines()
        {
            if self.needs_attention() && *severity != Severity::Info {
                news.push(format!("{} {check} {text}. Fix: {fix}", severity.name()));
            }
        }
        news.extend(
            self.fix
                .iter()
                .flat_map(|it| &it.undo)
                .map(|it| format!("Undo: {it}")),
        );
        news
    }

    fn errors_mut(&mut self) -> &mut Vec<Problem> {
        &mut self.errors
    }
}
