//! A JSON POST that is repeated when the server says that it may be.
use std::{thread, time::Duration};

use serde::Serialize;
use ureq::http::StatusCode;

use crate::support::{
    http::{self, Reply, Url},
    json,
    time::{MINUTE, SECOND},
};

const RETRIES: usize = 2;
const LONGEST_PAUSE: Duration = MINUTE;

/// A request that got no answer is not repeated: it may have arrived.
pub fn json(url: &Url, body: &impl Serialize) -> Result<Reply, String> {
    // A redirect would turn the POST into a GET, and its 200 would pass for a delivery.
    let agent = http::client(http::TIMEOUT)
        .max_redirects(0)
        .build()
        .new_agent();
    let body = json::encode(body);
    let send = || {
        http::reply(
            agent
                .post(url.uri())
                .content_type("application/json")
                .send(&body),
        )
    };
    let mut reply = send()?;
    for _ in 0..RETRIES {
        let Some(pause) = pause_asked_by(&reply).filter(|pause| *pause <= LONGEST_PAUSE) else {
            break;
        };
        thread::sleep(pause);
        reply = send()?;
    }
    Ok(reply)
}

fn pause_asked_by(reply: &Reply) -> Option<Duration> {
    let seconds = reply.json["parameters"]["retry_after"]
        .as_u64()
        .or(reply.retry_after);
    let will_pass = matches!(
        reply.status,
        StatusCode::TOO_MANY_REQUESTS | StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE
    );
    will_pass.then(|| seconds.map_or(SECOND, Duration::from_secs))
}
