//! The jobs that the plugin does on one session.
use serde_json::{Map, Value, json};

use super::chain::Chain;
use crate::{
    apply::fault,
    openclaw::{
        plugin::{Answer, Link, Way},
        store::{Entry, sqlite::Database},
    },
    support::{
        error::{At, Problem, Result},
        json::readable,
        spool::{Spool, in_spool},
    },
    transcript::Transcript,
};

#[derive(Clone, Copy)]
pub struct Remote<'a> {
    pub link: &'a Link,
    pub agent: &'a str,
    pub key: &'a str,
    pub id: &'a str,
}

/// What a session was like when the plugin looked. A write that brings it is refused once that has changed.
pub struct SessionMark(String);

impl Remote<'_> {
    pub fn ask(&self, mut job: Value, records: &[u8]) -> Result<Answer> {
        job["agentId"] = self.agent.into();
        job["sessionKey"] = self.key.into();
        job["sessionId"] = self.id.into();
        fault::point().at("", "hand a job to the plugin")?;
        self.link.ask(job, records)
    }

    /// Whatever `ocm` reads after this, and finds as expected, is what a write with the stamp meets.
    pub fn look(&self) -> Result<SessionMark> {
        Ok(SessionMark(self.ask(json!({ "op": "look" }), b"")?.stamp))
    }

    /// Changes only the fields in which the two differ, so that what the gateway writes meanwhile stays.
    pub fn change_entry(&self, before: Option<&str>, after: &str) -> Result<()> {
        let expected = before.map(|entry| Entry::parse(self.key, entry).session_id);
        let before = fields_of(before.unwrap_or("{}"))?;
        let mut set = fields_of(after)?;
        let remove: Vec<_> = before
            .keys()
            .filter(|name| !set.contains_key(*name))
            .collect();
        set.retain(|name, value| before.get(name) != Some(value));
        if set.is_empty() && remove.is_empty() {
            return Ok(());
        }
        let job = json!({ "op": "entry", "expected": expected, "set": set, "remove": remove });
        self.ask(job, b"").map(drop)
    }

    /// Makes the chain the session's context, all at once. `false` where the gateway has no such way.
    pub fn append(&self, way: Way, stamp: &SessionMark, chain: &mut Chain) -> Result<bool> {
        loop {
            let records = in_spool(Spool::filled(|out| chain.write(out)))?;
            let job = json!({ "op": "append", "way": way, "stamp": stamp.0 });
            let answer = self.ask(job, &records)?;
            if answer.unknown.is_empty() {
                return Ok(answer.refused.is_none());
            }
            chain.leave_out(&answer.unknown).map_err(|needed| {
                let record = needed.map_or("ocm's own records".to_owned(), |index| {
                    format!("record {} of the new transcript", index + 1)
                });
                Problem::new("", format!("this OpenClaw cannot store {record}"))
                    .hint("the session is unchanged; `ocm doctor` may show what is wrong with it")
            })?;
        }
    }

    /// Reads the session back. While this fails, its old rows must stay.
    pub fn verify(&self, database: &Database, chain: &Chain) -> Result<()> {
        let stored = database.read_copies(self.id)?;
        if chain.is_start_of(&Transcript::read(&stored)?) {
            return Ok(());
        }
        Err(not_as_written())
    }

    /// Removes the rows that wait behind a cut, if any. The gateway refuses during a turn.
    pub fn drop_old_rows(&self, database: &Database) -> Result<()> {
        let stamp = self.look()?;
        let Some(cut) = database.cut(self.id)? else {
            return Ok(());
        };
        if !cut.is_whole {
            return Err(not_as_written());
        }
        let job = json!({ "op": "drop", "stamp": stamp.0, "rows": cut.rows_after });
        self.ask(job, b"")?;
        match database.cut(self.id)? {
            None => Ok(()),
            Some(_) => Err(Problem::new("", "the gateway did not remove them")),
        }
    }
}

fn not_as_written() -> Problem {
    Problem::new(
        "",
        "the gateway did not store the transcript as it was sent",
    )
    .hint("the backup is whole: `ocm restore --run last` brings it back")
}

fn fields_of(entry: &str) -> Result<Map<String, Value>> {
    serde_json::from_str(&readable(entry.as_bytes()))
        .map_err(std::io::Error::from)
        .at("", "read the session's entry")
}
