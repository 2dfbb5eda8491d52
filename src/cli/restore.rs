use std::path::PathBuf;

use clap::{ArgGroup, Args};

use super::write::WriteArgs;

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("what").args(["sessions", "run", "list"]).required(true).multiple(true)), after_help = "\
Examples:
  ocm restore --run last
  ocm restore agent:main:main
  ocm restore --list --grep invoice
  ocm restore 3f2a --to conversation.jsonl")]
pub struct RestoreArgs {
    /// Bring these back from the archive, or else undo the newest change to them
    #[arg(value_name = "SESSION")]
    pub sessions: Vec<String>,
    /// Undo this run, or the `last` that changed something; with SESSION, only for that
    #[arg(long, value_name = "RUN")]
    pub run: Option<String>,
    /// Show what can be restored
    #[arg(long, conflicts_with_all = ["to", "replace"])]
    pub list: bool,
    /// With --list: only what holds this text, in any letter case
    #[arg(long, value_name = "TEXT", requires = "list")]
    pub grep: Option<String>,
    /// Write a copy there and change nothing else; a folder, for more than one
    #[arg(long, value_name = "PATH", conflicts_with = "replace")]
    pub to: Option<PathBuf>,
    /// Where the chat has begun a new session, archive that and bring back the old one
    #[arg(long)]
    pub replace: bool,
    /// Go ahead where the gateway would hold up other chats for over 5 seconds
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub changing: WriteArgs,
}
