//! Plans the move of a job to `isolated`, and back, as calls of OpenClaw's own command line.

use crate::{
    history::{Move, Placement},
    openclaw::jobs::{Job, JobStore, Target},
    support::json::typed::text,
};

impl Placement {
    pub fn of(job: &Job) -> Option<Self> {
        Some(Self {
            target: job.target.spelling()?,
            session_key: text(&job.definition["sessionKey"]).map(str::to_owned),
        })
    }
}

impl Move {
    /// `None` where that would need another payload, or could change where the report goes.
    pub fn of(job: &Job) -> Option<Self> {
        let before = Placement::of(job)?;
        let delivery = &job.definition["delivery"];
        let is_announced = !matches!(text(&delivery["mode"]), Some("none" | "webhook"));
        let has_address = text(&delivery["to"]).is_some()
            && text(&delivery["channel"]).is_some_and(|name| name != "last");
        let session_key = match &job.target {
            // These versions take the report's route, thread and account from the target's session, and else from
            // `sessionKey`. The older ones only ever look at `sessionKey`.
            Target::Session(name) if is_announced && job.layout != JobStore::Files => {
                Some(name.clone())
            }
            Target::Session(_) | Target::Current => before.session_key.clone(),
            Target::Isolated if job.layout == JobStore::Files && (!is_announced || has_address) => {
                None
            }
            _ => return None,
        };
        let after = Placement {
            target: "isolated".to_owned(),
            session_key,
        };
        (after != before).then(|| Self {
            agent: job.agent.clone(),
            id: job.id.clone(),
            name: job.name.clone(),
            before,
            after,
        })
    }

    pub fn reversed(&self) -> Self {
        Self {
            before: self.after.clone(),
            after: self.before.clone(),
            ..self.clone()
        }
    }

    /// The arguments of `openclaw`. `cron edit` patches only the fields that it is given.
    pub fn words(&self) -> Vec<&str> {
        let mut flags = vec!["--session", &self.after.target];
        if self.after.session_key != self.before.session_key {
            match &self.after.session_key {
                Some(key) => flags.extend(["--session-key", key]),
                None => flags.push("--clear-session-key"),
            }
        }
        edit_words(&self.id, &flags)
    }
}

pub fn edit_words<'a>(job: &'a str, flags: &[&'a str]) -> Vec<&'a str> {
    if job.starts_with('-') {
        [&["cron", "edit"], flags, &["--", job]].concat()
    } else {
        [&["cron", "edit", job], flags].concat()
    }
}
