use clap::Args;

use super::Command;
use crate::config::NotifyTarget;

#[derive(Debug, Clone, Default, Args)]
pub struct NotifyArgs {
    /// Send news to telegram:CHAT_ID[:topic:N] or a webhook's URL [default: `notify` in the config]
    ///
    /// A message goes out when something changed, failed or needs attention. May be repeated.
    #[arg(long, value_name = "TARGET", value_parser = super::unquoted::unquoted::<NotifyTarget>())]
    pub notify: Vec<NotifyTarget>,
    /// Send nothing, whatever the config says
    #[arg(long, conflicts_with = "notify")]
    pub no_notify: bool,
}

impl Command {
    /// The name and the flags of a command that sends notifications.
    pub fn notify(&self) -> Option<(&'static str, NotifyArgs)> {
        match self {
            Self::Cleanup(flags) => Some(("cleanup", flags.notify.clone())),
            Self::Archive(flags) if !flags.list => Some(("archive", flags.notify.clone())),
            Self::Doctor(flags) => Some(("doctor", flags.notify.clone())),
            Self::Health(flags) => Some(("health", flags.notify.clone())),
            _ => None,
        }
    }
}
