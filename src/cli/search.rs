use std::path::PathBuf;

use clap::Args;

use super::stats::since;
use crate::support::time::Time;

/// The options of `search` and `show`.
#[derive(Debug, Args)]
pub struct ReadArgs {
    /// Only messages from this date or age on, such as 2027-01-31 or 7d
    #[arg(long, value_name = "WHEN", value_parser = since)]
    pub since: Option<Time>,
    /// Include tool calls, their output, and OpenClaw's own prompts
    #[arg(long)]
    pub tools: bool,
    /// Do not mask keys and tokens
    #[arg(long)]
    pub reveal: bool,
    /// Where backups are kept, if they have been moved
    #[arg(long, value_name = "DIR")]
    pub backup_dir: Option<PathBuf>,
}

#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  ocm search hotel lisbon                 In every chat, trimmed and archived parts included
  ocm search '\"blue door\"' --since 30d    A phrase
  ocm search ECONNRESET --tools --session main")]
pub struct SearchArgs {
    /// Any of them may match, in any form; a "quoted phrase" must match whole
    #[arg(value_name = "WORDS", required = true)]
    pub words: Vec<String>,
    /// Only this chat, or by its id this one session
    #[arg(long, value_name = "SESSION")]
    pub session: Option<String>,
    /// How many hits to print
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: u32,
    #[command(flatten)]
    pub reading: ReadArgs,
}

#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  ocm show main --last 20
  ocm show 3f6c1a52 --around 9b2e41d7    A hit of `ocm search`, with what surrounds it
  ocm show main > chat.md                Export it as Markdown")]
pub struct ShowArgs {
    /// A chat, or by its id one session
    #[arg(value_name = "SESSION")]
    pub session: String,
    /// Only this message, and five on either side
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    pub around: Option<String>,
    /// Only the newest N messages
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub last: Option<u32>,
    #[command(flatten)]
    pub reading: ReadArgs,
}
