use std::time::Duration;

use clap::Args;

use super::notify::NotifyArgs;
use crate::{
    service::health::SpaceId,
    support::{http::Url, time},
};

const EXAMPLES: &str = "\
Examples:
  ocm health                                  Check the local gateway
  ocm health --recover                        Restart it once it has been down for 10 minutes
  ocm health --space OWNER/NAME --recover     The same for a Hugging Face Space
  ocm health --url http://localhost:8080/healthz --recover 'docker restart openclaw'";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct HealthArgs {
    /// Check this address instead of the local gateway
    #[arg(long, conflicts_with = "space", value_parser = super::unquoted::unquoted::<Url>())]
    pub url: Option<Url>,
    /// Check this Hugging Face Space instead (HF_TOKEN, HF_ENDPOINT)
    #[arg(long, value_name = "OWNER/NAME")]
    pub space: Option<SpaceId>,
    /// Restart the service once it has been bad for longer than --after
    ///
    /// COMMAND is run by /bin/sh. Without one, the config's health.restart_command is run, else `openclaw gateway
    /// restart` or the Space's restart call. After a restart that does not help, the next waits 30 minutes, then
    /// twice as long each time, up to a day.
    #[arg(long, value_name = "COMMAND", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub recover: Option<Option<String>>,
    /// How long it must have been bad, counted across runs [default: 10m]
    #[arg(long, value_name = "SPAN", value_parser = time::parse_span)]
    pub after: Option<Duration>,
    /// How long to wait for it to come back after a restart [default: 1m]
    #[arg(long, value_name = "SPAN", value_parser = time::parse_span)]
    pub confirm: Option<Duration>,
    /// How long to wait for an answer
    #[arg(long, value_name = "SPAN", default_value = "10s", value_parser = parse_timeout)]
    pub timeout: Duration,
    /// Say whether it would restart, and do not
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub notify: NotifyArgs,
}

/// With no time to answer, every service would look down and be restarted.
fn parse_timeout(text: &str) -> Result<Duration, String> {
    let span = time::parse_span(text)?;
    if span.is_zero() || span > time::HOUR {
        Err("expected more than 0s and at most 1h".to_owned())
    } else {
        Ok(span)
    }
}
