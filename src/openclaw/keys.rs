//! What a session key says of its session.

/// The job's id in `agent:AGENT:cron:JOB[:run:RUN]`, or in the older `cron:JOB`.
pub fn cron_job(key: &str) -> Option<&str> {
    without_agent(key).strip_prefix("cron:")?.split(':').next()
}

pub fn is_cron(key: &str) -> bool {
    cron_job(key).is_some()
}

pub fn is_cron_run(key: &str) -> bool {
    is_cron(key) && key.contains(":run:")
}

/// `telegram:direct:1000` for `agent:main:telegram:direct:1000`.
pub fn without_agent(key: &str) -> &str {
    key.strip_prefix("agent:")
        .and_then(|rest| rest.split_once(':'))
        .map_or(key, |(_, rest)| rest)
}

/// The `CHANNEL` of `agent:AGENT:CHANNEL[:ACCOUNT]:direct|group|channel:PEER`.
pub fn channel(key: &str) -> Option<&str> {
    let (channel, rest) = without_agent(key).split_once(':')?;
    rest.split(':')
        .take(2)
        .any(|part| matches!(part, "direct" | "dm" | "group" | "channel"))
        .then_some(channel)
}

/// The session of a heartbeat with `isolatedSession`.
pub fn is_heartbeat(key: &str) -> bool {
    without_agent(key).ends_with(":heartbeat")
}

/// A single run of a job or of a sub-agent. Nobody writes to it again, so its route is of no use afterwards.
pub fn is_one_off(key: &str) -> bool {
    is_cron_run(key) || without_agent(key).starts_with("subagent:")
}
