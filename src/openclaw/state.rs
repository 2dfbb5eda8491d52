//! Finds state folders by OpenClaw's rules, and names what `ocm` keeps in them.
use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

pub use super::owner::Owner;
use super::{config_file, owner};
use crate::{
    config::Settings,
    support::{
        env::Env,
        error::{At, Problem, Result},
        paths::{found, name_of, paths_in},
        text,
    },
};

const CONFIG_NAMES: [&str; 2] = ["openclaw.json", "clawdbot.json"];

pub struct State {
    /// Absolute, with links resolved.
    pub root: PathBuf,
    /// Everything that `ocm` creates here is this user's.
    pub owner: Owner,
    pub config_path: PathBuf,
    /// OpenClaw's config; `Null` where there is none.
    pub openclaw: Value,
    /// Why that could not be read, where the command goes on without it.
    pub config_fault: Option<Problem>,
    pub settings: Settings,
    /// It is the folder that OpenClaw would use from this shell.
    pub is_usual: bool,
    /// How to call `ocm` on this folder from this shell.
    call: String,
}

/// Which state folders the user means.
pub enum Which<'a> {
    Usual,
    Folder(&'a Path),
    Profile(&'a str),
    AllProfiles,
}

/// Whose config may be faulty without stopping the command.
#[derive(Clone, Copy)]
pub enum Tolerate {
    Nothing,
    /// For work that needs little of `openclaw.json`, and is wanted most when that is broken.
    OpenclawsConfig,
    /// For work such as telling someone about the fault.
    BothConfigs,
}

impl State {
    /// `named` are the `SESSION` arguments: a path among them can imply the state folder.
    pub fn select(
        which: Which,
        env: &Env,
        named: &[String],
        faults: Tolerate,
    ) -> Result<Vec<Self>> {
        let usual = usual_candidates(env);
        let usual_root = usual.iter().find_map(|path| path.canonicalize().ok());
        let candidates = match which {
            Which::Folder(folder) => vec![folder.to_owned()],
            Which::Profile(name) => vec![profile_root(env, name)],
            Which::AllProfiles => all_profiles(env),
            Which::Usual => {
                // A transcript named by its path brings its own state folder or, failing all else, is given one.
                let path = named
                    .iter()
                    .filter(|name| looks_like_path(name))
                    .find_map(|name| fs::canonicalize(name).ok());
                let around = path.as_deref().and_then(enclosing_root).map(Path::to_owned);
                let beside = path.and_then(|path| {
                    path.ancestors()
                        .find(|path| path.is_dir())
                        .map(Path::to_owned)
                });
                around.into_iter().chain(usual).chain(beside).collect()
            }
        };

        let mut roots = Vec::new();
        for path in &candidates {
            // One that cannot be looked at is not missing, so the next must not take its place.
            roots.extend(
                found(path.canonicalize())
                    .at(path, "open the state folder")?
                    .filter(|root| root.is_dir()),
            );
            if !roots.is_empty() && !matches!(which, Which::AllProfiles) {
                break;
            }
        }
        roots.sort();
        roots.dedup();
        if roots.is_empty() {
            let places: Vec<_> = candidates
                .iter()
                .map(|path| path.display().to_string())
                .collect();
            let message = format!(
                "found no OpenClaw state folder; looked in {}",
                places.join(", ")
            );
            return Err(Problem::new("", message)
                .hint("name it with --state-dir DIR, --profile NAME or OPENCLAW_STATE_DIR"));
        }
        owner::become_owner_of(&roots)?;
        roots
            .iter()
            .map(|root| Self::open(root, usual_root.as_ref() == Some(root), env, faults))
            .collect()
    }

    fn open(root: &Path, is_usual: bool, env: &Env, faults: Tolerate) -> Result<Self> {
        if root.to_str().is_none() {
            return Err(Problem::new(root, "its path is not valid UTF-8").hint("rename the folder"));
        }

        let own_config = CONFIG_NAMES
            .iter()
            .map(|name| root.join(name))
            .find(|path| path.symlink_metadata().is_ok());
        // The variable describes the usual folder; another folder's own config goes first.
        let from_variable = env.var("OPENCLAW_CONFIG_PATH").map(|path| env.path(path));
        let config_path = if is_usual {
            from_variable.or(own_config)
        } else {
            own_config.or(from_variable)
        };
        let config_path = config_path.unwrap_or_else(|| root.join(CONFIG_NAMES[0]));
        let mut call = text::shell_word(&env.program);
        if !is_usual {
            call = format!(
                "{call} --state-dir {}",
                text::shell_word(&root.to_string_lossy())
            );
        }
        let (openclaw, config_fault) = match (config_file::read(&config_path, root, env), faults) {
            (Ok(config), _) => (config, None),
            (Err(problem), Tolerate::Nothing) => return Err(problem),
            (Err(problem), _) => (Value::Null, Some(problem)),
        };
        let settings = match faults {
            Tolerate::BothConfigs => Settings::only_notify(root),
            _ => Settings::load(root)?,
        };
        Ok(Self {
            root: root.to_owned(),
            owner: Owner::of(root)?,
            openclaw,
            config_fault,
            settings,
            config_path,
            is_usual,
            call,
        })
    }

    /// The `NAME` of `.openclaw-NAME`.
    pub fn profile(&self) -> Option<&str> {
        self.root.file_name()?.to_str()?.strip_prefix(".openclaw-")
    }

    pub fn ocm_dir(&self) -> PathBuf {
        self.root.join("ocm")
    }

    pub fn logs_dir(&self) -> PathBuf {
        self.root.join("logs")
    }

    /// Where each run gets its folder of backups. `flag` is `--backup-dir`.
    pub fn backup_root(&self, flag: Option<&Path>, env: &Env) -> PathBuf {
        let configured = self
            .settings
            .backup_dir
            .as_ref()
            .map(|folder| self.configured_path(folder, env));
        flag.and_then(|folder| std::path::absolute(folder).ok())
            .or(configured)
            .unwrap_or_else(|| self.ocm_dir().join("backups"))
    }

    /// A path from a config: `~` is OpenClaw's home, and a relative one starts at the state folder.
    pub fn configured_path(&self, text: &str, env: &Env) -> PathBuf {
        if text.starts_with('~') {
            env.path(text)
        } else {
            self.root.join(text)
        }
    }

    /// A command line that runs `ocm` on this folder, to show to the user.
    pub fn command(&self, words: &[&str]) -> String {
        with_words(self.call.clone(), words)
    }

    /// The same for `openclaw`.
    pub fn openclaw_command(&self, words: &[&str]) -> String {
        let program = match self.profile() {
            _ if self.is_usual => "openclaw".to_owned(),
            Some(profile) => format!("openclaw --profile {}", text::shell_word(profile)),
            None => format!(
                "OPENCLAW_STATE_DIR={} openclaw",
                text::shell_word(&self.root.to_string_lossy())
            ),
        };
        with_words(program, words)
    }

    /// A path as it is stored: relative where it is inside, so that it survives a move.
    pub fn relative(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.root).unwrap_or(path).to_owned()
    }

    /// The state folder that `path` lies in, where that is not this one.
    pub fn other_root_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        enclosing_root(path).filter(|root| {
            !root.starts_with(&self.root) && root.canonicalize().ok().as_ref() != Some(&self.root)
        })
    }
}

