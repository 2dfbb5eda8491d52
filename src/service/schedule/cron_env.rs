//! What a crontab line or a systemd unit must carry with it, since its environment is bare.
use std::{
    env,
    path::{self, PathBuf},
};

use super::{
    as_caller,
    options::{ScheduleFlags, ScheduleOptions},
};
use crate::{
    config::NotifyTarget,
    openclaw::{secrets::Secrets, state::State},
    service::{health::Service, proxy},
    support::{
        env::Env,
        error::{At, Result},
    },
};

const CRON_PATH: [&str; 2] = ["/usr/bin", "/bin"];

/// How a timer calls `schedule --run` on one state folder.
pub struct Invocation {
    pub minutes: u64,
    pub variables: Vec<(&'static str, String)>,
    pub program: PathBuf,
    /// All but the last three, which are `--state-dir ROOT --run`.
    pub arguments: Vec<String>,
    pub root: PathBuf,
}

impl Invocation {
    pub fn new(
        options: &ScheduleOptions,
        flags: &ScheduleFlags,
        state: &State,
        env: &Env,
    ) -> Result<Self> {
        Ok(Self {
            minutes: options.minutes(env.started),
            variables: variables(options.recovers(), state, env),
            program: as_caller(|| program(env))?,
            arguments: [vec!["schedule".into(), "--quiet".into()], flags.as_typed()].concat(),
            root: state.root.clone(),
        })
    }
}

/// This binary. A link by which it was called is kept: a package manager's link outlives an upgrade, its target not.
fn program(env: &Env) -> Result<PathBuf> {
    let real = env::current_exe()
        .and_then(|path| path.canonicalize())
        .at(&env.program, "find this program")?;
    let called = if env.program.contains('/') {
        path::absolute(&env.program).ok()
    } else {
        on_path(&env.program, env)
    };
    Ok(called
        .filter(|path| path.canonicalize().is_ok_and(|path| path == real))
        .unwrap_or(real))
}

/// Whether the caller has this program.
pub fn has(name: &str, env: &Env) -> bool {
    as_caller(|| Ok(on_path(name, env))).is_ok_and(|path| path.is_some())
}

fn on_path(name: &str, env: &Env) -> Option<PathBuf> {
    let folders = env::split_paths(env.var("PATH")?).filter(|folder| folder.is_absolute());
    folders
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

/// The variables, none of them secret, that make the line see what this call sees.
fn variables(recovers: bool, state: &State, env: &Env) -> Vec<(&'static str, String)> {
    let mut variables = Vec::new();
    if env.var("OPENCLAW_HOME").is_some() {
        variables.push(("OPENCLAW_HOME", env.openclaw_home().display().to_string()));
    }
    if env
        .var("OPENCLAW_CONFIG_PATH")
        .is_some_and(|path| env.path(path) == state.config_path)
    {
        // The second variable is only obeyed for the folder that the first names.
        variables.push(("OPENCLAW_STATE_DIR", state.root.display().to_string()));
        variables.push((
            "OPENCLAW_CONFIG_PATH",
            state.config_path.display().to_string(),
        ));
    }
    if recovers {
        variables.push(("PATH", restart_path(env)));
    }
    variables
}

/// Why a scheduled run would not reach those whom a call from this shell does.
pub fn notify_warnings(targets: &[&NotifyTarget], state: &State, env: &Env) -> Vec<String> {
    let secrets = Secrets::new(state, env).under_cron();
    let mut warnings = Vec::new();
    for target in targets {
        if let NotifyTarget::Telegram(_) = target
            && let Err(problem) = secrets.telegram_token()
        {
            warnings.push(format!(
                "cron has none of this shell's variables, and could not notify {target}: {}",
                problem.reason()
            ));
        }
    }
    if !targets.is_empty()
        && proxy::VARIABLES
            .iter()
            .all(|name| secrets.var(name).is_none())
        && let Some(name) = proxy::VARIABLES.iter().find(|name| env.var(name).is_some())
    {
        warnings.push(unseen(name, state));
    }
    warnings
}

fn unseen(variable: &str, state: &State) -> String {
    format!(
        "cron will not see this shell's {variable}; put it in {}/.env",
        state.root.display()
    )
}

/// Why the scheduled health check would not work as a check from this shell does.
pub fn health_warnings(recovers: bool, state: &State, env: &Env) -> Vec<String> {
    let health = &state.settings.health;
    let needed: &[&str] = match (&health.space, &health.url) {
        (Some(_), _) => &["HF_TOKEN", "HF_ENDPOINT"],
        (None, Some(_)) => &[],
        (None, None) => &["OPENCLAW_GATEWAY_PORT"],
    };
    let secrets = Secrets::new(state, env);
    let mut warnings = Vec::new();
    for name in needed {
        if env.var(name).is_some() && secrets.stored(name).is_none() {
            warnings.push(unseen(name, state));
        }
    }
    if let Err(problem) = Service::select(None, None, state, env, None) {
        warnings.push(format!(
            "every health check would fail: {}",
            problem.reason()
        ));
    }
    if recovers
        && health.space.is_none()
        && health.restart_command.is_none()
        && on_path("openclaw", env).is_none()
    {
        warnings.push(
            "openclaw is not on the PATH, so a restart would fail; set health.restart_command"
                .to_owned(),
        );
    }
    warnings
}

/// `openclaw` is a script that looks for `node`, and both often live outside cron's PATH.
fn restart_path(env: &Env) -> String {
    let found = ["node", "openclaw"]
        .into_iter()
        .filter_map(|name| on_path(name, env));
    let mut folders: Vec<_> = found
        .filter_map(|path| Some(path.parent()?.display().to_string()))
        .collect();
    folders.retain(|folder| !CRON_PATH.contains(&folder.as_str()));
    folders.dedup();
    folders.extend(CRON_PATH.map(str::to_owned));
    folders.join(":")
}
