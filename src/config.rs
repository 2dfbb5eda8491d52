//! `<state>/ocm/config.json5`. Every key is optional, flags win, and a misspelt key is an error.
use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, de};

use crate::{
    error::{At, Problem, Result},
    plan::policy::{Rule, Slim, Tier},
    time,
};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub tiers: Option<Vec<TierSetting>>,
    pub agents: BTreeMap<String, AgentSettings>,
    /// Session keys or ids that are only changed when named; `*` stands for any text.
    pub leave_alone: Vec<String>,
    pub threshold: Option<Age>,
    pub backup_dir: Option<PathBuf>,
    pub keep_backups: Option<Age>,
    /// Token budgets by job name or id.
    pub job_budgets: BTreeMap<String, u64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    pub tiers: Option<Vec<TierSetting>>,
    pub threshold: Option<Age>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TierSetting {
    over: ByteSize,
    keep: Option<usize>,
    #[serde(default)]
    slim: Slim,
}

/// Days as a number, or text such as `"36h"`.
#[derive(Debug, Clone, Copy)]
pub struct Age(pub Duration);

impl<'de> Deserialize<'de> for Age {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        time::parse_age(&value.as_str().map_or_else(|| value.to_string(), str::to_owned))
            .map(Self)
            .map_err(de::Error::custom)
    }
}

impl Settings {
    pub fn load(root: &Path) -> Result<Self> {
        Ok(read_json5(&root.join("ocm/config.json5"))?.unwrap_or_default())
    }

    pub fn tiers_for(&self, agent: &str) -> Vec<Tier> {
        let own = self.agents.get(agent).and_then(|agent| agent.tiers.as_ref());
        let tier = |tier: &TierSetting| Tier {
            over: tier.over.0,
            rule: Rule { keep: tier.keep, max_tokens: None, slim: tier.slim },
        };
        own.or(self.tiers.as_ref()).map_or_else(Tier::defaults, |tiers| tiers.iter().map(tier).collect())
    }

    pub fn threshold_for(&self, agent: &str) -> Option<Duration> {
        self.agents.get(agent).and_then(|agent| agent.threshold).or(self.threshold).map(|age| age.0)
    }

    pub fn leaves_alone<'a>(&self, mut names: impl Iterator<Item = &'a str>) -> bool {
        names.any(|name| {
            self.leave_alone.iter().any(|pattern| wildmatch::WildMatch::new_case_insensitive(pattern).matches(name))
        })
    }
}

/// `None` for a file that is missing or blank.
pub fn read_json5<T: de::DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        result => result.at(path, "read it")?,
    };
    let text = String::from_utf8_lossy(&bytes);
    if text.trim_start_matches('\u{feff}').trim().is_empty() {
        return Ok(None);
    }
    json5::from_str(&text)
        .map(Some)
        .map_err(|error| Problem::new(path, format!("cannot use it: {error}")).hint("correct that line"))
}
