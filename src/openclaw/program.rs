//! Calls OpenClaw's own command line on a state folder.
use std::{
    path::Path,
    process::{Command, Stdio},
};

use super::{owner::has_become_owner, state::State};
use crate::support::env::Env;

/// Inherited variables could lead it to another folder's gateway or service, so they are replaced.
pub fn openclaw(state: &State, env: &Env) -> Command {
    let mut command = as_owner(Command::new("openclaw"), state, env);
    command
        .env("OPENCLAW_STATE_DIR", &state.root)
        .env("OPENCLAW_CONFIG_PATH", &state.config_path)
        .env_remove("OPENCLAW_GATEWAY_URL")
        .stdin(Stdio::null());
    if let Some(profile) = state.profile() {
        command.env("OPENCLAW_PROFILE", profile);
    } else if !state.is_usual {
        command.env_remove("OPENCLAW_PROFILE");
    }
    command
}

/// The gateway is its owner's, and so is the config: neither may see root's variables.
pub fn as_owner(mut command: Command, state: &State, env: &Env) -> Command {
    if has_become_owner() {
        command.current_dir("/").env_clear();
        command.envs(env.var("PATH").map(|path| ("PATH", path)));
    }
    // Cron does not set this, and `systemctl --user` needs it.
    let runtime_dir = format!("/run/user/{}", state.owner.uid);
    if (has_become_owner() || env.var("XDG_RUNTIME_DIR").is_none())
        && Path::new(&runtime_dir).is_dir()
    {
        command.env("XDG_RUNTIME_DIR", runtime_dir);
    }
    command
}
