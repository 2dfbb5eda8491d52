//! The words of a notification, and the body that a webhook gets.
use std::path::Path;

use serde::Serialize;

use crate::{
    openclaw::state::State,
    support::{error::Problem, text, time::Time},
};

/// With these, the longest message is a handful of Telegram's.
const MOST_NEWS: usize = 150;
const MOST_ERRORS: usize = 10;

#[derive(Serialize)]
pub struct Message<'a, R> {
    command: &'a str,
    time: Time,
    host: String,
    state_dirs: Vec<String>,
    pub summary: String,
    #[serde(flatten)]
    report: &'a R,
}

impl<'a, R> Message<'a, R> {
    pub fn new(
        command: &'a str,
        states: &[&State],
        report: &'a R,
        news: Vec<String>,
        errors: &[Problem],
    ) -> Self {
        let time = Time::now();
        let host = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned();
        let state_dirs: Vec<_> = states.iter().map(|state| text::path(&state.root)).collect();
        let errors = errors
            .iter()
            .map(|problem| match Path::new(&problem.path).file_name() {
                Some(file) => format!("Error: {}: {}", file.display(), problem.reason()),
                None => format!("Error: {}", problem.reason()),
            });
        let mut summary = format!(
            "ocm {command}, {}\n{}: {}",
            time.minute(),
            text::printable(&host),
            state_dirs.join(", ")
        );
        for line in [
            at_most(MOST_ERRORS, errors.collect()),
            at_most(MOST_NEWS, news),
        ]
        .concat()
        {
            summary = summary + "\n" + &text::printable(&line);
        }
        Self {
            command,
            time,
            host,
            state_dirs,
            summary,
            report,
        }
    }
}

fn at_most(most: usize, mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > most {
        let left_out = lines.split_off(most).len();
        lines.push(format!("… and {} more", text::count(left_out)));
    }
    lines
}
