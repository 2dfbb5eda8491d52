use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, builder::RangedU64ValueParser};

use super::{notify::NotifyArgs, write::WriteArgs};
use crate::{config::policy::Slim, support::time::parse_span};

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
pub struct CleanupArgs {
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
    /// Only sessions that have been quiet for this long, such as 5m
    #[arg(long, value_name = "SPAN", value_parser = parse_span)]
    pub idle: Option<Duration>,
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
    pub changing: WriteArgs,
    #[command(flatten)]
    pub notify: NotifyArgs,
}
