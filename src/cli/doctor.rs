use clap::Args;

use super::{notify::NotifyArgs, write::WriteArgs};
use crate::config::policy::parse_count;

#[derive(Debug, Args)]
#[command(after_help = "\
Exit codes:
  0 no error found, 1 something failed, 3 an error found or a repair skipped

Examples:
  ocm doctor
  ocm doctor --fix --dry-run
  ocm doctor --fix agent:main:main
  ocm doctor --job daily-report --max-tokens 50000
  ocm doctor --job daily-report --fix --isolate")]
pub struct DoctorArgs {
    /// Names, keys, ids, prefixes, patterns with *, or paths of transcripts or folders [default: the whole state folder]
    #[arg(value_name = "SESSION")]
    pub sessions: Vec<String>,
    /// Check one cron job before it runs, by its name or id
    #[arg(
        long,
        value_name = "JOB",
        allow_hyphen_values = true,
        conflicts_with = "sessions"
    )]
    pub job: Option<String>,
    /// The most tokens that the job's session may hold [default: `job_budgets` in the config]
    #[arg(long, value_name = "N", requires = "job", value_parser = parse_count)]
    pub max_tokens: Option<u64>,
    /// List every finding, also where there are many of one kind
    #[arg(long, short)]
    pub all: bool,
    /// Repair transcripts, dead locks and indexes; `ocm restore` undoes it
    #[arg(long)]
    pub fix: bool,
    /// Also move bound jobs to isolated sessions, through `openclaw cron edit`
    #[arg(long, requires = "fix")]
    pub isolate: bool,
    #[command(flatten)]
    pub changing: WriteArgs,
    #[command(flatten)]
    pub notify: NotifyArgs,
}
