use clap::{Args, ValueEnum};
use serde::Serialize;

#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  ocm plugin install     For OpenClaw after 2026.9.6, very long sessions, or a container
  ocm plugin status")]
pub struct PluginArgs {
    pub action: PluginAction,
    /// Report what would happen, and change nothing
    #[arg(long, short = 'n')]
    pub dry_run: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PluginAction {
    /// Put the plugin in the gateway, or update it there
    Install,
    /// Take it out again; backups stay
    Remove,
    /// Exit 0 only if it answers and has passed its self-test
    Status,
}
