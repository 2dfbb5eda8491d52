//! Finds the service to watch, and reads how it is.
pub mod decide;
mod gateway;
mod outage;
pub mod restart;
mod space;
pub mod watch;

use std::time::Duration;

pub use outage::Outage;
use serde::Serialize;
pub use space::{Space, SpaceId};
use ureq::tls::TlsConfig;

use crate::{
    config,
    openclaw::{secrets::Secrets, state::State},
    support::{
        env::Env,
        error::{Problem, Result},
        http::{self, Url},
    },
};

pub enum Service {
    Gateway(Url),
    Address(Url),
    Space(Space),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    Up,
    /// Bad in a way that a restart may mend.
    Down,
    /// Bad in a way that no restart mends.
    Broken,
    Starting,
    /// Paused or asleep, as its owner wants it.
    Resting,
    /// The check itself failed.
    Unknown,
}

impl Condition {
    pub fn is_bad(self) -> bool {
        matches!(self, Self::Down | Self::Broken)
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Reading {
    pub condition: Condition,
    /// In the service's own terms, such as `RUNNING`.
    pub status: String,
    pub detail: String,
}

impl Reading {
    pub fn unknown(problem: &Problem) -> Self {
        Self {
            condition: Condition::Unknown,
            status: "UNKNOWN".to_owned(),
            detail: problem.message.clone(),
        }
    }
}

impl Service {
    /// By the flags, else the config. `port_variable` is `OPENCLAW_GATEWAY_PORT`, where it speaks of this state folder.
    pub fn select(
        (url, id): (Option<&Url>, Option<&SpaceId>),
        state: &State,
        env: &Env,
        port_variable: Option<&str>,
    ) -> Result<Self> {
        let space = |id| Space::new(id, &Secrets::new(state, env)).map(Self::Space);
        let faulty = |cause: String| {
            Problem::new(state.root.join(config::FILE), cause).hint("correct `health` there")
        };
        let settings = &state.settings.health;
        match (url, id, &settings.url, &settings.space) {
            (Some(url), ..) => Ok(Self::Address(url.clone())),
            (_, Some(id), ..) => space(id.clone()),
            (.., Some(_), Some(_)) => Err(faulty(
                "health.url and health.space exclude each other".to_owned(),
            )),
            (.., Some(url), _) => url
                .parse()
                .map(Self::Address)
                .map_err(|cause| faulty(format!("health.url: {cause}"))),
            (.., Some(id)) => space(
                id.parse()
                    .map_err(|cause| faulty(format!("health.space: {cause}")))?,
            ),
            _ => {
                gateway::address(state, &Secrets::new(state, env), port_variable).map(Self::Gateway)
            }
        }
    }

    /// Safe to show and to log.
    pub fn name(&self) -> String {
        match self {
            Self::Gateway(url) => format!("gateway {url}"),
            Self::Address(url) => url.to_string(),
            Self::Space(space) => format!("space {}", space.id),
        }
    }

    /// Tells apart two addresses on one host, without storing either.
    fn fingerprint(&self) -> u64 {
        let whole = match self {
            Self::Gateway(url) | Self::Address(url) => url.uri().to_string(),
            Self::Space(space) => space.id.to_string(),
        };
        xxhash_rust::xxh3::xxh3_64(whole.as_bytes())
    }

    /// Fails only where nothing can be said of the service.
    pub fn probe(&self, timeout: Duration) -> Result<Reading> {
        let (url, client) = match self {
            Self::Space(space) => return space.probe(timeout),
            Self::Address(url) => (url, http::client(timeout)),
            // The gateway signs its own certificate, and this request carries no secret.
            Self::Gateway(url) => {
                let tls = TlsConfig::builder().disable_verification(true).build();
                (
                    url,
                    http::client(timeout)
                        .proxy(None)
                        .max_redirects(0)
                        .tls_config(tls),
                )
            }
        };
        let outcome = client.build().new_agent().get(url.uri()).call();
        let is_tls_fault = outcome.as_ref().is_err_and(http::is_tls_fault);
        let (condition, status, detail) = match http::reply(outcome) {
            Ok(reply) if reply.status.is_success() => {
                (Condition::Up, "RUNNING", format!("HTTP {}", reply.status))
            }
            Ok(reply) => (
                Condition::Down,
                "UNHEALTHY",
                format!("HTTP {}", reply.status),
            ),
            // Something answers, so a restart would only interrupt it.
            Err(cause) if is_tls_fault => (Condition::Broken, "TLS_ERROR", cause),
            Err(cause) => (Condition::Down, "UNREACHABLE", cause),
        };
        Ok(Reading {
            condition,
            status: status.to_owned(),
            detail,
        })
    }
}
