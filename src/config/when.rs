//! The time fields of a crontab line.
use std::{fmt, str::FromStr};

use croner::parser::{CronParser, Seconds, Year};
use serde::{Deserialize, Serialize};

use crate::support::time::Time;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct When(String);

impl When {
    pub fn next_after(&self, time: Time) -> Option<Time> {
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .build();
        // Cron knows no fractions of a second.
        Time(time.0 - time.0.rem_euclid(1000)).next_local(&parser.parse(&self.0).ok()?)
    }

    /// The parser also knows `L`, `W`, `#`, `+` and `?`, which cron does not.
    fn suits_cron(&self) -> bool {
        self.0.starts_with('@') || self.0.split([' ', ',', '-', '/']).all(is_plain)
    }
}

fn is_plain(term: &str) -> bool {
    term == "*"
        || term.chars().all(|c| c.is_ascii_digit())
        || term.len() == 3 && term.chars().all(|c| c.is_ascii_alphabetic())
}

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let when = Self(
            text.split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
                .to_lowercase(),
        );
        if when.suits_cron() && when.next_after(Time::default()).is_some() {
            Ok(when)
        } else {
            Err(format!(
                "{text:?} is no crontab time: expected five fields such as \"0 2 * * 0\""
            ))
        }
    }
}

impl TryFrom<String> for When {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
