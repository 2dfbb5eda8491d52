//! What a session key says of its session.

/// The job's id in `agent:AGENT:cron:JOB[:run:RUN]`, or in the older `cron:JOB`.
pub fn cron_job(key: &str) -> Option<&str> {
    let rest = key
        .strip_prefix("agent:")
        .and_then(|rest| rest.split_once(':'))
        .map_or(key, |(_, rest)| rest);
    rest.strip_prefix("cron:")?.split(':').next()
}

pub fn is_cron(key: &str) -> bool {
    cron_job(key).is_some()
}

pub fn is_cron_run(key: &str) -> bool {
    is_cron(key) && key.contains(":run:")
}
