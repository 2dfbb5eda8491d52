//! Times are milliseconds since the epoch, as in OpenClaw. Only this module knows chrono.
use std::time::Duration;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

/// Serializes as RFC 3339. The default, zero, stands for "unknown".
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    pub fn now() -> Self {
        Self(Utc::now().timestamp_millis())
    }

    /// A time without a zone is taken as UTC.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let zoned = DateTime::parse_from_rfc3339(text)
            .or_else(|_| text.parse())
            .or_else(|_| DateTime::parse_from_rfc2822(text));
        let utc = zoned
            .map(|time| time.naive_utc())
            .or_else(|_| text.replace(' ', "T").parse::<NaiveDateTime>())
            .or_else(|_| {
                text.parse::<NaiveDate>()
                    .map(|day| day.and_time(NaiveTime::MIN))
            });
        utc.ok().map(|time| Self(time.and_utc().timestamp_millis()))
    }

    /// The inverse of [`Self::format`].
    pub fn parse_as(text: &str, pattern: &str) -> Option<Self> {
        NaiveDateTime::parse_from_str(text, pattern)
            .ok()
            .map(|time| Self(time.and_utc().timestamp_millis()))
    }

    /// Epoch seconds or milliseconds; the two ranges only meet before 1973.
    pub fn from_number(number: f64) -> Self {
        Self(if number.abs() < 1e11 {
            number * 1000.0
        } else {
            number
        } as i64)
    }

    pub fn known(self) -> Option<Self> {
        (self.0 != 0).then_some(self)
    }

    /// Zero where `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0) as u64)
    }

    pub fn minus(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(millis(span)))
    }

    pub fn plus(self, span: Duration) -> Self {
        Self(self.0.saturating_add(millis(span)))
    }

    pub fn rfc3339(self) -> String {
        self.utc().to_rfc3339_opts(SecondsFormat::Millis, true)
    }

    /// In UTC, with a `strftime` pattern.
    pub fn format(self, pattern: &str) -> String {
        self.utc().format(pattern).to_string()
    }

    /// `2027-01-02 03:00 UTC`
    pub fn minute(self) -> String {
        self.format("%F %R UTC")
    }

    pub fn day(self) -> String {
        self.format("%F")
    }

    /// In UTC.
    pub fn start_of_day(self) -> Self {
        Self(self.0.saturating_sub(self.0.rem_euclid(millis(DAY))))
    }

    /// When `cron` next fires on this machine's clock.
    pub fn next_local(self, cron: &croner::Cron) -> Option<Self> {
        self.next_in(cron, &chrono::Local)
    }

    /// When `cron` next fires in a zone such as `Europe/Berlin`; `None` for an unknown zone.
    pub fn next_in_zone(self, cron: &croner::Cron, zone: &str) -> Option<Self> {
        let zone = chrono_tz::TZ_VARIANTS
            .iter()
            .find(|known| known.name().eq_ignore_ascii_case(zone))?;
        self.next_in(cron, zone)
    }

    fn next_in(self, cron: &croner::Cron, zone: &impl chrono::TimeZone) -> Option<Self> {
        let next = cron
            .find_next_occurrence(&self.utc().with_timezone(zone), false)
            .ok()?;
        Some(Self(next.timestamp_millis()))
    }

    fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(self.0).unwrap_or_default()
    }
}

fn millis(span: Duration) -> i64 {
    i64::try_from(span.as_millis()).unwrap_or(i64::MAX)
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.rfc3339())
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?)
            .ok_or_else(|| de::Error::custom("expected an RFC 3339 time"))
    }
}

/// An age such as `36h` or `2weeks`; a bare number is days.
pub fn parse_age(text: &str) -> Result<Duration, String> {
    match text.trim().parse::<f64>() {
        Ok(days) => Duration::try_from_secs_f64(days * DAY.as_secs_f64())
            .map_err(|_| "expected zero or more days".to_owned()),
        Err(_) => parse_span(text),
    }
}

/// An age after which something is deleted. Whoever writes `6m` there may well mean months.
pub fn parse_lifetime(text: &str) -> Result<Duration, String> {
    let mut units = text.split(|c: char| !c.is_alphabetic());
    if units.any(|unit| unit == "m") {
        return Err("`m` could mean minutes or months; write `min` or `months`".into());
    }
    parse_age(text)
}

/// A span such as `30s` or `15m`.
pub fn parse_span(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text).map_err(|error| error.to_string())
}

/// Of an even number, the longer of the middle two.
pub fn median(spans: &[Duration]) -> Option<Duration> {
    let mut sorted = spans.to_vec();
    sorted.sort_unstable();
    sorted.get(sorted.len() / 2).copied()
}
