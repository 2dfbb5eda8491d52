//! Hands jobs to the plugin through `ocm/jobs/`, and waits for the answers. `plugin/mailbox.js` is the other end.
use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{MetadataExt, fchown},
    path::{Path, PathBuf},
    sync::Arc,
    thread::sleep,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    openclaw::{gateway::Gateway, state::State},
    support::{
        bytes::Bytes,
        env::Env,
        error::{At, Problem, Result},
        mask,
        time::Time,
    },
};

/// A job that the plugin cannot begin within this time is not carried out.
const START_WITHIN: Duration = Duration::from_secs(15);
/// Where no gateway is known to run. The plugin looks for jobs at least once a second.
const GREET_WITHIN: Duration = Duration::from_secs(4);
/// For the largest session, and a gateway whose death cannot be seen.
const FINISH_WITHIN: Duration = Duration::from_secs(600);
const CHECK_GATEWAY_EVERY: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Versions {
    pub plugin: String,
    pub openclaw: String,
}

/// What the plugin writes when it starts, and removes when it stops.
#[derive(Deserialize)]
pub struct Presence {
    #[serde(flatten)]
    pub versions: Versions,
    instance: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Answer {
    pub stamp: String,
    /// The messages that the model would be sent.
    pub context: Value,
    /// The numbers of the records that this OpenClaw cannot store. It has then stored none.
    pub unknown: Vec<usize>,
    pub refused: Option<String>,
    error: Option<String>,
    now: i64,
    /// The whole file: this head, then any further lines.
    #[serde(skip)]
    text: Option<Bytes>,
}

impl Answer {
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        let text = self.text.as_deref().unwrap_or_default();
        let lines = text.split(|&byte| byte == b'\n');
        lines.skip(1).filter(|line| !line.is_empty())
    }
}

pub struct Link {
    state: Arc<State>,
    env: Env,
    presence: Presence,
    /// The gateway's locks are visible from here, so its death is too.
    sees_gateway: bool,
    /// How far the gateway's clock is ahead, in milliseconds. A virtual machine has its own.
    clock_lead: i64,
}

fn folder(state: &State) -> PathBuf {
    state.ocm_dir().join("jobs")
}

pub fn presence(state: &State) -> Option<Presence> {
    serde_json::from_slice(&fs::read(folder(state).join("gateway.json")).ok()?).ok()
}

pub fn silent(state: &State, env: &Env) -> Problem {
    let hint = if Gateway::of(state, env).holds_state {
        format!(
            "run `{}`, then `{}`",
            state.openclaw_command(&["plugins", "enable", super::ID]),
            state.openclaw_command(&["gateway", "restart"])
        )
    } else {
        let start = state.openclaw_command(&["gateway", "start"]);
        format!("start the gateway (`{start}`), with the plugin enabled")
    };
    Problem::new("", "ocm's plugin does not answer").hint(hint)
}

impl Link {
    pub fn to(presence: Presence, state: &Arc<State>, env: &Env) -> Result<Self> {
        let mut link = Self {
            state: state.clone(),
            env: env.clone(),
            presence,
            sees_gateway: Gateway::of(state, env).holds_state,
            clock_lead: 0,
        };
        let patience = if link.sees_gateway {
            START_WITHIN
        } else {
            GREET_WITHIN
        };
        let answer = link.ask_within(json!({ "op": "hello" }), b"", patience)?;
        link.clock_lead = answer.now - Time::now().0;
        Ok(link)
    }

    pub fn versions(&self) -> &Versions {
        &self.presence.versions
    }

    /// Fails as busy where the session has changed, and the job was therefore not carried out.
    pub fn ask(&self, job: Value, records: &[u8]) -> Result<Answer> {
        self.ask_within(job, records, START_WITHIN)
    }

    fn ask_within(&self, mut job: Value, records: &[u8], patience: Duration) -> Result<Answer> {
        job["instance"] = self.presence.instance.as_str().into();
        job["until"] = (Time::now().plus(patience).0 + self.clock_lead).into();
        let folder = folder(&self.state);
        let posted = self
            .post(&folder, &job, records)
            .at(&folder, "hand a job to the plugin")?;
        let answered = self.wait(&posted, patience);
        for ending in ["job", "taken", "done"] {
            let _ = fs::remove_file(posted.with_extension(ending));
        }
        let answer = answered?;
        if let Some(error) = &answer.error {
            let message = format!("the gateway answered: {}", mask::masked(error));
            let status = self.state.command(&["plugin", "status"]);
            return Err(Problem::new("", message).hint(format!("check the plugin with `{status}`")));
        }
        match answer.refused.as_deref() {
            Some("changed") => Err(Problem::changed_meanwhile()),
            Some("expired") => Err(Problem::busy("the gateway did not get to it in time")),
            Some("indexing") => Err(Problem::busy("the gateway has yet to index its transcript")),
            _ => Ok(answer),
        }
    }

    /// The file is private from the start, and gets the name of a job only when it is whole.
    fn post(&self, folder: &Path, job: &Value, records: &[u8]) -> io::Result<PathBuf> {
        let mut file = tempfile::Builder::new()
            .prefix(&format!("{}-", Time::now().0))
            .suffix(".draft")
            .tempfile_in(folder)?;
        let owner = self.state.owner;
        if file.as_file().metadata()?.uid() != owner.uid {
            fchown(file.as_file(), Some(owner.uid), Some(owner.gid))?;
        }
        file.write_all(format!("{job}\n").as_bytes())?;
        file.write_all(records)?;
        let path = file.path().with_extension("job");
        file.persist(&path)?;
        Ok(path)
    }

    fn wait(&self, job: &Path, patience: Duration) -> Result<Answer> {
        let done = job.with_extension("done");
        let started = Instant::now();
        let mut checked = started;
        loop {
            match read_answer(&done) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                answer => return answer.at(&done, "read the plugin's answer"),
            }
            sleep(
                (started.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(25)),
            );
            if checked.elapsed() < CHECK_GATEWAY_EVERY {
                continue;
            }
            checked = Instant::now();
            let is_gone = self.is_gone();
            // The plugin claims a job by renaming it, so one that can be removed has not begun and never will.
            if (is_gone || started.elapsed() > patience) && fs::remove_file(job).is_ok() {
                return Err(silent(&self.state, &self.env));
            }
            if (is_gone || started.elapsed() > FINISH_WITHIN) && !done.exists() {
                return Err(
                    Problem::new("", "the gateway stopped in the middle of a job")
                        .hint("nothing is lost; once it runs, run the command again"),
                );
            }
        }
    }

    fn is_gone(&self) -> bool {
        presence(&self.state).is_none_or(|now| now.instance != self.presence.instance)
            || (self.sees_gateway && !Gateway::of(&self.state, &self.env).holds_state)
    }
}

fn read_answer(path: &Path) -> io::Result<Answer> {
    let file = File::open(path)?;
    let text = Bytes::of(&file, file.metadata()?.len())?;
    let head = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let answer: Answer = serde_json::from_slice(head)?;
    Ok(Answer {
        text: Some(text),
        ..answer
    })
}
