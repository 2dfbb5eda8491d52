//! Writes crontab lines, and swaps them into a crontab whose other bytes stay as they are.
use std::path::Path;

use memchr::memmem;
use serde::Serialize;

use super::Task;
use crate::{
    config::When,
    support::{
        error::{Problem, Result},
        text,
    },
};

/// Debian's cron refuses a command of about 1,000 bytes, and others cut it short.
const MOST_COMMAND_BYTES: usize = 990;

#[derive(Debug, Serialize)]
pub struct Line {
    pub task: Task,
    pub when: When,
    #[serde(rename = "line")]
    pub text: String,
}

/// How the lines of one state folder call `ocm`.
pub struct Caller<'a> {
    pub program: &'a Path,
    pub root: &'a Path,
}

impl Caller<'_> {
    pub fn line(
        &self,
        task: Task,
        when: When,
        variables: &[(&str, String)],
        arguments: &[String],
    ) -> Result<Line> {
        let mut words = Vec::new();
        for (name, value) in variables {
            words.push(format!("{name}={}", word(value)?));
        }
        words.push(path_word(self.program)?);
        for argument in arguments {
            words.push(word(argument)?);
        }
        let command = format!("{} --quiet{}{task}", words.join(" "), mark(self.root)?);
        if command.len() > MOST_COMMAND_BYTES {
            let message = format!(
                "the {task} line would be over the {MOST_COMMAND_BYTES} bytes that cron takes"
            );
            return Err(Problem::new(self.root, message)
                .hint("move the state folder or the program to a shorter path"));
        }
        Ok(Line {
            text: format!("{when} {command}"),
            task,
            when,
        })
    }
}

/// What only `ocm`'s lines for this state folder hold, whatever the program is called.
fn mark(root: &Path) -> Result<String> {
    Ok(format!(" --state-dir {} --scheduled ", path_word(root)?))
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
    let quote = |piece: &str| {
        piece
            .split('\\')
            .map(text::shell_word)
            .collect::<Vec<_>>()
            .join(r"'\'")
    };
    Ok(text.split('%').map(quote).collect::<Vec<_>>().join(r"\%"))
}

pub struct CrontabSwap {
    pub crontab: Vec<u8>,
    pub removed: usize,
}

/// `lines` take the place of the folder's earlier lines. One that the user has commented out is theirs.
pub fn swap(crontab: &[u8], root: &Path, lines: &[Line]) -> Result<CrontabSwap> {
    let mark = mark(root)?;
    let is_ours = |line: &[u8]| {
        !line.trim_ascii().starts_with(b"#") && memmem::find(line, mark.as_bytes()).is_some()
    };
    let mut new: Vec<u8> = lines
        .iter()
        .flat_map(|line| [line.text.as_bytes(), b"\n"].concat())
        .collect();
    let mut swap = CrontabSwap {
        crontab: Vec::new(),
        removed: 0,
    };
    for line in crontab.split_inclusive(|&byte| byte == b'\n') {
        if is_ours(line) {
            swap.crontab.append(&mut new);
            swap.removed += 1;
        } else {
            swap.crontab.extend(line);
        }
    }
    if !new.is_empty() && swap.crontab.last().is_some_and(|&byte| byte != b'\n') {
        swap.crontab.push(b'\n');
    }
    swap.crontab.append(&mut new);
    Ok(swap)
}
