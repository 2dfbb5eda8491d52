use std::time::Duration;

use bytesize::ByteSize;
use clap::{ArgGroup, Args, builder::RangedU64ValueParser};

use super::{notify::NotifyArgs, write::WriteArgs};
use crate::{
    config::policy::{Slim, parse_count},
    support::time::parse_span,
};

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("named").args(["sessions", "job"])))]
#[command(after_help = "\
With no rule given, each live session gets its tiers:
  context over 20,000 tokens   shed
  still over 40,000 tokens     move the oldest turns into the digest, to 24,000
  over  2 MB                   shed, keep 200 messages
  over  5 MB                   shed, keep 100, slim
  over 10 MB                   shed, keep 50, slim aggressively

Examples:
  ocm cleanup --dry-run --verbose
  ocm cleanup --idle 5m
  ocm cleanup --keep 100 --slim
  ocm cleanup main --shed --max-tokens 50k
  ocm cleanup main --rewind 2
  ocm cleanup --redact
  ocm cleanup --job daily-report --max-tokens 40k
  ocm cleanup --due-within 15m --quiet")]
pub struct CleanupArgs {
    /// Keys, ids, unique prefixes, or paths of transcripts or folders [default: all live sessions]
    #[arg(value_name = "SESSION")]
    pub sessions: Vec<String>,
    /// Keep the newest N messages
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub keep: Option<usize>,
    /// Keep the newest messages that fit in about N tokens, such as 50000 or 50k
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub max_tokens: Option<u64>,
    /// Drop silent turns and failed replies, and slim all but the newest 6,000 tokens
    ///
    /// It removes nothing that a person typed or was told.
    #[arg(long)]
    pub shed: bool,
    /// Shorten tool output, and remove images and bulky details; drops no message
    #[arg(long, value_name = "LEVEL", num_args = 0..=1, require_equals = true, default_missing_value = "normal", ignore_case = true)]
    pub slim: Option<Slim>,
    /// Trim without keeping a digest of what people typed
    #[arg(long)]
    pub no_digest: bool,
    /// Take the newest N turns out of the named session
    #[arg(
        long,
        value_name = "N",
        value_parser = RangedU64ValueParser::<usize>::new().range(1..),
        requires = "named",
        conflicts_with_all = ["keep", "max_tokens", "shed", "due_within"]
    )]
    pub rewind: Option<usize>,
    /// Mask keys and tokens in the whole transcript
    #[arg(long)]
    pub redact: bool,
    /// Mask this text in the whole transcript; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = text_to_mask)]
    pub redact_text: Vec<String>,
    /// Print each digest
    #[arg(long, short)]
    pub verbose: bool,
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

/// An unset shell variable must not pass for a text.
fn text_to_mask(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() {
        return Err("the text to mask is empty");
    }
    Ok(text.to_owned())
}
