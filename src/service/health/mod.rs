//! Finds the service to watch, and reads how it is.

mod gateway;
pub mod outage;
pub mod restart;
mod space;
pub mod watch;

use std::time::Duration;

use serde::Serialize;
pub use space::{Space, SpaceId};
use ureq::{Proxy, tls::TlsConfig};

use super::proxy;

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
    Address(Url, Option<Proxy>),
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
    fn new(condition: Condition, status: &str, detail: impl Into<String>) -> Self {
        Self {
            condition,
            status: status.into(),
            detail: detail.into(),
        }
    }

    pub fn unknown(problem: &Problem) -> Self {
        Self::new(Condition::Unknown, "UNKNOWN", &problem.message)
    }
}

impl Service {
    /// By the flags, else the config. `port_variable` is `OPENCLAW_GATEWAY_PORT`, where it speaks of this state folder.
    pub fn select(
        url: Option<&Url>,
        id: Option<&SpaceId>,
        state: &State,
        env: &Env,
        port_variable: Option<&str>,
    ) -> Result<Self> {
        let secrets = Secrets::new(state, env);
        let faulty = |cause| {
            Problem::new(state.root.join(config::FILE), cause).hint("correct `health` there")
        };
        let settings = &state.settings.health;
        let id = match (url, id, &settings.url, &settings.space) {
            (Some(url), ..) => return Self::at(url.clone(), &secrets),
            (_, Some(id), ..) => id.clone(),
            (.., Some(_), Some(_)) => {
                return Err(faulty(
                    "health.url and health.space exclude each other".to_owned(),
                ));
            }
            (.., Some(url), _) => {
                let url = url
                    .parse()
                    .map_err(|cause| faulty(format!("health.url: {cause}")))?;
                return Self::at(url, &secrets);
            }
            (.., Some(id)) => id
                .parse()
                .map_err(|cause| faulty(format!("health.space: {cause}")))?,
            _ => return gateway::address(state, &secrets, port_variable).map(Self::Gateway),
        };
        Space::new(id, &secrets).map(Self::Space)
    }

    fn at(url: Url, secrets: &Secrets) -> Result<Self> {
        let proxy = proxy::for_address(&url, secrets)?;
        Ok(Self::Address(url, proxy))
    }

    /// Safe to show and to log.
    pub fn name(&self) -> String {
        match self {
            Self::Gateway(url) => format!("gateway {url}"),
            Self::Address(url, _) => url.to_string(),
            Self::Space(space) => format!("space {}", space.id),
        }
    }

    /// Fails only where nothing can be said of the service.
    pub fn probe(&self, timeout: Duration) -> Result<Reading> {
        let (url, client) = match self {
            Self::Space(space) => return space.probe(timeout),
            Self::Address(url, proxy) => (url, http::client(timeout, proxy.clone())),
            // The gateway signs its own certificate, and this request carries no secret.
            Self::Gateway(url) => {
                let tls = TlsConfig::builder().disable_verification(true).build();
                (
                    url,
                    http::client(timeout, None).max_redirects(0).tls_config(tls),
                )
            }
        };
        let outcome = client.build().new_agent().get(url.uri()).call();
        let is_tls_fault = outcome.as_ref().is_err_and(http::is_tls_fault);
        Ok(match http::reply(outcome) {
            Ok(reply) if reply.status.is_success() => {
                Reading::new(Condition::Up, "RUNNING", format!("HTTP {}", reply.status))
            }
            Ok(reply) => Reading::new(
                Condition::Down,
                "UNHEALTHY",
                format!("HTTP {}", reply.status),
            ),
            // Something answers, so a restart would only interrupt it.
            Err(cause) if is_tls_fault => Reading::new(Condition::Broken, "TLS_ERROR", cause),
            Err(cause) => Reading::new(Condition::Down, "UNREACHABLE", cause),
        })
    }
}
