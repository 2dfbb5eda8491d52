use clap::Args;

#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  ocm scan
  ocm scan --agent ops --all
  ocm scan --json | jq -r '.sessions[] | select(.tier) | .id'")]
pub struct ScanArgs {
    /// Keys, ids, unique prefixes, or paths of transcripts or folders [default: all]
    #[arg(value_name = "SESSION")]
    pub sessions: Vec<String>,
    /// Show every session, not only the largest
    #[arg(long, short)]
    pub all: bool,
}
