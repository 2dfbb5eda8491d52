//! Writes crontab lines, and swaps them into a crontab whose other bytes stay as they are.
use std::path::Path;

use memchr::memmem;
use serde::Serialize;

use crate::support::{
    error::{Problem, Result},
    text,
};

use super::cron_env::Invocation;

/// Debian's cron refuses a command of about 1,000 bytes, and others cut it short.
const MOST_COMMAND_BYTES: usize = 990;

#[derive(Debug, Serialize)]
pub struct Line {
    task: &'static str,
    when: String,
    #[serde(rename = "line")]
    pub text: String,
}

impl Line {
    pub fn new(call: &Invocation) -> Result<Line> {
        let mut words = Vec::new();
        for (name, value) in &call.variables {
            words.push(format!("{name}={}", word(value)?));
        }
        words.push(path_word(&call.program)?);
        for argument in &call.arguments {
            words.push(word(argument)?);
        }
        let command = words.join(" ") + &marks(&call.root)?[0];
        if command.len() > MOST_COMMAND_BYTES {
            let message =
                format!("the line would be over the {MOST_COMMAND_BYTES} bytes that cron takes");
            return Err(Problem::new(&call.root, message)
                .hint("move the state folder or the program to a shorter path"));
        }
        let when = format!("*/{} * * * *", call.minutes);
        Ok(Line {
            task: "run",
            text: format!("{when} {command}"),
            when,
        })
    }
}

/// What only `ocm`'s lines for this state folder hold, whatever the program is called.
/// The second is in the lines, one a task, that 0.1.0 wrote.
fn marks(root: &Path) -> Result<[String; 2]> {
    let root = path_word(root)?;
    Ok(["--run", "--scheduled "].map(|flag| format!(" --state-dir {root} {flag}")))
}

/// One that is commented out is not.
fn is_ours(line: &[u8], marks: &[String]) -> bool {
    !line.trim_ascii().starts_with(b"#")
        && marks
            .iter()
            .any(|mark| memmem::find(line, mark.as_bytes()).is_some())
}

pub fn installed(crontab: &[u8], root: &Path) -> Result<Vec<String>> {
    let marks = marks(root)?;
    let ours = crontab
        .split(|&byte| byte == b'\n')
        .filter(|line| is_ours(line, &marks));
    Ok(ours
        .map(|line| String::from_utf8_lossy(line).into_owned())
        .collect())
}

fn path_word(path: &Path) -> Result<String> {
    word(path.to_str().ok_or_else(|| unfit(path))?)
}

fn unfit(path: impl AsRef<Path>) -> Problem {
    Problem::new(
        path,
        "a crontab line cannot hold a line break, a control character or invalid UTF-8",
    )
    .hint("rename it")
}

/// A shell word that also gets through cron, which takes `%` for a line break
/// and, in some versions, two backslashes for one.
fn word(text: &str) -> Result<String> {
    if text.contains(char::is_control) {
        return Err(unfit(text));
    }
    let quoted = text.split('%').map(|piece| {
        let parts: Vec<_> = piece.split('\\').map(text::shell_word).collect();
        parts.join(r"'\'")
    });
    Ok(Vec::from_iter(quoted).join(r"\%"))
}

/// Puts `line` in the place of the folder's earlier lines, and counts those.
pub fn swap(crontab: &mut Vec<u8>, root: &Path, line: Option<&Line>) -> Result<usize> {
    let marks = marks(root)?;
    let mut new = line.map_or(Vec::new(), |line| format!("{}\n", line.text).into_bytes());
    let mut removed = 0;
    for line in std::mem::take(crontab).split_inclusive(|&byte| byte == b'\n') {
        if is_ours(line, &marks) {
            crontab.append(&mut new);
            removed += 1;
        } else {
            crontab.extend(line);
        }
    }
    if !new.is_empty() && crontab.last().is_some_and(|&byte| byte != b'\n') {
        crontab.push(b'\n');
    }
    crontab.append(&mut new);
    Ok(removed)
}
