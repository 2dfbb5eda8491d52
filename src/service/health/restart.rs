//! Restarts a service, and watches whether it comes back.
use std::{
    io,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use super::{Condition, Reading, Service};
use crate::{
    openclaw::{owner, program, state::State},
    support::{
        env::Env,
        error::{At, Problem, Result},
        time::{SECOND, Time},
    },
};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = SECOND.saturating_mul(5);

pub struct Restart<'a> {
    /// From the command line; it goes before the config's.
    pub command: Option<&'a str>,
    pub confirm: Duration,
    pub timeout: Duration,
}

impl Restart<'_> {
    /// Returns the last reading: the first that is up, or the one when time ran out.
    pub fn run(&self, service: &Service, state: &State, env: &Env) -> Result<Reading> {
        let mut child = match (
            self.command,
            &state.settings.health.restart_command,
            service,
        ) {
            (Some(line), ..) => {
                Some(owner::as_caller(|| Ok(start(shell(line)))).at("", "run the command")??)
            }
            (None, Some(line), _) => Some(start(program::as_owner(shell(line), state, env))?),
            (None, None, Service::Space(space)) => space.restart(self.timeout).map(|()| None)?,
            (None, None, _) => Some(start(gateway_restart(state, env))?),
        };
        let deadline = Time::now().plus(self.confirm);
        let mut pause = FIRST_PAUSE;
        // The command is neither awaited nor killed: it may be the gateway itself, run in the foreground.
        loop {
            thread::sleep(pause);
            let reading = service
                .probe(self.timeout)
                .unwrap_or_else(|problem| Reading::unknown(&problem));
            if reading.condition == Condition::Up {
                return Ok(reading);
            }
            if let Some(child) = &mut child
                && let Ok(Some(status)) = child.try_wait()
                && !status.success()
            {
                let message = format!("the restart command failed ({status})");
                let hint = "run it by hand to see why; its output is not kept, \
                    since it may hold secrets";
                return Err(Problem::new("", message).hint(hint));
            }
            if Time::now() >= deadline {
                return Ok(reading);
            }
            pause = (pause * 2)
                .min(LONGEST_PAUSE)
                .min(deadline.since(Time::now()));
        }
    }
}

fn shell(line: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(line);
    command
}

fn gateway_restart(state: &State, env: &Env) -> Command {
    let mut command = program::openclaw(state, env);
    command.args(["gateway", "restart"]);
    command
}

fn start(mut command: Command) -> Result<Child> {
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0);
    command.spawn().map_err(|error| {
        let cause = if error.kind() == io::ErrorKind::NotFound {
            "not on the PATH".into()
        } else {
            error.to_string()
        };
        let message = format!("cannot run {}: {cause}", command.get_program().display());
        let hint = "name a command with --recover COMMAND, \
            or as health.restart_command in ocm/config.json5";
        Problem::new("", message).hint(hint)
    })
}
