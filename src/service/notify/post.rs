//! A JSON POST that is repeated when the server says that it may be.
use std::{thread, time::Duration};

use serde::Serialize;
use ureq::Proxy;

use crate::support::{
    http::{self, Reply, Url},
    json,
    time::{MINUTE, SECOND},
};

const RETRIES: usize = 2;
const LONGEST_PAUSE: Duration = MINUTE;

/// A request that got no answer is not repeated: it may have arrived.
pub fn json(url: &Url, proxy: Option<&Proxy>, body: &impl Serialize) -> Result<Reply, String> {
    // A redirect would turn the POST into a GET, and its 200 would pass for a delivery.
    let agent = http::client(http::TIMEOUT, proxy.cloned())
        .max_redirects(0)
        .build()
        .new_agent();
    let body = json::encode(body);
    let mut retries = 0;
    loop {
        let reply = http::reply(
            agent
                .post(url.uri())
                .content_type("application/json")
                .send(&body),
        )?;
        match pause_asked_by(&reply) {
            Some(pause) if retries < RETRIES && pause <= LONGEST_PAUSE => thread::sleep(pause),
            _ => return Ok(reply),
        }
        retries += 1;
    }
}

fn pause_asked_by(reply: &Reply) -> Option<Duration> {
    // Telegram's place for it, and Discord's.
    let in_body = [
        &reply.json["parameters"]["retry_after"],
        &reply.json["retry_after"],
    ];
    let seconds = in_body.into_iter().find_map(|value| value.as_f64());
    let seconds = seconds
        .map(|seconds| seconds.ceil() as u64)
        .or(reply.retry_after);
    match reply.status.as_u16() {
        429 | 502 | 503 => Some(seconds.map_or(SECOND, Duration::from_secs)),
        _ => None,
    }
}
