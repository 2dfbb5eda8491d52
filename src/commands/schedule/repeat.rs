//! `schedule --run --every SPAN`. Each run is a process of its own, as under cron,
//! so none inherits the memory, the config or the crash of an earlier one.
use std::{
    env,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    apply::state_lock::{carry_on, catch_signals},
    report,
    support::{
        error::{At, Problem, Result},
        exit::Exit,
        time::Time,
    },
};

const PAUSE: Duration = Duration::from_millis(200);
const WRONG_CALL: i32 = 2;

pub fn run(interval: Duration) -> Result<Exit> {
    let program = env::current_exe().at("", "find this program")?;
    let mut arguments = env::args_os();
    let mut command = Command::new(&program);
    command
        .arg0(arguments.next().unwrap_or_default())
        .args(arguments)
        .arg("--once");
    // In a group of its own, Ctrl-C reaches it once, from here.
    command.stdin(Stdio::null()).process_group(0);
    catch_signals();
    while carry_on().is_ok() {
        let started = Time::now();
        match command.spawn().and_then(wait_for).at(&program, "run it") {
            Ok(status) if status.code() == Some(WRONG_CALL) => return Ok(Exit::WrongCall),
            Ok(status) if status.signal().is_some() && carry_on().is_ok() => {
                report::complain(&Problem::new("", format!("a run was killed ({status})")));
            }
            Ok(_) => {}
            Err(problem) => {
                report::complain(&problem);
            }
        }
        // By the wall clock, which also counts the time that a laptop sleeps.
        while carry_on().is_ok() && (started..started.plus(interval)).contains(&Time::now()) {
            thread::sleep(PAUSE);
        }
    }
    Ok(Exit::Done)
}

fn wait_for(mut child: Child) -> std::io::Result<ExitStatus> {
    while carry_on().is_ok() {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        thread::sleep(PAUSE);
    }
    kill_process(Pid::from_child(&child), Signal::TERM)?;
    child.wait()
}