fn with_words(program: String, words: &[&str]) -> String {
    words.iter().fold(program, |line, word| {
        format!("{line} {}", text::shell_word(word))
    })
}

/// Keys and ids hold no slash and no such ending.
pub fn looks_like_path(name: &str) -> bool {
    !name.starts_with("agent:")
        && (name.contains('/')
            || name.ends_with(".jsonl")
            || name.ends_with(".json")
            || name == "."
            || name == "..")
}

/// Whether a folder is a state folder by its name or its config, not just by its layout.
pub fn is_state_folder(folder: &Path) -> bool {
    is_profile_name(name_of(folder))
        || CONFIG_NAMES
            .iter()
            .any(|config| folder.join(config).is_file())
}

fn enclosing_root(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| {
        is_state_folder(folder)
            || path
                .strip_prefix(folder.join("agents"))
                .is_ok_and(|rest| rest.iter().nth(1).is_some_and(|part| part == "sessions"))
    })
}

fn is_profile_name(name: &str) -> bool {
    name == ".openclaw" || name == ".clawdbot" || name.starts_with(".openclaw-")
}

fn usual_candidates(env: &Env) -> Vec<PathBuf> {
    match (env.var("OPENCLAW_STATE_DIR"), env.var("OPENCLAW_PROFILE")) {
        (Some(folder), _) => vec![env.path(folder)],
        (None, Some(name)) => vec![profile_root(env, name)],
        (None, None) => vec![env.path("~/.openclaw"), env.path("~/.clawdbot")],
    }
}

fn profile_root(env: &Env, name: &str) -> PathBuf {
    let suffix = if name.eq_ignore_ascii_case("default") {
        String::new()
    } else {
        format!("-{name}")
    };
    env.openclaw_home().join(format!(".openclaw{suffix}"))
}

fn all_profiles(env: &Env) -> Vec<PathBuf> {
    let profiles = paths_in(&env.openclaw_home()).filter(|path| is_profile_name(name_of(path)));
    usual_candidates(env).into_iter().chain(profiles).collect()
}
