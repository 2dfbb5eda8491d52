//! Where the local gateway's liveness probe is, by OpenClaw's rules.
//!
//! A wrong guess would restart a sound gateway, so an address that cannot be known is an error.
use std::num::NonZeroU16;

use serde_json::Value;

use crate::{
    openclaw::{secrets::Secrets, state::State},
    support::{
        error::{Problem, Result},
        http::Url,
    },
};

const USUAL_PORT: &str = "18789";

pub fn address(state: &State, secrets: &Secrets, port_variable: Option<&str>) -> Result<Url> {
    find(state, secrets, port_variable).map_err(|cause| {
        Problem::new(
            &state.config_path,
            format!("cannot tell where the gateway listens: {cause}"),
        )
        .hint("give its /healthz address with --url, or as health.url in ocm/config.json5")
    })
}

fn find(
    state: &State,
    secrets: &Secrets,
    port_variable: Option<&str>,
) -> Result<Url, &'static str> {
    let gateway = &state.openclaw["gateway"];
    if gateway["mode"] == "remote" {
        return Err("gateway.mode is remote");
    }
    let host = match gateway["bind"].as_str() {
        Some("tailnet") => return Err("gateway.bind is tailnet"),
        Some("custom") => secrets
            .resolve(&gateway["customBindHost"])
            .unwrap_or_default(),
        _ => "127.0.0.1",
    };
    let port = match (
        port_variable.or(secrets.stored("OPENCLAW_GATEWAY_PORT")),
        &gateway["port"],
    ) {
        // The variable may be `HOST:PORT`.
        (Some(text), _) => text.rsplit(':').next().unwrap_or(text).to_owned(),
        (None, Value::Number(port)) => port.to_string(),
        // OpenClaw's versions differ in the port that they give a profile.
        (None, Value::Null) if state.profile().is_some() => {
            return Err("this profile sets no gateway.port");
        }
        (None, Value::Null)
            if gateway
                .get("$include")
                .or(state.openclaw.get("$include"))
                .is_some() =>
        {
            return Err("`gateway` is in another file");
        }
        (None, Value::Null) => USUAL_PORT.to_owned(),
        (None, other) => secrets.resolve(other).unwrap_or_default().to_owned(),
    };
    let port: NonZeroU16 = port
        .parse()
        .map_err(|_| "gateway.port or OPENCLAW_GATEWAY_PORT is no port number")?;
    let scheme = if gateway["tls"]["enabled"] == true {
        "https"
    } else {
        "http"
    };
    format!("{scheme}://{host}:{port}/healthz")
        .parse()
        .map_err(|_| "gateway.customBindHost is no address")
}
