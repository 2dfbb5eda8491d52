//! `<state>/ocm/config.json5`. Every key is optional, flags win, and a misspelt key is an error.
//!
//! An archive's threshold is the flag, else [`Settings::threshold_for`], else [`ArchiveJob::threshold`].
mod archive_job;
mod budget;
mod json5_file;
pub mod policy;
mod service;
mod target;
mod values;
mod when;

use std::{collections::BTreeMap, path::Path, sync::LazyLock, time::Duration};

pub use archive_job::ArchiveJob;
pub use budget::Budget;
pub use json5_file::read_json5;
use policy::{Rule, Slim, Tier, Unit};
use serde::Deserialize;
pub use service::{HealthSettings, ScheduleSettings};
pub use target::{Chat, NotifyTarget};
pub use values::{Age, Count, Span, Switch, Targets, Timing, WriterChoice};
use values::{Limit, Version};
pub use when::When;

use crate::support::error::Result;

pub const FILE: &str = "ocm/config.json5";

static DEFAULT_TIERS: LazyLock<Vec<Tier>> = LazyLock::new(Tier::defaults);

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub version: Version,
    tiers: Option<Tiers>,
    /// Whether a trim writes a digest. It does unless this says otherwise.
    pub digest: Option<Switch>,
    pub agents: BTreeMap<String, AgentSettings>,
    /// Session keys or ids that are only changed when named; `*` stands for any text.
    pub leave_alone: Vec<String>,
    pub threshold: Option<Age>,
    pub backup_dir: Option<String>,
    pub keep_backups: Option<values::Lifetime>,
    /// Token budgets by job name or id.
    pub job_budgets: BTreeMap<String, Count>,
    pub writer: WriterChoice,
    pub daily_budget: Option<Budget>,
    pub notify: Targets,
    pub schedule: ScheduleSettings,
    pub health: HealthSettings,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    tiers: Option<Tiers>,
    pub threshold: Option<Age>,
}

/// By unit, and then lowest first.
#[derive(Debug, Deserialize)]
#[serde(from = "Vec<TierSetting>")]
struct Tiers(Vec<Tier>);

impl From<Vec<TierSetting>> for Tiers {
    fn from(settings: Vec<TierSetting>) -> Self {
        let mut tiers: Vec<_> = settings.iter().map(TierSetting::tier).collect();
        tiers.sort_by_key(|tier| (tier.unit, tier.over));
        Self(tiers)
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct TierSetting {
    over: Limit,
    keep: Option<Count>,
    max_tokens: Option<Count>,
    #[serde(default)]
    shed: Switch,
    #[serde(default)]
    slim: Slim,
}

impl TierSetting {
    fn tier(&self) -> Tier {
        Tier {
            over: self.over.0,
            unit: self.over.1,
            rule: Rule {
                keep: self.keep.map(|keep| keep.0 as usize),
                max_tokens: self.max_tokens.map(|most| most.0),
                slim: self.slim,
                shed: self.shed.0,
                ..Rule::default()
            },
        }
    }
}

impl Settings {
    pub fn load(root: &Path) -> Result<Self> {
        Ok(read_json5(&root.join(FILE))?.unwrap_or_default())
    }

    /// Only `notify`, whatever is wrong with the other keys: enough to tell someone about them.
    pub fn only_notify(root: &Path) -> Self {
        #[derive(Deserialize)]
        struct Part {
            notify: Targets,
        }
        let part: Option<Part> = read_json5(&root.join(FILE)).ok().flatten();
        Self {
            notify: part.map(|part| part.notify).unwrap_or_default(),
            ..Self::default()
        }
    }

    fn of_agent(&self, agent: &str) -> Option<&AgentSettings> {
        let (_, settings) = self
            .agents
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(agent))?;
        Some(settings)
    }

    /// The highest size tier that a session of this size is over.
    pub fn tier_of(&self, agent: &str, bytes: u64) -> Option<Tier> {
        let tiers = self.tiers_for(agent);
        tiers.iter().copied().rfind(|tier| bytes > tier.over)
    }

    /// The size tiers, lowest first.
    pub fn tiers_for(&self, agent: &str) -> &[Tier] {
        self.tiers_in(Unit::Bytes, agent)
    }

    /// Lowest first.
    pub fn tiers_in(&self, unit: Unit, agent: &str) -> &[Tier] {
        let own = self.of_agent(agent).and_then(|agent| agent.tiers.as_ref());
        let all = own
            .or(self.tiers.as_ref())
            .map_or(&*DEFAULT_TIERS, |tiers| &tiers.0);
        let mut by_unit = all.chunk_by(|a, b| a.unit == b.unit);
        by_unit
            .find(|tiers| tiers[0].unit == unit)
            .unwrap_or_default()
    }

    pub fn threshold_for(&self, agent: &str) -> Option<Duration> {
        self.of_agent(agent)
            .and_then(|agent| agent.threshold)
            .or(self.threshold)
            .map(|age| age.0)
    }

    pub fn leaves_alone<'a>(&self, mut names: impl Iterator<Item = &'a str>) -> bool {
        names.any(|name| {
            self.leave_alone
                .iter()
                .any(|pattern| wildmatch::WildMatch::new_case_insensitive(pattern).matches(name))
        })
    }
}
