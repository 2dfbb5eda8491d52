//! Runs one command and measures it from outside.
use std::{
    fmt, fs,
    process::{Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use crate::{
    common::{Database, HOUR, Home, Run, gateway::Gateway},
    settings::SETTINGS,
};

/// In KiB, as `ulimit -d` takes it.
pub const DATA_LIMIT: u64 = 256_000;

/// A watched run that fails is printed and the case goes on; the exit code remembers.
pub static HAS_FAILED: AtomicBool = AtomicBool::new(false);

pub fn ocm(home: &Home, args: &[&str]) -> Command {
    let mut command = home.program(&SETTINGS.binary);
    command.args(args);
    command
}

/// A shell line, with the caller's `PATH` so that it finds `zstd` wherever that is installed.
pub fn shell(home: &Home, line: &str) -> Command {
    let mut command = home.program("/bin/sh");
    command
        .args(["-ec", line])
        .env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command
}

#[track_caller]
pub fn succeed(mut command: Command) -> Run {
    let run = Run::of(&mut command);
    assert!(did_its_work(&command, &run), "{command:?}: {run}");
    run
}

/// `doctor` exits 3 for what it finds.
fn did_its_work(command: &Command, run: &Run) -> bool {
    run.code == 0 || (run.code == 3 && command.get_args().any(|arg| arg == "doctor"))
}

/// Output goes to a file: some tools skip work for `/dev/null`, and a pipe would need a reader on another core.
fn output_file(home: &Home) -> Stdio {
    fs::File::create(home.path.join("output")).unwrap().into()
}

#[track_caller]
pub fn seconds(home: &Home, mut command: Command) -> f64 {
    command.stdout(output_file(home));
    let began = Instant::now();
    succeed(command);
    began.elapsed().as_secs_f64()
}

/// One run under a data limit, sampled every millisecond. The memory figures need Linux.
pub struct Watched {
    pub seconds: f64,
    /// Bytes of anonymous memory: what `ulimit -d` bounds.
    heap: u64,
    /// With mapped files, which the kernel can drop at any time.
    resident: u64,
    write_lock: Option<Duration>,
    pub failure: Option<Run>,
}

impl Watched {
    pub fn run(home: &Home, args: &[&str], data_limit: u64) -> Self {
        let mut command = shell(
            home,
            &format!("ulimit -d {data_limit}; exec \"$0\" \"$@\" 2>errors"),
        );
        command
            .arg(&SETTINGS.binary)
            .args(args)
            .stdout(output_file(home));
        let database = Database::find(&home.state, "main");
        // A large restore asks for a stopped gateway; all else must be brief beside a live one.
        let database = database.filter(|_| args[0] != "restore");
        let _gateway = database.is_some().then(|| Gateway::started(home, HOUR));
        let (ended, mut heap, mut resident) = (AtomicBool::new(false), 0, 0);
        thread::scope(|scope| {
            let probe = database.map(|database| {
                let ended = &ended;
                scope.spawn(move || longest_write_lock(&database, ended))
            });
            let (began, mut child) = (Instant::now(), command.spawn().unwrap());
            while child.try_wait().unwrap().is_none() {
                let status =
                    fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
                let bytes = |name| {
                    status
                        .split_once(name)?
                        .1
                        .split_whitespace()
                        .next()?
                        .parse::<u64>()
                        .ok()
                };
                heap = heap.max(bytes("RssAnon:").unwrap_or(0) * 1_024);
                resident = resident.max(bytes("VmHWM:").unwrap_or(0) * 1_024);
                thread::sleep(Duration::from_millis(1));
            }
            let seconds = began.elapsed().as_secs_f64();
            ended.store(true, Ordering::Relaxed);
            let mut run = Run::from(child.wait_with_output().unwrap());
            run.stderr += &fs::read_to_string(home.path.join("errors")).unwrap_or_default();
            let failure = (!did_its_work(&command, &run)).then_some(run);
            HAS_FAILED.fetch_or(failure.is_some(), Ordering::Relaxed);
            Self {
                seconds,
                heap,
                resident,
                write_lock: probe.map(|probe| probe.join().unwrap()),
                failure,
            }
        })
    }
}

impl fmt::Display for Watched {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(run) = &self.failure {
            return write!(
                out,
                "FAILED with exit {}: {:.200}",
                run.code,
                run.stderr.lines().next().unwrap_or_default()
            );
        }
        write!(
            out,
            "heap {:.0} MB, resident {:.0} MB",
            self.heap as f64 / 1e6,
            self.resident as f64 / 1e6
        )?;
        self.write_lock.map_or(Ok(()), |held| {
            let goal = verdict(held < Duration::from_secs(1));
            write!(out, ", write lock {} ms ({goal})", held.as_millis())
        })
    }
}

pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

/// The longest that a second connection, trying every millisecond, was kept from writing.
fn longest_write_lock(database: &Database, ended: &AtomicBool) -> Duration {
    let connection = rusqlite::Connection::open(&database.path).unwrap();
    connection.busy_timeout(Duration::ZERO).unwrap();
    let (mut longest, mut refused_since) = (Duration::ZERO, None);
    while !ended.load(Ordering::Relaxed) {
        match connection.execute_batch("BEGIN IMMEDIATE; ROLLBACK") {
            Ok(()) => refused_since = None,
            Err(_) => {
                longest = longest.max(refused_since.get_or_insert_with(Instant::now).elapsed())
            }
        }
        thread::sleep(Duration::from_millis(1));
    }
    longest
}
