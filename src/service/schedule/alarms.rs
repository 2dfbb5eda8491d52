//! Tells each trouble once, and its end once. Nothing here reads or sends anything.
use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde::{Deserialize, Serialize};

use crate::support::{
    error::Problem,
    time::{DAY, Time},
};

/// More than this many lines that could not be delivered, and the oldest go.
const MOST_WAITING: usize = 50;

/// Something that is wrong until a later run of its task finds otherwise.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alarm {
    /// Alarms of one cause are one piece of news, such as every chat that a provider's outage stops.
    pub cause: String,
    pub subject: String,
    /// Names the cause when it has ended. What simply passes, such as a day over budget, has none.
    pub title: Option<String>,
    pub text: String,
    /// Where it was found.
    pub path: String,
    /// `ocm` itself could not do something.
    pub is_failure: bool,
}

impl Alarm {
    pub fn of_problem(problem: &Problem) -> Self {
        let place = match Path::new(&problem.path).file_name() {
            Some(file) => format!("{}: ", file.display()),
            None => String::new(),
        };
        Self {
            cause: without_figures(&problem.message),
            subject: problem.path.clone(),
            title: Some(format!("{place}{}", problem.message)),
            text: format!("Error: {place}{}", problem.reason()),
            path: problem.path.clone(),
            is_failure: true,
        }
    }
}

/// Sizes, counts and times change from run to run, while the trouble is the same.
pub fn without_figures(text: &str) -> String {
    text.replace(|c: char| c.is_ascii_digit() || ",.".contains(c), "")
}

/// What one task found.
#[derive(Debug, Default)]
pub struct TaskResult {
    pub alarms: Vec<Alarm>,
    /// What happened and is worth a message of its own, such as a restart.
    pub events: Vec<String>,
    /// What it changed, in a line.
    pub change: Option<String>,
    /// The id that undoes that.
    pub run: Option<String>,
    pub errors: Vec<Problem>,
}

/// What one person or channel knows.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listener {
    /// By cause.
    told: BTreeMap<String, Told>,
    waiting: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Told {
    at: Time,
    title: Option<String>,
    subjects: BTreeSet<String>,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct News {
    pub new: Vec<String>,
    pub ended: Vec<String>,
    pub events: Vec<String>,
}

impl News {
    pub fn lines(&self) -> Vec<String> {
        let ended = self.ended.iter().map(|title| format!("Over: {title}"));
        self.new
            .iter()
            .cloned()
            .chain(ended)
            .chain(self.events.iter().cloned())
            .collect()
    }
}

impl Listener {
    pub fn queue(&mut self, events: &[String]) {
        self.waiting.extend_from_slice(events);
        self.waiting
            .drain(..self.waiting.len().saturating_sub(MOST_WAITING));
    }

    /// What it has yet to hear, and what it knows once that is delivered.
    pub fn news(&self, open: &[Alarm], now: Time) -> (News, Self) {
        let mut causes: BTreeMap<&str, BTreeMap<&str, &Alarm>> = BTreeMap::new();
        for alarm in open {
            causes
                .entry(&alarm.cause)
                .or_default()
                .insert(&alarm.subject, alarm);
        }
        let mut news = News {
            events: self.waiting.clone(),
            ..News::default()
        };
        let mut after = Self::default();
        for (cause, told) in &self.told {
            if causes.contains_key(cause.as_str()) {
                after.told.insert(cause.clone(), told.clone());
            } else {
                news.ended.extend(told.title.clone());
            }
        }
        for (cause, alarms) in causes {
            let known = self.told.get(cause);
            // A known trouble that spreads is news once a day at most.
            if known.is_some_and(|told| now.since(told.at) < DAY) {
                continue;
            }
            let mut untold = alarms
                .values()
                .filter(|alarm| known.is_none_or(|told| !told.subjects.contains(&alarm.subject)))
                .peekable();
            if let Some(first) = untold.peek() {
                let subjects = alarms.keys().map(|subject| subject.to_string()).collect();
                after.told.insert(
                    cause.to_owned(),
                    Told {
                        at: now,
                        title: first.title.clone(),
                        subjects,
                    },
                );
                news.new.extend(untold.map(|alarm| alarm.text.clone()));
            }
        }
        (news, after)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::time::HOUR;

    /// What is said in each hour, where these causes and subjects are open.
    fn heard(hours: &[(u32, &[&str])]) -> Vec<String> {
        let mut listener = Listener::default();
        let mut heard = Vec::new();
        for (hour, open) in hours {
            let alarms: Vec<_> = open.iter().map(|text| alarm(text)).collect();
            let (news, after) = listener.news(&alarms, Time(1).plus(HOUR * *hour));
            heard.push(news.lines().join(", "));
            listener = after;
        }
        heard
    }

    fn alarm(text: &str) -> Alarm {
        let (cause, subject) = text.split_once(' ').unwrap();
        Alarm {
            cause: cause.into(),
            subject: subject.into(),
            title: Some(cause.into()),
            text: text.into(),
            ..Alarm::default()
        }
    }

    #[test]
    fn an_outage_that_spreads_and_recedes_is_told_once_and_so_is_its_end() {
        let hours: &[(u32, &[&str])] = &[
            (0, &["auth a"]),
            (1, &["auth a", "auth b"]),
            (2, &["auth b"]),
            (3, &[]),
            (4, &[]),
            (5, &["auth a"]),
        ];
        assert_eq!(heard(hours), ["auth a", "", "", "Over: auth", "", "auth a"]);
    }

    #[test]
    fn an_old_trouble_hides_neither_another_cause_nor_for_long_another_subject() {
        let all: &[&str] = &["auth a", "auth b", "quota c"];
        assert_eq!(
            heard(&[(0, &["auth a"]), (1, all), (25, all), (99, all)]),
            ["auth a", "quota c", "auth b", ""]
        );
    }

    #[test]
    fn a_failure_whose_figures_change_has_one_cause() {
        let [one, other] = ["it needs 1.2 MB", "it needs 17 MB"]
            .map(|text| Alarm::of_problem(&Problem::new("/a", text)));
        assert_eq!(one.cause, other.cause);
    }
}
