//! `doctor`'s findings, worst first, and what `--fix` did.
use std::{
    cmp::Reverse,
    hash::Hash,
    io::{self, Write},
    path::PathBuf,
};

use foldhash::HashMap;
use serde::Serialize;

use super::{
    BOLD, DIM, GREEN, Notice, RED, Report, YELLOW, paint,
    table::{write_command, write_wrapped},
    write_undo,
};
use crate::{
    doctor::{Finding, Preflight, Repaired, Severity},
    support::{
        env::Env,
        error::Problem,
        outcome::Outcome,
        text::{count, plural, size},
    },
};

/// More findings of one kind than this make one line.
const LISTED_AT_MOST: usize = 3;
/// On a terminal, the findings end here, unless they are errors.
const MOST_LINES: usize = 19;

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

type Weight = (u8, Option<u64>, Option<u64>, Option<u64>);

fn weight(finding: &Finding) -> Weight {
    let urgency = match finding.check {
        _ if finding.severity != Severity::Error => 0,
        // Nothing else can be relied on until these are mended.
        "bad-config" | "bad-index" | "bad-jobs" => 3,
        "chat-failing" | "session-stuck" => 2,
        _ => u8::from(finding.job.is_some()),
    };
    (
        urgency,
        finding
            .cost
            .map(|cost| cost as u64)
            .filter(|&dollars| dollars > 0),
        finding.tokens,
        finding.bytes,
    )
}

impl Diagnosis {
    /// What is broken, then what costs most. The findings about one chat or job stay together.
    pub fn sort(&mut self) {
        let mut weights = HashMap::<_, Weight>::default();
        for finding in &self.findings {
            let heaviest = weights
                .entry((finding.severity, finding.subject()))
                .or_default();
            *heaviest = weight(finding).max(*heaviest);
        }
        self.findings.sort_by_cached_key(|it| {
            let group = (it.severity, it.subject());
            (
                it.severity,
                Reverse(weights[&group]),
                group,
                Reverse(weight(it)),
                it.check,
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
        let groups = self.grouped(&self.findings, |it| (it.severity, it.check, it.class));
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

    /// Returns how many lines of findings it has written.
    fn write_findings(&self, out: &mut dyn Write, env: &Env) -> io::Result<usize> {
        let lines = self.finding_lines();
        let mut page = Vec::new();
        if let Some((first, _, fix)) = lines.first()
            && first.severity != Severity::Info
            && self.preflight.is_none()
        {
            write_fix(
                &mut page,
                env,
                &format!("{} ", paint(BOLD, "Do first:")),
                fix,
            )?;
            writeln!(page)?;
        }
        let mut listed = 0;
        for (at, (finding, text, fix)) in lines.iter().enumerate() {
            let style = match finding.severity {
                Severity::Error => RED.bold(),
                Severity::Warning => YELLOW,
                Severity::Info => DIM,
            };
            let mut block = Vec::new();
            let label = paint(style, &format!("{:<8}", finding.severity.name()));
            write_wrapped(
                &mut block,
                env,
                &label,
                &format!("{} {text}", finding.check),
            )?;
            let shares_its_fix = lines.get(at + 1).is_some_and(|next| next.2 == *fix);
            if !shares_its_fix {
                write_fix(
                    &mut block,
                    env,
                    &format!("        {} ", paint(DIM, "fix:")),
                    fix,
                )?;
            }
            let height = page
                .iter()
                .chain(&block)
                .filter(|&&byte| byte == b'\n')
                .count();
            let must_fit =
                env.columns.is_some() && !self.lists_all && finding.severity != Severity::Error;
            let starts_a_fix = at > 0 && lines[at - 1].2 != *fix;
            if must_fit && starts_a_fix && height > MOST_LINES {
                break;
            }
            page.extend(block);
            listed += 1;
        }
        if listed > 0 {
            writeln!(page)?;
        }
        out.write_all(&page).map(|()| listed)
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

    fn render(&self, out: &mut dyn Write, env: &Env) -> io::Result<()> {
        let repairs = self.repair_lines();
        for (outcome, text) in &repairs {
            let style = if *outcome == Outcome::Repaired {
                GREEN
            } else {
                YELLOW
            };
            write!(out, "{style}")?;
            write_wrapped(out, env, "", text)?;
            write!(out, "{style:#}")?;
        }
        if !repairs.is_empty() {
            writeln!(out)?;
        }
        if let Some(preflight) = &self.preflight {
            render_preflight(preflight, out, env)?;
        }

        let listed = self.write_findings(out, env)?;
        let more = if listed < self.findings.len() {
            " --all lists each."
        } else {
            ""
        };
        write_wrapped(out, env, "", &(self.summary() + more))?;
        match &self.fix {
            Some(fix) if fix.dry_run => writeln!(out, "This was a dry run; nothing has changed."),
            Some(fix) => write_undo(out, &fix.undo),
            None => Ok(()),
        }
    }
}

fn write_fix(out: &mut dyn Write, env: &Env, label: &str, fix: &str) -> io::Result<()> {
    if fix.ends_with('.') {
        write_wrapped(out, env, label, fix)
    } else {
        write_command(out, env, label, fix)
    }
}

fn whole_seconds(seconds: f64) -> String {
    format!("{} s", count(seconds.round() as u64))
}

fn render_preflight(job: &Preflight, out: &mut dyn Write, env: &Env) -> io::Result<()> {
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
    write_wrapped(
        out,
        env,
        &paint(BOLD, "Job "),
        &format!("{} ({})", job.name, job.job),
    )?;
    for (label, is_fine, text) in rows {
        let verdict = match is_fine {
            Some(true) => paint(GREEN, "ok "),
            Some(false) => paint(RED, "bad"),
            None => "   ".to_owned(),
        };
        write_wrapped(out, env, &format!("  {label:<7}  {verdict}  "), &text)?;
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
