//! A scratch home folder, and the binary run inside it with a cleared environment.
use std::{
    fmt, fs,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

use super::State;

pub const BINARY: &str = env!("CARGO_BIN_EXE_ocm");

pub struct Home {
    pub path: PathBuf,
    /// `~/.openclaw`, where `ocm` looks by default.
    pub state: State,
    folder: TempDir,
}

impl Home {
    /// With an empty state folder.
    pub fn new() -> Self {
        let home = Self::bare();
        fs::create_dir(&home.state.root).unwrap();
        home
    }

    /// With no state folder yet.
    pub fn bare() -> Self {
        let folder = tempfile::Builder::new()
            .prefix("ocm-test-")
            .tempdir()
            .unwrap();
        let path = folder.path().canonicalize().unwrap();
        fs::create_dir(path.join("tmp")).unwrap();
        Self {
            state: State::at(path.join(".openclaw")),
            path,
            folder,
        }
    }

    /// Any program, confined as `ocm` is.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .env("HOME", &self.path)
            .env("TMPDIR", self.path.join("tmp"))
            .env("TZ", "UTC");
        command.env("PATH", "/usr/bin:/bin").current_dir(&self.path);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// For a test that sets variables or spawns; finish it with [`Run::of`].
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.args(args);
        command
    }

    /// Puts a shell script in `~/bin`, and returns a PATH that finds it first.
    pub fn script(&self, name: &str, body: &str) -> String {
        let bin = self.path.join("bin");
        fs::create_dir_all(&bin).unwrap();
        // Written by a child: a file that this process holds open while another test forks cannot be run.
        let mut write = self.program("/bin/sh");
        write
            .args([
                "-c",
                r#"printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod 755 "$0""#,
            ])
            .arg(bin.join(name))
            .arg(body);
        Run::of(&mut write).exits(0);
        format!("{}:/usr/bin:/bin", bin.display())
    }

    pub fn run(&self, args: &[&str]) -> Run {
        Run::of(&mut self.command(args))
    }

    /// The report of a `--json` run that must exit 0.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.json_exiting(0, args)
    }

    #[track_caller]
    pub fn json_exiting(&self, code: i32, args: &[&str]) -> Value {
        Run::of(self.command(args).arg("--json")).exits(code).json()
    }
}

pub struct Run {
    /// As a shell gives it: 128 plus the signal for a killed process.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self}");
        self
    }

    /// Asserts that stdout or stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "expected {text:?} in {self}"
        );
        self
    }

    /// Stdout, which must be one JSON object with a list of `errors`.
    #[track_caller]
    pub fn json(&self) -> Value {
        let Ok(report) = serde_json::from_str::<Value>(&self.stdout) else {
            panic!("not one JSON object: {self}")
        };
        assert!(report["errors"].is_array(), "no list of errors: {self}");
        report
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let code = output
            .status
            .code()
            .unwrap_or_else(|| 128 + output.status.signal().unwrap());
        let run = Self {
            code,
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        };
        assert!(!run.stderr.contains("panicked at"), "{run}");
        run
    }
}

impl fmt::Display for Run {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "exit {}\n--- stdout\n{:.4000}\n--- stderr\n{:.4000}",
            self.code, self.stdout, self.stderr
        )
    }
}

/// The elements of a JSON list.
#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value
        .as_array()
        .unwrap_or_else(|| panic!("not a list: {value}"))
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("not a string: {value}"))
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value
        .as_u64()
        .unwrap_or_else(|| panic!("not a whole number: {value}"))
}

/// The row of a report's `sessions` that has this id.
#[track_caller]
pub fn row<'a>(report: &'a Value, id: &str) -> &'a Value {
    let found = list(&report["sessions"]).iter().find(|row| row["id"] == id);
    found.unwrap_or_else(|| panic!("no session {id} in {report:#}"))
}

/// The ids of a report's `sessions`, in its order.
#[track_caller]
pub fn ids(report: &Value) -> Vec<&str> {
    list(&report["sessions"])
        .iter()
        .map(|row| text(&row["id"]))
        .collect()
}

/// The ids of the sessions with this outcome, sorted.
#[track_caller]
pub fn ids_with<'a>(report: &'a Value, outcome: &str) -> Vec<&'a str> {
    let rows = list(&report["sessions"])
        .iter()
        .filter(|row| row["outcome"] == outcome);
    let mut ids: Vec<_> = rows.map(|row| text(&row["id"])).collect();
    ids.sort_unstable();
    ids
}

/// A path as an argument.
pub fn arg(path: &Path) -> &str {
    path.to_str().unwrap()
}
