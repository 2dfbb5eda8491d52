use std::time::Duration;

use clap::Args;

use crate::{
    config::NotifyTarget,
    service::schedule::{Scheduler, options::ScheduleFlags},
    support::time::{self, SECOND},
};

const EXAMPLES: &str = "\
Examples:
  ocm schedule --install                          Look after the sessions every 10 minutes
  ocm schedule --install --recover                Also restart a gateway that stays down
  ocm schedule --status                           See what has run, and what is next
  ocm schedule --run --every 10m                  The same without cron, as in a container
  ocm schedule --test --notify telegram:12345     Send a trial message
  ocm schedule --remove                           Take it out again";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct ScheduleArgs {
    /// Have cron or a systemd timer call --run, in place of what was installed for this state folder
    #[arg(long)]
    pub install: bool,
    /// What calls --run [default: cron, or systemd where there is no cron]
    #[arg(long, value_name = "SCHEDULER", ignore_case = true, conflicts_with_all = ["remove", "status", "run"])]
    pub with: Option<Scheduler>,
    /// Take out this state folder's crontab lines and timer
    #[arg(long, conflicts_with_all = ["install", "test", "health", "recover", "window", "max_tokens", "notify"])]
    pub remove: bool,
    /// Show what is installed, and each task's last and next run
    #[arg(long, conflicts_with_all = ["install", "remove", "run", "test", "dry_run", "health", "recover", "window", "max_tokens", "notify"])]
    pub status: bool,
    /// Do the tasks that are due or were missed; silent when all is well
    #[arg(long, conflicts_with_all = ["install", "remove", "test"])]
    pub run: bool,
    /// Repeat --run at this interval until stopped
    #[arg(long, value_name = "SPAN", requires = "run", conflicts_with_all = ["install", "remove", "status", "test", "dry_run"], value_parser = parse_interval)]
    pub every: Option<Duration>,
    /// Marks one of the runs that --every starts
    #[arg(long, hide = true, requires = "every")]
    pub once: bool,
    /// Send a trial message to each notification target, and ping the monitor
    #[arg(long, conflicts_with = "dry_run")]
    pub test: bool,
    /// Add a health check every 30 minutes
    #[arg(long)]
    pub health: bool,
    /// Add the health check, and let it restart a service that stays down
    #[arg(long)]
    pub recover: bool,
    /// Clean a cron job's session just before the job, even where the config turns that off
    #[arg(long)]
    pub window: bool,
    /// Keep the sessions of cron jobs within N tokens
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub max_tokens: Option<u64>,
    /// Have the runs report to telegram:CHAT_ID[:topic:N] [default: `notify` in the config]
    ///
    /// A webhook's address is often a secret, so it is never written to a crontab or a unit: put it in the config.
    /// With --test or --run, it can be given here.
    #[arg(long, value_name = "TARGET", value_parser = super::unquoted::unquoted::<NotifyTarget>())]
    pub notify: Vec<NotifyTarget>,
    /// Say what --install, --remove or --run would do, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

impl ScheduleArgs {
    pub fn flags(&self, agent: Option<&str>) -> ScheduleFlags {
        ScheduleFlags {
            health: self.health,
            recover: self.recover,
            window: self.window,
            max_tokens: self.max_tokens,
            notify: self.notify.clone(),
            agent: agent.map(str::to_owned),
            every: self.every,
        }
    }
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    let span = time::parse_span(text)?;
    if span < SECOND || span > time::DAY {
        Err("expected from 1s to 1d".to_owned())
    } else {
        Ok(span)
    }
}
