//! Trims a scratch session and undoes that, before any real one is written on an OpenClaw that is new to the plugin.
use serde_json::{Value, json};
use std::{error::Error, fmt};

use super::{chain::Chain, remote::Remote};
use crate::{
    apply::disk,
    openclaw::{
        plugin::{Plugin, SelfTestResult, Way},
        store::{Entry, sqlite},
    },
    support::{
        error::{Problem, ProblemKind, Result},
        time::Time,
    },
    transcript::Transcript,
};

/// A drop can meet an index that is being rebuilt.
const TRIES: usize = 50;

/// The verdict for the gateway that runs now. The test is run if there is none yet.
pub fn once(plugin: &Plugin, agent: &str) -> Result<SelfTestResult> {
    match plugin.verdict()? {
        Some(verdict) => Ok(verdict),
        None => run(plugin, agent),
    }
}

/// An error is no verdict: the test could not be finished, and is run again.
pub fn run(plugin: &Plugin, agent: &str) -> Result<SelfTestResult> {
    let link = plugin.link()?;
    let mut verdict = SelfTestResult {
        version: SelfTestResult::FORMAT,
        versions: link.versions().clone(),
        ways: Vec::new(),
        frees_room: false,
        cause: None,
    };
    let id = format!("ocm-self-test-{}", Time::now().0);
    let key = format!("agent:{agent}:{id}");
    let remote = Remote {
        link: &link,
        agent,
        key: &key,
        id: &id,
    };
    let tried = try_each_way(plugin, remote, &mut verdict);
    let _ = remote.ask(json!({ "op": "delete" }), b"");
    tried?;
    // A gateway that has gone away has not failed.
    link.ask(json!({ "op": "hello" }), b"")?;
    disk::replace_own_json(
        &SelfTestResult::path(&plugin.state),
        &verdict,
        plugin.state.owner,
    )?;
    Ok(verdict)
}

fn try_each_way(plugin: &Plugin, remote: Remote, verdict: &mut SelfTestResult) -> Result<()> {
    for way in [Way::Rewrite, Way::Persist, Way::SyncRewrite] {
        let mut trial = Trial {
            plugin,
            remote,
            way,
            undropped: None,
        };
        let result = trial.trim_and_undo();
        // OpenClaw keeps the transcript of a deleted entry, so it is emptied, as for an archive.
        let emptied = trial.write(&[], &[]);
        match result.and(emptied) {
            Ok(()) => {
                verdict.ways.push(way);
                verdict.frees_room = trial.undropped.is_none();
                verdict.cause = trial.undropped.map(|problem| problem.message);
                // It serves for writes of any length.
                if way == Way::Rewrite {
                    break;
                }
            }
            Err(problem) if problem.kind != ProblemKind::Failed => return Err(problem),
            Err(_) if !verdict.ways.is_empty() => {}
            // The fault of a way that is there says more than the lack of another.
            Err(problem) if verdict.cause.is_some() && problem.is_caused_by::<Unsupported>() => {}
            Err(problem) => verdict.cause = Some(problem.message),
        }
    }
    Ok(())
}

#[derive(Debug)]
struct Unsupported;

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it has no call that appends a record")
    }
}

impl Error for Unsupported {}

pub fn unsupported() -> Problem {
    Problem::new("", Unsupported.to_string())
        .hint("update ocm")
        .with_source(Unsupported)
}

struct Trial<'a> {
    plugin: &'a Plugin,
    remote: Remote<'a>,
    way: Way,
    /// Why old rows could not be dropped. Appending alone still shortens the context, and undoes that.
    undropped: Option<Problem>,
}

