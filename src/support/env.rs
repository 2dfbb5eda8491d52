//! What the process knows of its surroundings, gathered once and passed as a value.
use std::{collections::HashMap, io::IsTerminal, path::PathBuf};

use super::time::Time;

#[derive(Clone)]
pub struct Env {
    vars: HashMap<String, String>,
    pub home: PathBuf,
    pub started: Time,
    /// The name this binary was called by, for the commands that reports suggest.
    pub program: String,
    /// The terminal's width; `None` when stdout is piped.
    pub columns: Option<usize>,
}

impl Env {
    pub fn of_process() -> Self {
        let vars = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let columns =
            || terminal_size::terminal_size().map_or(80, |(width, _)| usize::from(width.0));
        Self {
            vars: vars.collect(),
            home: std::env::home_dir().unwrap_or_default(),
            started: Time::now(),
            program: std::env::args_os()
                .next()
                .map_or("ocm".into(), |name| name.to_string_lossy().into_owned()),
            columns: std::io::stdout().is_terminal().then(columns),
        }
    }

    /// As in OpenClaw, a blank variable counts as unset.
    pub fn var(&self, name: &str) -> Option<&str> {
        self.vars
            .get(name)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    pub fn openclaw_home(&self) -> PathBuf {
        self.var("OPENCLAW_HOME")
            .map_or_else(|| self.home.clone(), |home| expand(home, &self.home))
    }

    /// A path from OpenClaw's variables or config, where `~` is OpenClaw's home.
    pub fn path(&self, text: &str) -> PathBuf {
        expand(text, &self.openclaw_home())
    }
}

fn expand(text: &str, home: &std::path::Path) -> PathBuf {
    let path = PathBuf::from(text);
    let path = path
        .strip_prefix("~")
        .map_or_else(|_| path.clone(), |rest| home.join(rest));
    std::path::absolute(&path).unwrap_or(path)
}
