use std::{path::PathBuf, time::Duration};

use clap::Args;

use crate::support::time::parse_span;

/// The options of every command that changes sessions.
#[derive(Debug, Clone, Args)]
pub struct WriteArgs {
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
