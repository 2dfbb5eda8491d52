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

impl Line {
    pub fn new(
        program: &Path,
        root: &Path,
        task: Task,
        when: When,
        variables: &[(&str, String)],
        arguments: &[String],
    ) -> Result<Line> {
        let mut words = Vec::new();
        for (name, value) in variables {
            words.push(format!("{name}={}", word(value)?));
        }
        words.push(path_word(program)?);
        for argument in arguments {
            words.push(word(argument)?);
        }
        let command = format!("{} --quiet{}{task}", words.join(" "), mark(root)?);
        if command.len() > MOST_COMMAND_BYTES {
            let message = format!(
                "the {task} line would be over the {MOST_COMMAND_BYTES} bytes that cron takes"
            );
            return Err(Problem::new(root, message)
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
    let quoted = text.split('%').map(|piece| {
        let parts: Vec<_> = piece.split('\\').map(text::shell_word).collect();
        parts.join(r"'\'")
    });
    Ok(Vec::from_iter(quoted).join(r"\%"))
}

/// Puts `lines` in the place of the folder's earlier lines, and counts those. One that is commented out stays.
pub fn swap(crontab: &mut Vec<u8>, root: &Path, lines: &[Line]) -> Result<usize> {
    let mark = mark(root)?;
    let mut new: Vec<u8> = lines
        .iter()
        .flat_map(|line| format!("{}\n", line.text).into_bytes())
        .collect();
    let mut removed = 0;
    for line in std::mem::take(crontab).split_inclusive(|&byte| byte == b'\n') {
        if !line.trim_ascii().starts_with(b"#") && memmem::find(line, mark.as_bytes()).is_some() {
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
