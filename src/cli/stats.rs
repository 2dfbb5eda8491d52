use clap::{Args, ValueEnum};

use crate::support::time::{self, Time};

const EXAMPLES: &str = "\
Examples:
  ocm stats                            One screen: cost and its drivers, disk, sessions, jobs
  ocm stats agent:main:main            The same for one session
  ocm stats --show cost --since 7d     Why this week cost what it did
  ocm stats --show usage --since 7d    Tokens and cost by day, model and source
  ocm stats --show sessions --top 50   Context, pace and growth of the 50 largest sessions
  ocm stats --json | jq .totals";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct StatsArgs {
    /// Names, keys, ids, prefixes, patterns with *, or paths of transcripts or folders [default: all]
    #[arg(value_name = "SESSION")]
    pub sessions: Vec<String>,
    /// Count tokens, cost and job runs from this date, or this long ago: 2027-01-31, 7d, 36h
    ///
    /// A bare number is days. A date or a time without a zone is in UTC, as are the days in the report.
    #[arg(long, value_name = "WHEN", value_parser = since)]
    pub since: Option<Time>,
    /// Show these parts in full instead of the overview
    #[arg(long, value_name = "PART", value_delimiter = ',', ignore_case = true)]
    pub show: Vec<StatsPart>,
    /// Rows in each list; 0 for all [default: 20 with --show, else what fits one screen]
    ///
    /// --json always holds every row.
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// The order of the sessions, highest or newest first
    #[arg(long, value_name = "BY", default_value = "size", ignore_case = true)]
    pub sort: SortBy,
}

impl StatsArgs {
    pub fn shows(&self, part: StatsPart) -> bool {
        self.show.contains(&part) || self.show.contains(&StatsPart::All)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum SortBy {
    Size,
    Cost,
    Tokens,
    Context,
    Growth,
    Failed,
    Active,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum StatsPart {
    /// The dearest conversations, cost by kind of token, and the largest tool results
    Cost,
    /// The whole state folder, by place, agent, kind, tool and database table
    Bytes,
    /// Size, context, turns, pace and growth
    Sessions,
    /// Tokens and cost by day, model, source and agent
    Usage,
    /// Target, session, durations and timeouts
    Jobs,
    /// All five
    All,
}

pub(super) fn since(text: &str) -> Result<Time, String> {
    // Four digits or more are a year or a date, not days.
    let is_age = text.len() < 4 || text.parse::<u64>().is_err();
    match (Time::parse(text), time::parse_age(text)) {
        (Some(time), _) => Ok(time),
        (_, Ok(age)) if is_age => Ok(Time::now().minus(age)),
        _ => Err("expected a date such as 2027-01-31, or an age such as 7d".into()),
    }
}
