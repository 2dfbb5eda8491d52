//! `doctor`'s findings, worst first, and what `--fix` did.
use std::{
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use indexmap::IndexMap;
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
        self.findings.sort_by_cached_key(|finding| {
            (
                finding.severity,
                finding.job.is_none(),
                finding.job_name.clone(),
                finding.check,
                finding.subject(),
            )
        });
    }

    fn repairs(&self) -> &[Repaired] {
        self.fix.as_ref().map_or(&[], |fix| &fix.repairs)
    }

    /// Each as its severity, its check, its text and its command.
    fn finding_lines(&self) -> Vec<(Severity, &'static str, String, &str)> {
        let mut kinds = IndexMap::<_, Vec<&Finding>>::new();
        for finding in &self.findings {
            kinds
                .entry((finding.severity, finding.check))
                .or_default()
                .push(finding);
        }
        let text = |finding: &Finding| {
            finding.subject().map_or(finding.message.clone(), |it| {
                format!("{it}: {}", finding.message)
            })
        };
        let mut lines = Vec::new();
        let mut summed_up = foldhash::HashSet::default();
        for finding in &self.findings {
            let kind = &kinds[&(finding.severity, finding.check)];
            if self.lists_all || kind.len() <= LISTED_AT_MOST {
                lines.push((
                    finding.severity,
                    finding.check,
                    text(finding),
                    finding.fix.as_str(),
                ));
            } else if summed_up.insert((finding.severity, finding.check)) {
                let fix = finding.fix_all.as_ref().unwrap_or(&finding.fix);
                lines.push((
                    finding.severity,
                    finding.check,
                    format!("{} of these, such as {}", count(kind.len()), text(finding)),
                    fix,
                ));
            }
        }
        lines
    }

    fn repair_lines(&self) -> Vec<(String, String)> {
        let mut kinds = IndexMap::<_, Vec<&Repaired>>::new();
        for repair in self
            .repairs()
            .iter()
            .filter(|repair| repair.outcome != Outcome::Unchanged)
        {
            kinds
                .entry((repair.outcome, &repair.checks, repair.job.as_ref()))
                .or_default()
                .push(repair);
        }
        let is_dry = self.fix.as_ref().is_some_and(|fix| fix.dry_run);
        let mut lines = Vec::new();
        for ((outcome, checks, _), kind) in kinds {
            let shown = if self.lists_all || kind.len() <= LISTED_AT_MOST {
                kind.len()
            } else {
                1
            };
            let more = if shown < kind.len() {
                format!(" and {} more", count(kind.len() - 1))
            } else {
                String::new()
            };
            for repair in &kind[..shown] {
                let reason = repair
                    .reason
                    .as_ref()
                    .filter(|_| outcome == Outcome::Skipped)
                    .map(|reason| format!(": {reason}"));
                let verb = if is_dry && outcome == Outcome::Repaired {
                    "would repair".to_owned()
                } else {
                    outcome.name()
                };
                lines.push((
                    verb,
                    format!(
                        "{}{more} ({}){}",
                        repair.subject,
                        checks.join(", "),
                        reason.unwrap_or_default()
                    ),
                ));
            }
        }
        lines
    }

    fn summary(&self) -> String {
        let number = |severity| {
            self.findings
                .iter()
                .filter(|finding| finding.severity == severity)
                .count()
        };
        let found = match (number(Severity::Error), number(Severity::Warning)) {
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
        self.findings
            .iter()
            .any(|finding| finding.severity == Severity::Error)
            || self
                .repairs()
                .iter()
                .any(|repair| repair.outcome == Outcome::Skipped)
    }

    fn render(&self, out: &mut dyn Write, _: &Env) -> io::Result<()> {
        let repairs = self.repair_lines();
        for (verb, text) in &repairs {
            writeln!(
                out,
                "{} {}",
                paint(
                    if verb.contains("repair") {
                        GREEN
                    } else {
                        YELLOW
                    },
                    verb
                ),
                printable(text)
            )?;
        }
        if !repairs.is_empty() {
            writeln!(out)?;
        }
        self.preflight
            .iter()
            .try_for_each(|preflight| render_preflight(preflight, out))?;

        let lines = self.finding_lines();
        for (at, (severity, check, text, fix)) in lines.iter().enumerate() {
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
            if lines.get(at + 1).is_none_or(|next| next.3 != *fix) {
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

fn render_preflight(job: &Preflight, out: &mut dyn Write) -> io::Result<()> {
    let seconds = |seconds: f64| {
        crate::doctor::seconds(Duration::try_from_secs_f64(seconds).unwrap_or_default())
    };
    let session = match (
        &job.session_key,
        job.bytes.zip(job.turns).zip(job.context_tokens),
    ) {
        (Some(key), Some(((bytes, turns), tokens))) => {
            format!(
                "{key}: {}, {}, {}",
                size(bytes),
                plural(turns, "turn"),
                plural(tokens, "token")
            )
        }
        (Some(key), None) => format!("{key}, which holds nothing"),
        (None, _) => "none that outlives a run".to_owned(),
    };
    let budget = job
        .max_tokens
        .map_or("none set, so the window".to_owned(), |tokens| {
            plural(tokens, "token")
        });
    let limit = job.timeout_seconds.map_or("none".to_owned(), seconds);
    let took = job
        .expected_seconds
        .map_or("no past run to go by".to_owned(), |took| {
            format!("its latest runs took {}", seconds(took))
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
        let verdict = is_fine.map_or("   ".to_owned(), |is_fine| {
            if is_fine {
                paint(GREEN, "ok ")
            } else {
                paint(RED, "bad")
            }
        });
        writeln!(out, "  {label:<7}  {verdict}  {}", printable(&text))?;
    }
    writeln!(out)
}

impl Notice for Diagnosis {
    fn news(&self) -> Vec<String> {
        let is_dry = self.fix.as_ref().is_some_and(|fix| fix.dry_run);
        let repairs = self
            .repair_lines()
            .into_iter()
            .filter(|_| !is_dry)
            .map(|(verb, text)| format!("{verb} {text}"));
        let findings = self
            .finding_lines()
            .into_iter()
            .filter(|line| self.needs_attention() && line.0 != Severity::Info);
        let findings = findings.map(|(severity, check, text, fix)| {
            format!("{} {check} {text}. Fix: {fix}", severity.name())
        });
        let undo = self
            .fix
            .iter()
            .flat_map(|fix| &fix.undo)
            .map(|undo| format!("Undo: {undo}"));
        repairs.chain(findings).chain(undo).collect()
    }

    fn errors_mut(&mut self) -> &mut Vec<Problem> {
        &mut self.errors
    }
}
