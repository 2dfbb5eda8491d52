//! A Hugging Face Space, through the two calls that `huggingface_hub` makes for it.
use std::{str::FromStr, time::Duration};

use ureq::{AsSendBody, Proxy, http::Request};

use super::{Condition, Reading};
use crate::{
    openclaw::secrets::{Secrets, Token},
    service::proxy,
    support::{
        error::{Problem, Result},
        http::{self, Reply, Url},
    },
};

const ENDPOINT: &str = "https://huggingface.co";

/// `OWNER/NAME`
#[derive(Debug, Clone)]
pub struct SpaceId(String);

impl FromStr for SpaceId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('/') {
            Some((owner, name)) if is_name(owner) && is_name(name) => Ok(Self(text.to_owned())),
            _ => Err("expected OWNER/NAME".to_owned()),
        }
    }
}

fn is_name(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with('.')
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

pub struct Space {
    pub id: String,
    hub: Url,
    proxy: Option<Proxy>,
    token: Option<Token>,
}

impl Space {
    pub fn new(id: SpaceId, secrets: &Secrets) -> Result<Self> {
        let hub = secrets.var("HF_ENDPOINT").unwrap_or(ENDPOINT).parse();
        let hub = hub.map_err(|cause| {
            Problem::new("", format!("HF_ENDPOINT: {cause}")).hint("correct or unset it")
        })?;
        Ok(Self {
            id: id.0,
            proxy: proxy::for_address(&hub, secrets)?,
            hub,
            token: secrets.hugging_face_token()?,
        })
    }

    pub fn probe(&self, timeout: Duration) -> Result<Reading> {
        let context = format!("cannot check space {}: ", self.id);
        let reply = self
            .call("GET", "runtime", (), timeout)
            .map_err(|problem| problem.context(&context))?;
        let stage = reply.json["stage"].as_str().unwrap_or_default();
        if !(1..40).contains(&stage.len())
            || !stage.chars().all(|c| c.is_ascii_uppercase() || c == '_')
        {
            return Err(
                Problem::new("", context + "the answer names no stage").hint("check HF_ENDPOINT")
            );
        }
        let (condition, detail) = match stage {
            "RUNNING" | "RUNNING_BUILDING" | "RUNNING_APP_STARTING" => {
                (Condition::Up, "it is serving")
            }
            "RUNTIME_ERROR" => (Condition::Down, "its app has crashed"),
            "BUILDING" => (Condition::Down, "it is being built"),
            "APP_STARTING" => (Condition::Starting, "its app is starting"),
            "PAUSED" | "STOPPED" | "SLEEPING" => (Condition::Resting, "it is left alone"),
            _ => (
                Condition::Broken,
                "a restart would not mend this; see the Space's logs",
            ),
        };
        Ok(Reading::new(condition, stage, detail))
    }

    pub fn restart(&self, timeout: Duration) -> Result<()> {
        self.call("POST", "restart", "", timeout)
            .map(drop)
            .map_err(|problem| problem.context(&format!("cannot restart space {}: ", self.id)))
    }

    fn call(
        &self,
        method: &str,
        action: &str,
        body: impl AsSendBody,
        timeout: Duration,
    ) -> Result<Reply> {
        let unreached = |cause| {
            Problem::new("", cause).hint(format!("check that this machine reaches {}", self.hub))
        };
        let url = self
            .hub
            .join(&format!("api/spaces/{}/{action}", self.id))
            .map_err(unreached)?;
        let mut request = Request::builder().method(method).uri(url.uri());
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {}", token.reveal()));
        }
        let agent = http::client(timeout, self.proxy.clone())
            .max_redirects(0)
            .build()
            .new_agent();
        let outcome = request
            .body(body)
            .map_err(ureq::Error::from)
            .and_then(|request| agent.run(request));
        let reply = http::reply(outcome).map_err(unreached)?;
        let hint = match reply.status.as_u16() {
            200..300 => return Ok(reply),
            300..400 => "the Space may have been renamed; give its new name",
            429 | 500.. => "try again later",
            _ => {
                "check the name, and that HF_TOKEN is a token of the Space's owner with write access"
            }
        };
        Err(Problem::new("", format!("{} answered {}", self.hub, reply.status)).hint(hint))
    }
}
