//! The options of `scan`, `cleanup`, `archive` and `restore`.
use std::{path::PathBuf, time::Duration};

use bytesize::ByteSize;
use clap::{ArgGroup, Args, builder::RangedU64ValueParser};

use super::notify::Notify;
use crate::{
    policy::Slim,
    time::{parse_age, parse_span},
};

/// The options of every command that changes sessions.
#[derive(Debug, Clone, Args)]
pub struct Changing {
    /// Report what would happen, and change nothing
    #[arg(long, short = 'n')]
    pub dry_run: bool,
    /// How long to wait for a session in mid-turn before skipping it
    #[arg(long, value_name = "SPAN", default_value = "30s", value_parser = parse_span)]
    pub wait: Duration,
    /// How long to wait for another ocm to finish
    #[arg(long, value_name = "SPAN", default_value = "30s", value_parser = parse_span)]
    pub queue: Duration,
    /// Where backups are kept [default: <state>/ocm/backups]
    #[arg(long, value_name = "DIR")]
    pub backup_dir: Option<PathBuf>,
}

#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  ocm scan
  ocm scan --agent ops --all
  ocm scan --json | jq -r '.sessions[] | select(.tier) | .id'")]
pub struct Scan {
    /// Keys, ids, unique prefixes, or paths of transcripts or folders [default: all]
    #[arg(value_name = "SESSION")]
    pub sessions: Vec<String>,
    /// Show every session, not only the largest
    #[arg(long, short)]
    pub all: bool,
}

#[derive(Debug, Args)]
#[command(after_help = "\
Without --keep, --max-tokens or --slim, each live session gets the tier of its size:
  over  2 MB   keep 200 messages
  over  5 MB   keep 100, slim
  over 10 MB   keep 50, slim aggressively

Examples:
  ocm cleanup --dry-run
  ocm cleanup --keep 100 --slim
  ocm cleanup agent:main:main --slim=aggressive
  ocm cleanup --max-tokens 50000 --min-size 1MB
  ocm cleanup --job daily-report --max-tokens 40000
  ocm cleanup --due-within 15m --quiet")]
pub struct Cleanup {
    /// Keys, ids, unique prefixes, or paths of transcripts or folders [default: all live sessions]
    #[arg(value_name = "SESSION")]
    pub sessions: Vec<String>,
    /// Keep the newest N messages
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub keep: Option<usize>,
    /// Keep the newest messages that fit in about N tokens
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<u64>::new().range(1..))]
    pub max_tokens: Option<u64>,
    /// Shorten tool output, and remove images and bulky details; drops no message
    #[arg(long, value_name = "LEVEL", num_args = 0..=1, require_equals = true, default_missing_value = "normal", ignore_case = true)]
    pub slim: Option<Slim>,
    /// Only sessions of at least this size, such as 500kB or 2MB
    #[arg(long, value_name = "SIZE")]
    pub min_size: Option<ByteSize>,
    /// The session that this cron job is bound to, by the job's name or id; may be repeated
    ///
    /// Without --max-tokens, the job's entry in the config's job_budgets is its budget.
    #[arg(
        long,
        value_name = "JOB",
        allow_hyphen_values = true,
        conflicts_with = "sessions"
    )]
    pub job: Vec<String>,
    /// The sessions of the enabled cron jobs that run within this span, such as 15m
    #[arg(long, value_name = "SPAN", value_parser = parse_span, conflicts_with = "sessions")]
    pub due_within: Option<Duration>,
    #[command(flatten)]
    pub changing: Changing,
    #[command(flatten)]
    pub notify: Notify,
}

#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  ocm archive --dry-run
  ocm archive --threshold 14
  ocm archive --list --grep invoice
  ocm archive --purge 90d")]
pub struct Archive {
    /// Keys, ids, unique prefixes, or paths of transcripts or folders [default: all]
    ///
    /// A session that is named is archived even if it is the main one, pinned or
    /// bound to a job; without --threshold, also whatever its age.
    #[arg(value_name = "SESSION", conflicts_with = "purge")]
    pub sessions: Vec<String>,
    /// Take what has been idle for longer than this: days, or an age such as 36h [default: 7]
    #[arg(long, value_name = "DAYS", value_parser = parse_age, conflicts_with_all = ["list", "purge"])]
    pub threshold: Option<Duration>,
    /// Leave plain files in the archive
    #[arg(long, conflicts_with_all = ["list", "purge"])]
    pub no_compress: bool,
    /// Show what the archive holds
    #[arg(long, conflicts_with = "purge")]
    pub list: bool,
    /// With --list: only what holds this text, in any letter case
    #[arg(long, value_name = "TEXT", requires = "list")]
    pub grep: Option<String>,
    /// Archive nothing; delete backups older than AGE, such as 90d
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    pub purge: Option<Duration>,
    /// With --purge: also delete what was archived that long ago
    #[arg(long, requires = "purge")]
    pub include_archives: bool,
    /// Act, even though cron/jobs/session-archive.json asks for a dry run
    #[arg(long, conflicts_with = "dry_run")]
    pub no_dry_run: bool,
    #[command(flatten)]
    pub changing: Changing,
    #[command(flatten)]
    pub notify: Notify,
}

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("what").args(["sessions", "run", "list"]).required(true).multiple(true)), after_help = "\
Examples:
  ocm restore --run last
  ocm restore agent:main:main
  ocm restore --list --grep invoice
  ocm restore 3f2a --to conversation.jsonl")]
pub struct Restore {
    /// Bring these back from the archive, or else undo the newest change to them
    #[arg(value_name = "SESSION")]
    pub sessions: Vec<String>,
    /// Undo this run, or the `last` that changed something; with SESSION, only for that
    #[arg(long, value_name = "RUN")]
    pub run: Option<String>,
    /// Show what can be restored
    #[arg(long, conflicts_with_all = ["to", "replace"])]
    pub list: bool,
    /// With --list: only what holds this text, in any letter case
    #[arg(long, value_name = "TEXT", requires = "list")]
    pub grep: Option<String>,
    /// Write a copy there and change nothing else; a folder, for more than one
    #[arg(long, value_name = "PATH", conflicts_with = "replace")]
    pub to: Option<PathBuf>,
    /// Where the chat has begun a new session, archive that and bring back the old one
    #[arg(long)]
    pub replace: bool,
    #[command(flatten)]
    pub changing: Changing,
}
