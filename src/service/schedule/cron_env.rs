//! What a crontab line must carry with it, since cron's environment is bare.
use std::{
    env,
    path::{self, PathBuf},
};

use crate::{
    openclaw::{secrets::Secrets, state::State},
    service::health::Service,
    support::{
        env::Env,
        error::{At, Result},
    },
};

const CRON_PATH: [&str; 2] = ["/usr/bin", "/bin"];

/// This binary. A link by which it was called is kept: a package manager's link outlives an upgrade, its target not.
pub fn program(env: &Env) -> Result<PathBuf> {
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

fn on_path(name: &str, env: &Env) -> Option<PathBuf> {
    let folders = env::split_paths(env.var("PATH")?).filter(|folder| folder.is_absolute());
    folders
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

/// The variables, none of them secret, that make the line see what this call sees.
pub fn variables(recovers: bool, state: &State, env: &Env) -> Vec<(&'static str, String)> {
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

/// Why the health line would not work as a check from this shell does.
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
        if env.var(name).is_some() && secrets.in_dotenv(name).is_none() {
            warnings.push(format!(
                "cron will not see this shell's {name}; put it in {}/.env",
                state.root.display()
            ));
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
