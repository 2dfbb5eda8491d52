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
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

use crate::{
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
    let signals = Signals::new([SIGINT, SIGTERM, SIGHUP]).at("", "catch signals")?;
    let mut stop = Stop {
        signals,
        is_asked: false,
    };
    while !stop.is_asked {
        let started = Time::now();
        match command
            .spawn()
            .and_then(|child| stop.wait_for(child))
            .at(&program, "run it")
        {
            Ok(status) if status.code() == Some(WRONG_CALL) => return Ok(Exit::WrongCall),
            Ok(status) if status.signal().is_some() && !stop.is_asked => {
                report::complain(&Problem::new("", format!("a run was killed ({status})")));
            }
            Ok(_) => {}
            Err(problem) => {
                report::complain(&problem);
            }
        }
        // By the wall clock, which also counts the time that a laptop sleeps.
        while !stop.is_asked && (started..started.plus(interval)).contains(&Time::now()) {
            stop.pause();
        }
    }
    Ok(Exit::Done)
}

/// However many signals come, the loop passes them on and outlives its run.
struct Stop {
    signals: Signals,
    is_asked: bool,
}

impl Stop {
    /// Returns whether a signal came meanwhile.
    fn pause(&mut self) -> bool {
        thread::sleep(PAUSE);
        let has_come = self.signals.pending().count() > 0;
        self.is_asked |= has_come;
        has_come
    }

    fn wait_for(&mut self, mut child: Child) -> std::io::Result<ExitStatus> {
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            if self.pause() {
                kill_process(Pid::from_child(&child), Signal::TERM)?;
            }
        }
    }
}