impl Trial<'_> {
    fn trim_and_undo(&mut self) -> Result<()> {
        let entry =
            json!({ "sessionId": self.remote.id, "updatedAt": Time::now().0, "totalTokens": 9 });
        if self.remote.look().is_err() {
            self.remote.change_entry(None, &entry.to_string())?;
        }
        let whole = [ask("old"), reply("older"), ask("new"), reply("newer")];
        let summary = json!({ "type": "compaction", "id": "digest", "summary": "digest", "firstKeptEntryId": "new", "tokensBefore": 9 });
        let trimmed = [ask("new"), reply("newer"), summary];
        self.write(&whole, &["old", "older", "new", "newer"])?;
        self.write(&trimmed, &["digest", "new", "newer"])
            .map_err(|problem| problem.context("in the trim, "))?;
        self.write(&whole, &["old", "older", "new", "newer"])
            .map_err(|problem| problem.context("in the undo, "))
    }

    /// `context` is what each message that OpenClaw would then send must say.
    fn write(&mut self, records: &[Value], context: &[&str]) -> Result<()> {
        let remote = self.remote;
        let text = chained(records);
        let transcript = Transcript::read(text.as_bytes())?;
        let mut chain = Chain::of(&transcript);
        if !remote.append(self.way, &patiently(|| remote.look())?, &mut chain)? {
            return Err(unsupported());
        }
        let store = sqlite::list(remote.agent, self.plugin)?;
        let Some(database) = store.as_ref().and_then(|store| store.database()) else {
            return Err(Problem::new("", "its sessions are not in a database"));
        };
        remote.verify(database, &chain)?;
        self.expect_context(context)?;

        let counted = json!({ "sessionId": remote.id, "totalTokens": 9 });
        let cleared = json!({ "sessionId": remote.id });
        remote.change_entry(Some(&counted.to_string()), &cleared.to_string())?;
        database.status(remote.id)?;
        let entry = database.entry(remote.key)?.unwrap_or_default();
        if Entry::parse(remote.key, &entry).total_tokens.is_some() {
            return Err(Problem::new("", "the token count could not be cleared"));
        }

        if self.undropped.is_none() {
            self.undropped = patiently(|| remote.drop_old_rows(database)).err();
        }
        let stored = database.read(remote.id, false)?.transcript;
        let stored = Transcript::read(&stored)?;
        let messages = |transcript: &Transcript| -> Vec<_> {
            let records = transcript.records.iter().enumerate();
            let messages = records.filter(|(_, record)| record.is_message());
            messages
                .map(|(at, record)| (record.at, transcript.said(at)))
                .collect()
        };
        if !chain.is_start_of(&stored) || messages(&stored) != messages(&transcript) {
            return Err(Problem::new(
                "",
                "the session did not read back as it was written",
            ));
        }
        self.expect_context(context)
    }

    fn expect_context(&self, wanted: &[&str]) -> Result<()> {
        patiently(|| self.remote.look())?;
        let answer = self.remote.ask(json!({ "op": "context" }), b"")?;
        let messages = answer.context.as_array().map_or(&[][..], Vec::as_slice);
        let says =
            |(message, word): (&Value, &&str)| message.to_string().contains(&format!("\"{word}\""));
        if messages.len() == wanted.len() && messages.iter().zip(wanted).all(says) {
            return Ok(());
        }
        Err(Problem::new(
            "",
            "the model would not be sent what was written",
        ))
    }
}

fn patiently<T>(step: impl Fn() -> Result<T>) -> Result<T> {
    for _ in 1..TRIES {
        match step() {
            Err(problem) if problem.kind == ProblemKind::Busy => {
                std::thread::sleep(super::DROP_AGAIN_AFTER)
            }
            result => return result,
        }
    }
    step()
}

fn ask(word: &str) -> Value {
    json!({ "type": "message", "id": word, "message": { "role": "user", "content": word, "timestamp": 1 } })
}

fn reply(word: &str) -> Value {
    let cost = json!({ "input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 0 });
    let message = json!({
        "role": "assistant",
        "content": [{ "type": "text", "text": word }],
        "api": "none",
        "provider": "none",
        "model": "none",
        "usage": { "input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 0, "cost": cost },
        "stopReason": "stop",
        "timestamp": 1,
    });
    json!({ "type": "message", "id": word, "message": message })
}

/// As JSON Lines, each the child of the one before.
fn chained(records: &[Value]) -> String {
    let mut text = String::new();
    let mut parent = Value::Null;
    for mut record in records.iter().cloned() {
        record["parentId"] = std::mem::replace(&mut parent, record["id"].clone());
        record["timestamp"] = "2026-01-01T00:00:00.000Z".into();
        text += &format!("{record}\n");
    }
    text
}
