//! Reads and replaces the user's crontab, through the `crontab` program alone.
use std::{
    fs::File,
    io::{self, Write},
    process::{Command, Output, Stdio},
};

use crate::support::{
    env::Env,
    error::{Problem, Result},
    text,
};

pub struct Crontab {
    pub bytes: Vec<u8>,
    _turn: Option<File>,
}

impl Crontab {
    /// A crontab that cannot be read is never taken for an empty one: writing would wipe it.
    pub fn read(env: &Env) -> Result<Self> {
        // State folders share one crontab, so their installs take turns on the home folder, where it can be locked.
        let turn = File::open(&env.home)
            .ok()
            .filter(|home| home.lock().is_ok());
        let output = call("-l", b"")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        // The first is Vixie cron's wording and its heirs', the second BusyBox's.
        let has_none = complaint.contains("no crontab")
            || complaint.contains("can't open") && complaint.contains("No such file");
        if !output.status.success() && !has_none {
            return Err(refusal("read", &output));
        }
        Ok(Self {
            bytes: output.stdout,
            _turn: turn,
        })
    }

    pub fn replace(&mut self, bytes: Vec<u8>) -> Result<()> {
        let output = call("-", &bytes)?;
        if !output.status.success() {
            return Err(refusal("write", &output));
        }
        self.bytes = bytes;
        Ok(())
    }
}

fn call(argument: &str, input: &[u8]) -> Result<Output> {
    let run = || -> io::Result<Output> {
        let mut command = Command::new("crontab");
        command
            .arg(argument)
            .env("LC_ALL", "C")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn()?;
        let written = child
            .stdin
            .take()
            .map_or(Ok(()), |mut stdin| stdin.write_all(input));
        let output = child.wait_with_output()?;
        // Where it has refused, its own words say more than the broken pipe.
        if output.status.success() {
            written.map(|()| output)
        } else {
            Ok(output)
        }
    };
    run().map_err(|error| {
        Problem::new("", format!("cannot run crontab: {error}"))
            .hint("install cron, or give the lines that `schedule` prints to another scheduler")
    })
}

fn refusal(action: &str, output: &Output) -> Problem {
    let complaint = String::from_utf8_lossy(&output.stderr)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    Problem::new(
        "",
        format!(
            "cannot {action} the crontab ({}): {}",
            output.status,
            text::fit(&complaint, 300)
        ),
    )
    .hint("it was left as it is; see whether `crontab -e` works for this user")
}
