//! `cron/jobs/session-archive.json`, a hand-written job that supplies the archive's defaults.
//!
//! Flags win over `config.json5`, which wins over this file. Only `archive`
//! and `schedule` read it, so a fault in it stops no other command.
use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;
use serde_json::Value;

use super::{Age, Switch, When, read_json5};
use crate::support::error::{Problem, Result};

#[derive(Debug)]
pub struct ArchiveJob {
    /// For the report, which says where its defaults came from.
    pub path: PathBuf,
    /// Whether the archive is to run on a schedule.
    pub enabled: bool,
    pub dry_run: bool,
    pub threshold: Option<Duration>,
    schedule: Value,
}

/// Other keys belong to whatever else reads the file.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    enabled: Option<Switch>,
    schedule: Value,
    params: Params,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params {
    threshold_days: Option<Age>,
    dry_run: Option<Switch>,
}

impl ArchiveJob {
    /// It lies among OpenClaw's jobs, but is none of them.
    pub const FILE_NAME: &str = "session-archive.json";

    /// `None` where the state folder has no such file.
    pub fn load(root: &Path) -> Result<Option<Self>> {
        let path = root.join("cron/jobs").join(Self::FILE_NAME);
        Ok(read_json5(&path)?.map(|written: Written| Self {
            path,
            enabled: written.enabled.is_none_or(|switch| switch.0),
            dry_run: written.params.dry_run.is_some_and(|switch| switch.0),
            threshold: written.params.threshold_days.map(|age| age.0),
            schedule: written.schedule,
        }))
    }

    /// `schedule` is an expression, or OpenClaw's `{kind: "cron", expr}`.
    pub fn when(&self) -> Result<Option<When>> {
        if self.schedule.is_null() {
            return Ok(None);
        }
        let expression = self
            .schedule
            .get("expr")
            .unwrap_or(&self.schedule)
            .as_str()
            .unwrap_or_default();
        expression.parse().map(Some).map_err(|cause| {
            Problem::new(&self.path, format!("cannot use its `schedule`: {cause}"))
                .hint("correct it, or set schedule.archive in ocm/config.json5")
        })
    }
}
