//! HTTP with a time limit. An address may hold a secret, so none is ever shown past its host.
use std::{fmt, io, net::IpAddr, str::FromStr, time::Duration};

use serde_json::Value;
use ureq::{
    Body, Proxy,
    config::ConfigBuilder,
    http::{Response, StatusCode, Uri},
    typestate::AgentScope,
};

pub const TIMEOUT: Duration = Duration::from_secs(10);
const MOST_REPLY_BYTES: u64 = 1_000_000;

#[derive(Clone, PartialEq, Eq)]
pub struct Url(Uri);

impl Url {
    pub fn uri(&self) -> &Uri {
        &self.0
    }

    /// Adds to the path, and keeps the query.
    pub fn join(&self, path: &str) -> Result<Self, String> {
        let whole = self.0.to_string();
        let (base, query) = whole.split_at(whole.find('?').unwrap_or(whole.len()));
        format!("{}/{path}{query}", base.trim_end_matches('/')).parse()
    }

    /// In lower case, and an IPv6 address without its brackets.
    pub fn host(&self) -> String {
        let host = self.0.host().unwrap_or_default();
        host.trim_matches(['[', ']', '.']).to_lowercase()
    }

    pub fn is_loopback(&self) -> bool {
        let host = self.host();
        match host.parse::<IpAddr>() {
            Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
            Err(_) => host == "localhost" || host.ends_with(".localhost"),
        }
    }
}

impl FromStr for Url {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse::<Uri>() {
            Ok(uri)
                if matches!(uri.scheme_str(), Some("http" | "https"))
                    && uri.host().is_some_and(|host| !host.is_empty()) =>
            {
                Ok(Self(uri))
            }
            _ => Err("expected an http:// or https:// address".to_owned()),
        }
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.host().unwrap_or_default())?;
        self.0.port().map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub fn client(timeout: Duration, proxy: Option<Proxy>) -> ConfigBuilder<AgentScope> {
    ureq::Agent::config_builder()
        .proxy(proxy)
        .timeout_global(Some(timeout))
        .http_status_as_error(false)
        .user_agent(concat!("ocm/", env!("CARGO_PKG_VERSION")))
}

pub struct Reply {
    pub status: StatusCode,
    pub retry_after: Option<u64>,
    /// `Null` where the body is no JSON.
    pub json: Value,
}

/// A certificate that is not trusted, or a server that speaks no TLS.
pub fn is_tls_fault(error: &ureq::Error) -> bool {
    match error {
        ureq::Error::Io(error) => error.kind() == io::ErrorKind::InvalidData,
        other => matches!(other, ureq::Error::Rustls(_)),
    }
}

/// Reads a request's outcome. The error says why no answer came.
pub fn reply(outcome: Result<Response<Body>, ureq::Error>) -> Result<Reply, String> {
    let mut response = outcome.map_err(|error| match error {
        ureq::Error::Timeout(_) => "no answer in time".to_owned(),
        ureq::Error::Io(error) => error.to_string(),
        // These quote the address.
        ureq::Error::BadUri(_) | ureq::Error::Http(_) | ureq::Error::Protocol(_) => {
            "no valid HTTP exchange".to_owned()
        }
        other => other.to_string(),
    })?;
    let body = response
        .body_mut()
        .with_config()
        .limit(MOST_REPLY_BYTES)
        .read_to_vec()
        .unwrap_or_default();
    Ok(Reply {
        status: response.status(),
        retry_after: response
            .headers()
            .get("retry-after")
            .and_then(|value| value.to_str().ok()?.parse().ok()),
        json: serde_json::from_slice(&body).unwrap_or_default(),
    })
}
