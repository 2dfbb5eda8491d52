use clap::Args;

use crate::{config::NotifyTarget, service::schedule::options::ScheduleFlags};

const EXAMPLES: &str = "\
Examples:
  ocm schedule                                    Print the lines
  ocm schedule --install                          Archive and clean up every Sunday night
  ocm schedule --install --health --recover       Also restart a gateway that stays down
  ocm schedule --test --notify telegram:12345     Send a trial message
  ocm schedule --remove                           Take the lines out again";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct ScheduleArgs {
    /// Put the lines in your crontab, in place of earlier ones for this state folder
    #[arg(long)]
    pub install: bool,
    /// Take this state folder's lines out of your crontab
    #[arg(long, conflicts_with_all = ["install", "test", "health", "recover", "window", "max_tokens", "notify"])]
    pub remove: bool,
    /// Send a trial message to each notification target
    #[arg(long, conflicts_with = "dry_run")]
    pub test: bool,
    /// Add a health check every 30 minutes
    #[arg(long)]
    pub health: bool,
    /// Add the health check, and let it restart a service that stays down
    #[arg(long)]
    pub recover: bool,
    /// Add a cleanup, every 10 minutes, of sessions whose cron job is about to run
    #[arg(long)]
    pub window: bool,
    /// Add that cleanup, and keep those sessions within N tokens
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub max_tokens: Option<u64>,
    /// Have the runs report to telegram:CHAT_ID[:topic:N] [default: `notify` in the config]
    ///
    /// A webhook's address is often a secret, so it is never written to a crontab: put it in the config. With --test
    /// alone, it can be given here.
    #[arg(long, value_name = "TARGET", value_parser = super::unquoted::unquoted::<NotifyTarget>())]
    pub notify: Vec<NotifyTarget>,
    /// Say what --install or --remove would do, and leave the crontab as it is
    #[arg(long)]
    pub dry_run: bool,
}

impl ScheduleArgs {
    pub fn flags(&self) -> ScheduleFlags {
        ScheduleFlags {
            health: self.health,
            recover: self.recover,
            window: self.window,
            max_tokens: self.max_tokens,
            notify: self.notify.clone(),
        }
    }
}
