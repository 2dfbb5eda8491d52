//! `ocm`'s plugin in the gateway, as seen from outside: its files, and whether it answers.
mod link;
mod verdict;

use std::{
    path::PathBuf,
    sync::{Arc, LazyLock, OnceLock},
};

pub use link::{Answer, Link, Versions};
pub use verdict::{SelfTestResult, Way};
use xxhash_rust::xxh3::Xxh3;

use super::state::State;
use crate::support::{
    env::Env,
    error::{Problem, Result},
};

pub const ID: &str = "ocm";

macro_rules! carried {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../plugin/", $name)))),*] };
}

const SOURCES: [(&str, &str); 6] = carried![
    "package.json",
    "openclaw.plugin.json",
    "index.js",
    "mailbox.js",
    "sdk.js",
    "work.js"
];

/// A digest of its code, so that a release of `ocm` which leaves the plugin alone needs no new install.
pub static VERSION: LazyLock<String> = LazyLock::new(|| {
    let mut digest = Xxh3::new();
    for (_, text) in SOURCES {
        digest.update(text.as_bytes());
    }
    format!("{:08x}", digest.digest() as u32)
});

/// The name and text of each file that is installed.
pub fn files() -> impl Iterator<Item = (&'static str, String)> {
    let version = format!("export const VERSION = \"{}\";\n", *VERSION);
    let sources = SOURCES.map(|(name, text)| (name, text.to_owned()));
    sources.into_iter().chain([("version.js", version)])
}

/// The plugin of one state folder. Nothing is asked of it until something needs it.
pub struct Plugin {
    pub state: Arc<State>,
    pub env: Env,
    link: OnceLock<Result<Arc<Link>>>,
}

impl Plugin {
    pub fn of(state: &Arc<State>, env: &Env) -> Self {
        Self {
            state: state.clone(),
            env: env.clone(),
            link: OnceLock::new(),
        }
    }

    pub fn folder(&self) -> PathBuf {
        self.state.root.join("extensions").join(ID)
    }

    pub fn is_installed(&self) -> bool {
        self.folder().join("index.js").exists()
    }

    /// What a gateway has said that it runs. One that was killed leaves this behind.
    pub fn announced(&self) -> Option<Versions> {
        link::presence(&self.state).map(|presence| presence.versions)
    }

    /// Fails, with the step that helps, unless this binary's plugin answers.
    pub fn link(&self) -> Result<Arc<Link>> {
        self.link.get_or_init(|| self.connect()).clone()
    }

    fn connect(&self) -> Result<Arc<Link>> {
        let install = self.state.command(&["plugin", "install"]);
        let Some(presence) = link::presence(&self.state) else {
            if self.is_installed() {
                return Err(link::silent(&self.state, &self.env));
            }
            return Err(Problem::new("", "ocm's plugin is not installed")
                .hint(format!("`{install}` lets the gateway do this work")));
        };
        if presence.versions.plugin != *VERSION {
            let cause = "the gateway runs the plugin of another version of ocm";
            return Err(Problem::new("", cause).hint(format!("`{install}` replaces it")));
        }
        Link::to(presence, &self.state, &self.env).map(Arc::new)
    }

    /// As [`Self::link`], and it has not failed its self-test.
    pub fn ensure_usable(&self) -> Result<()> {
        self.verdict()?
            .map_or(Ok(()), |verdict| verdict.ensure_passed(&self.state))
    }

    /// `None` before the first self-test in this gateway's release.
    pub fn verdict(&self) -> Result<Option<SelfTestResult>> {
        Ok(SelfTestResult::read(&self.state, self.link()?.versions()))
    }
}
