//! The result of `ocm plugin`.
use std::{
    io::{self, Write},
    path::PathBuf,
};

use serde::Serialize;

use super::{BOLD, Report, YELLOW, paint};
use crate::{
    cli::plugin::PluginAction,
    openclaw::plugin::Plugin,
    support::{env::Env, error::Problem, text::printable},
};

#[derive(Serialize)]
pub struct PluginReport {
    pub action: PluginAction,
    pub dry_run: bool,
    /// Of the plugin that this binary carries.
    pub version: &'static str,
    pub gateways: Vec<PluginRow>,
    pub errors: Vec<Problem>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Ready,
    AppendsOnly,
    NotNeeded,
    Installed,
    Removed,
    NotInstalled,
    Silent,
    OtherVersion,
    Untested,
    Failed,
}

#[derive(Serialize)]
pub struct PluginRow {
    pub state_dir: PathBuf,
    pub status: Standing,
    /// The release that the plugin last ran in.
    pub openclaw: Option<String>,
    pub cause: Option<String>,
    /// What is left for the user to do.
    pub step: Option<String>,
}

impl PluginRow {
    pub fn of(plugin: &Plugin, status: Standing) -> Self {
        Self {
            state_dir: plugin.state.root.clone(),
            status,
            openclaw: plugin.announced().map(|versions| versions.openclaw),
            cause: None,
            step: None,
        }
    }

    fn sentence(&self, dry_run: bool) -> String {
        let openclaw = self.openclaw.as_deref().unwrap_or_default();
        let cause = self
            .cause
            .as_deref()
            .unwrap_or("ocm's plugin is not installed");
        match self.status {
            Standing::Ready => {
                format!("The plugin runs in OpenClaw {openclaw}, and has passed its self-test.")
            }
            Standing::AppendsOnly => format!(
                "The plugin runs in OpenClaw {openclaw}. It can shorten a context and undo that, but frees no room: {cause}"
            ),
            Standing::NotNeeded => {
                "This OpenClaw keeps its sessions in files, which need no plugin.".to_owned()
            }
            Standing::Installed if dry_run => "Dry run: would install the plugin.".to_owned(),
            Standing::Installed => "Installed the plugin. It does not run yet.".to_owned(),
            Standing::Removed if dry_run => "Dry run: would remove the plugin.".to_owned(),
            Standing::Removed => "Removed the plugin.".to_owned(),
            _ => match cause.strip_prefix("the ") {
                Some(rest) => format!("The {rest}."),
                None => format!("{cause}."),
            },
        }
    }
}

impl Report for PluginReport {
    fn errors(&self) -> &[Problem] {
        &self.errors
    }

    fn needs_attention(&self) -> bool {
        let is_status = matches!(self.action, PluginAction::Status);
        self.gateways.iter().any(|row| {
            row.step.is_some() || (is_status && matches!(row.status, Standing::NotNeeded))
        })
    }

    fn render(&self, out: &mut dyn Write, _: &Env) -> io::Result<()> {
        for row in &self.gateways {
            if self.gateways.len() > 1 {
                writeln!(out, "{}", paint(BOLD, &row.state_dir.to_string_lossy()))?;
            }
            writeln!(out, "{}", printable(&row.sentence(self.dry_run)))?;
            if let Some(step) = &row.step {
                writeln!(out, "{}", paint(YELLOW, &format!("Next: {step}")))?;
            }
        }
        Ok(())
    }
}
