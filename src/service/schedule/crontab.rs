//! Reads and replaces the user's crontab, through the `crontab` program alone.
use crate::openclaw::owner;
use std::{
    fs::File,
    io::{self, Seek, Write},
    process::{Command, Output},
};

use crate::support::{
    env::Env,
    error::{Problem, Result},
    text,
};

/// Lets `change` edit the crontab, and returns whether it did.
pub fn edit(
    env: &Env,
    dry_run: bool,
    change: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<bool> {
    // State folders share one crontab, so their installs lock the home folder, where it can be locked.
    let _lock = File::open(&env.home).and_then(|home| home.lock().map(|()| home));
    let old = read()?;
    let mut new = old.clone();
    change(&mut new)?;
    if new != old && !dry_run {
        succeeded("write", call("-", &new)?)?;
    }
    Ok(new != old)
}

/// A crontab that cannot be read is never taken for an empty one: writing would wipe it.
pub fn read() -> Result<Vec<u8>> {
    let output = call("-l", b"")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    // The first is Vixie cron's wording and its heirs', the second BusyBox's.
    if complaint.contains("no crontab")
        || complaint.contains("can't open") && complaint.contains("No such file")
    {
        return Ok(output.stdout);
    }
    succeeded("read", output)
}

fn call(argument: &str, input: &[u8]) -> Result<Output> {
    owner::as_caller(|| output_of(Command::new("crontab").arg(argument), input)).map_err(|error| {
        Problem::new("", format!("cannot run crontab: {error}")).hint(
            "install cron, or use --with systemd, or keep `schedule --run --every 10m` running",
        )
    })
}

fn output_of(command: &mut Command, input: &[u8]) -> io::Result<Output> {
    let mut stdin = tempfile::tempfile()?;
    stdin.write_all(input)?;
    stdin.rewind()?;
    command.env("LC_ALL", "C").stdin(stdin).output()
}

fn succeeded(action: &str, output: Output) -> Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let complaint = String::from_utf8_lossy(&output.stderr).replace('\n', " ");
    let message = format!(
        "cannot {action} the crontab ({}): {}",
        output.status,
        text::fit(complaint.trim(), 300)
    );
    Err(Problem::new("", message)
        .hint("it was left as it is; see whether `crontab -e` works for this user"))
}
