//! Times as OpenClaw writes them. Tests date everything back from now, so they pass on any day.
use std::{
    fs::File,
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use chrono::{DateTime, SecondsFormat};

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3_600);
pub const DAY: Duration = Duration::from_secs(86_400);

pub fn now() -> i64 {
    ago(Duration::ZERO)
}

/// In epoch milliseconds, as is every `i64` time here.
pub fn ago(age: Duration) -> i64 {
    (SystemTime::now() - age)
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_millis() as i64
}

pub fn iso(time: i64) -> String {
    DateTime::from_timestamp_millis(time)
        .unwrap()
        .to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// The form in file names, such as `.reset.2027-01-02T07-19-03.035Z`.
pub fn file_stamp(time: i64) -> String {
    iso(time).replace(':', "-")
}

pub fn parse(rfc3339: &str) -> Option<i64> {
    DateTime::parse_from_rfc3339(rfc3339)
        .ok()
        .map(|time| time.timestamp_millis())
}

pub fn set_modified(path: &Path, time: i64) {
    File::open(path)
        .unwrap()
        .set_modified(UNIX_EPOCH + Duration::from_millis(time as u64))
        .unwrap();
}
