//! Edits a cron job through OpenClaw's own command line, since the gateway holds its jobs in memory.
use std::{io, path::Path, process::Stdio};

use super::run::Run;
use crate::{
    history::{Change, Move, Placement},
    openclaw::{jobs::Jobs, program, state::State},
    support::{
        env::Env,
        error::{Problem, Result},
    },
};

/// Records the move, then makes it.
pub fn apply(run: &Run, change: &Move, env: &Env) -> Result<()> {
    if run.dry_run {
        return Ok(());
    }
    ensure_own_gateway(&run.state, env)
        .and_then(|()| edit(run, change, env))
        .map_err(|problem| match problem.hint {
            Some(_) => problem,
            None => problem.hint(format!(
                "run: {}",
                run.state.openclaw_command(&change.words())
            )),
        })
}

fn edit(run: &Run, change: &Move, env: &Env) -> Result<()> {
    let number = run.record(vec![Change::Job(Box::new(change.clone()))], &[])?;
    let answer = openclaw(&run.state, env, &change.words());
    // The gateway may have made the edit before its answer was lost.
    if answer.is_err() && placement_now(&run.state, env, change).as_ref() == Some(&change.before) {
        run.withdraw(&[number]);
    }
    answer.map(drop)
}

/// Moves the job back. Returns whether there was anything to do.
pub fn undo(run: &Run, change: &Move, env: &Env) -> Result<bool> {
    let back = change.reversed();
    match placement_now(&run.state, env, change) {
        Some(now) if now == change.before => Ok(false),
        Some(now) if now == change.after => apply(run, &back, env).map(|()| true),
        _ => Err(Problem::new(
            "",
            format!("the job {} has been changed or removed since", change.name),
        )
        .hint(format!(
            "to move it back all the same, run: {}",
            run.state.openclaw_command(&back.words())
        ))
        .needing_attention()),
    }
}

fn placement_now(state: &State, env: &Env, change: &Move) -> Option<Placement> {
    Jobs::load(state, env)
        .all
        .iter()
        .find(|job| job.id == change.id)
        .and_then(Placement::of)
}

/// A copy of a state folder has the original's port and token, so its command line reaches the original's gateway.
fn ensure_own_gateway(state: &State, env: &Env) -> Result<()> {
    let status = openclaw(state, env, &["cron", "status", "--json"])?;
    // Plugins may print before the JSON.
    let store = status.match_indices('{').find_map(|(at, _)| {
        let value: serde_json::Value = serde_json::Deserializer::from_str(&status[at..])
            .into_iter()
            .next()?
            .ok()?;
        Some(value["storePath"].as_str()?.to_owned())
    });
    let Some(store) = store else { return Ok(()) };
    let is_remote = state.openclaw["gateway"]["mode"] == "remote";
    let is_inside = Path::new(&store)
        .ancestors()
        .any(|folder| folder.canonicalize().is_ok_and(|real| real == state.root));
    let is_configured = state.openclaw["cron"]["store"].is_string()
        && state.other_root_of(Path::new(&store)).is_none();
    if !is_remote && (is_inside || is_configured) {
        return Ok(());
    }
    Err(Problem::new(
        &state.config_path,
        format!("the gateway that it leads to keeps its jobs in {store}, not here"),
    )
    .hint("start this state folder's own gateway on a port of its own, then run the command again"))
}

/// Returns what it printed. That is never shown: it can hold a job's prompt.
fn openclaw(state: &State, env: &Env, words: &[&str]) -> Result<String> {
    let mut command = program::openclaw(state, env);
    match command.args(words).stderr(Stdio::null()).output() {
        Ok(output) if output.status.success() => {
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        }
        Ok(output) => {
            let call = words[..2].join(" ");
            Err(Problem::new(
                "",
                format!(
                    "`openclaw {call}` failed ({}); it needs a running gateway",
                    output.status
                ),
            ))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(Problem::new("", "openclaw is not on the PATH").needing_attention())
        }
        Err(error) => Err(Problem::new("", format!("cannot run openclaw: {error}"))),
    }
}
