use std::time::Duration;

use clap::Args;

use super::{notify::NotifyArgs, write::WriteArgs};
use crate::support::time::{parse_age, parse_lifetime};

#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  ocm archive --dry-run
  ocm archive --threshold 14
  ocm archive --list --grep invoice
  ocm archive --purge 90d")]
pub struct ArchiveArgs {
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
    #[arg(long, value_name = "AGE", value_parser = parse_lifetime)]
    pub purge: Option<Duration>,
    /// With --purge: also delete what was archived that long ago
    #[arg(long, requires = "purge")]
    pub include_archives: bool,
    /// Act, even though cron/jobs/session-archive.json asks for a dry run
    #[arg(long, conflicts_with = "dry_run")]
    pub no_dry_run: bool,
    #[command(flatten)]
    pub changing: WriteArgs,
    #[command(flatten)]
    pub notify: NotifyArgs,
}
