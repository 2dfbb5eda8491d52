use std::{path::PathBuf, time::Duration};

use clap::Args;

use super::write::WriteArgs;
use crate::support::time::parse_span;

#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  ocm forget agent:main:telegram:direct:42          List the copies of that chat
  ocm forget agent:main:telegram:direct:42 --yes    Delete them; this cannot be undone")]
pub struct ForgetArgs {
    /// A chat with all the sessions that it has had, or by its id one session
    #[arg(value_name = "SESSION", required = true)]
    pub sessions: Vec<String>,
    /// Delete them for good; without this they are only listed
    #[arg(long)]
    pub yes: bool,
    /// Only list them, even with --yes
    #[arg(long, short = 'n')]
    pub dry_run: bool,
    /// How long to wait for another ocm to finish
    #[arg(long, value_name = "SPAN", default_value = "30s", value_parser = parse_span)]
    pub queue: Duration,
    /// Where backups are kept, if they have been moved
    #[arg(long, value_name = "DIR")]
    pub backup_dir: Option<PathBuf>,
}

impl ForgetArgs {
    pub fn changing(&self) -> WriteArgs {
        WriteArgs {
            dry_run: self.dry_run || !self.yes,
            wait: Duration::ZERO,
            queue: self.queue,
            backup_dir: self.backup_dir.clone(),
        }
    }
}
