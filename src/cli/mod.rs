//! The command line: clap types only. `man/` and `completions/` are generated from them.
pub mod archive;
pub mod cleanup;
pub mod doctor;
pub mod forget;
pub mod health;
mod name;
pub mod notify;
pub mod plugin;
pub mod restore;
pub mod scan;
pub mod schedule;
pub mod search;
pub mod stats;
mod unquoted;
pub mod write;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

/// Keeps OpenClaw agents fast: trims, archives, measures and mends their sessions
///
/// Every change is backed up first and can be undone with `ocm restore`.
/// It is safe to run beside a live gateway.
#[derive(Debug, Parser)]
#[command(name = "ocm", version, max_term_width = 100, after_help = EXAMPLES)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

const EXAMPLES: &str = "\
Exit codes:
  0 done, 1 something failed, 2 wrong call, 3 needs attention

Examples:
  ocm scan                          See which sessions are large
  ocm cleanup --keep 100 --slim     Back up, then trim and slim
  ocm restore --run last            Undo that";

#[derive(Debug, Args)]
#[command(next_help_heading = "Options for all commands")]
pub struct Global {
    /// OpenClaw's state folder [default: the one OpenClaw would use]
    #[arg(long, global = true, value_name = "DIR", conflicts_with_all = ["profile", "all_profiles"])]
    pub state_dir: Option<PathBuf>,
    /// Use ~/.openclaw-NAME
    #[arg(
        long,
        global = true,
        value_name = "NAME",
        conflicts_with = "all_profiles"
    )]
    pub profile: Option<String>,
    /// Cover every profile in the home folder
    #[arg(long, global = true)]
    pub all_profiles: bool,
    /// Cover only this agent
    #[arg(long, global = true, value_name = "ID")]
    pub agent: Option<String>,
    /// Print one JSON object
    #[arg(long, global = true)]
    pub json: bool,
    /// Print nothing unless something failed or needs attention
    #[arg(long, short, global = true)]
    pub quiet: bool,
    /// Marks a crontab line as ocm's, and records how its run went
    #[arg(long, global = true, hide = true, value_name = "TASK")]
    pub scheduled: Option<crate::service::schedule::Task>,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show the sessions, largest first, and what cleanup and archive would do
    Scan(scan::ScanArgs),
    /// Back up, then trim and slim sessions
    Cleanup(cleanup::CleanupArgs),
    /// Move idle sessions and leftover files out of the way, losslessly
    Archive(archive::ArchiveArgs),
    /// Bring back a session, or undo a run
    Restore(restore::RestoreArgs),
    /// Show where the bytes, tokens, money and time go
    Stats(stats::StatsArgs),
    /// Find broken sessions and doomed cron jobs, and repair them with --fix
    Doctor(doctor::DoctorArgs),
    /// Find what was said, also where it has been trimmed, reset or archived
    Search(search::SearchArgs),
    /// Read or export a conversation, trimmed parts included
    Show(search::ShowArgs),
    /// List the stored copies of a conversation, and delete them for good with --yes
    Forget(forget::ForgetArgs),
    /// Check the gateway, and restart it when it stays down
    Health(health::HealthArgs),
    /// Look after the sessions unattended, through cron, a systemd timer or a loop
    Schedule(schedule::ScheduleArgs),
    /// Let the gateway do ocm's writing, on any OpenClaw release
    Plugin(plugin::PluginArgs),
    /// Print completions for a shell
    #[command(
        after_help = "Examples:\n  ocm completions zsh > ~/.zfunc/_ocm\n  source <(ocm completions bash)"
    )]
    Completions { shell: clap_complete::Shell },
}
