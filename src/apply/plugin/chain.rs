//! Turns a transcript into the records to append: a cut, padding and copies. [`copies`] reads them back.
use std::{
    hash::{BuildHasher, RandomState},
    io,
};

use foldhash::HashSet;
use serde_json::json;

use crate::{
    openclaw::store::sqlite::copies::{self, CUT, TAG},
    plan::draft::{Layout, Step},
    support::{
        json::{self, unquoted},
        time::Time,
    },
    transcript::{Branch, Id, Kind, Transcript},
};

/// The gateway drops by counting rows from the end. Rows that arrive after our count cost padding, not messages.
const PADDING_ROWS: usize = 16;

pub struct Chain<'t> {
    transcript: &'t Transcript<'t>,
    /// The indices of the records that are copied, in order, and of those on the active branch.
    copied: Vec<usize>,
    path: Vec<usize>,
    tag: String,
}

impl<'t> Chain<'t> {
    /// OpenClaw appends neither `leaf` records nor side branches as they are, so parents alone give the shape.
    pub fn of(transcript: &'t Transcript<'t>) -> Self {
        let records = &transcript.records;
        let path = Branch::of(transcript).path;
        let mut is_on_path = vec![false; records.len()];
        for &index in &path {
            is_on_path[index] = true;
        }
        // No record leads back behind a reset, so one on a dead branch would capture the active one.
        let dead = (0..records.len()).filter(|&index| {
            !is_on_path[index]
                && !matches!(records[index].kind, Kind::Header | Kind::Leaf | Kind::Reset)
        });
        let mut copied: Vec<_> = path.iter().copied().chain(dead).collect();
        if path.is_sorted() {
            copied.sort_unstable();
        }
        let random = RandomState::new().hash_one(0) as u32;
        let mut chain = Self {
            transcript,
            copied,
            path,
            tag: format!("{TAG}{random:08x}"),
        };
        chain.retain(|index| records[index].kind != Kind::Unknown || records[index].id.is_set());
        chain
    }

    fn retain(&mut self, stays: impl Fn(usize) -> bool) {
        self.copied.retain(|&index| stays(index));
        self.path.retain(|&index| stays(index));
    }

    /// Takes out the rows of these numbers, unless the conversation needs one of them: then it returns its index.
    pub fn leave_out(&mut self, rows: &[usize]) -> Result<(), Option<usize>> {
        let mut unwanted = HashSet::default();
        for row in rows {
            let copy = row.checked_sub(1 + PADDING_ROWS);
            match copy.and_then(|copy| self.copied.get(copy)) {
                Some(&index) if self.transcript.records[index].kind == Kind::Unknown => {
                    unwanted.insert(index);
                }
                needed => return Err(needed.copied()),
            }
        }
        self.retain(|index| !unwanted.contains(&index));
        Ok(())
    }

    /// Whether a transcript, read back, has the active branch that was written, and perhaps more since.
    pub fn is_start_of(&self, read_back: &Transcript) -> bool {
        let path = Branch::of(read_back).path;
        let stored = path.iter().map(|&index| &read_back.records[index]);
        let wanted = self.path.iter().map(|&at| &self.transcript.records[at]);
        path.len() >= self.path.len()
            && stored
                .zip(wanted)
                .all(|(stored, wanted)| (stored.id, stored.kind) == (wanted.id, wanted.kind))
    }

    pub fn write(&self, out: &mut dyn io::Write) -> io::Result<()> {
        let now = Time::now().format("%Y-%m-%dT%H:%M:%S%.3fZ");
        let ends_on_dead_branch = self.copied.last() != self.path.last();
        let followers = PADDING_ROWS + self.copied.len() + usize::from(ends_on_dead_branch);
        let mut root = format!("{CUT}{followers}{}", self.tag);
        let mut head = vec![
            json!({ "type": "reset", "id": root, "parentId": null, "timestamp": now, "reason": "reset" }),
        ];
        for number in 0..PADDING_ROWS {
            let padding = copies::padding(number, &self.tag, Some(&root));
            root = padding["id"].as_str().unwrap_or_default().to_owned();
            head.push(padding);
        }
        let mut tail = Vec::new();
        if ends_on_dead_branch {
            let leaf = self.path.last().map(|&leaf| self.tagged(leaf, "id"));
            let leaf = leaf.flatten().unwrap_or_else(|| json::encode(&root));
            // Its plain id must differ from that of every other such record.
            let id = format!("ocm-leaf-{}{}", &self.tag[TAG.len()..], self.tag);
            let record =
                json!({ "type": "custom", "customType": "ocm-leaf", "id": id, "timestamp": now });
            let mut step = Step::new(record.to_string().into());
            step.set("parentId", leaf);
            tail.push(step);
        }
        let head = head
            .iter()
            .map(|record| Step::new(record.to_string().into()));
        Layout::LINES.write(
            head.chain(self.copies(json::encode(&root))).chain(tail),
            out,
        )
    }

    /// `root` is the id, as JSON, of the record that the first copy hangs on.
    fn copies(&self, root: String) -> impl Iterator<Item = Step<'t>> {
        let transcript = self.transcript;
        let mut path = self.path.iter().peekable();
        let mut leaf = root.clone();
        let mut written = HashSet::default();
        self.copied.iter().map(move |&index| {
            let record = &transcript.records[index];
            let id = self.tagged(index, "id").unwrap_or("null".into());
            let mut step = Step::copy(transcript, index);
            let parent = if path.next_if_eq(&&index).is_some() {
                std::mem::replace(&mut leaf, id.clone())
            } else if written.contains(&record.parent) {
                self.tagged(index, "parentId").unwrap_or(root.clone())
            } else {
                root.clone()
            };
            step.set("parentId", parent);
            step.remove("appendMode");
            if !record.is_message() {
                for name in &copies::REFERENCES[1..] {
                    let Some(other) = self.tagged(index, name) else {
                        continue;
                    };
                    let original = transcript.field(index, name).unwrap_or_default();
                    if *name == "firstKeptEntryId" && !written.contains(&Id::of(Some(&original))) {
                        step.set(name, id.clone());
                        step.set(copies::FIRST_KEPT, original);
                    } else {
                        step.set(name, other);
                    }
                }
            }
            written.insert(record.id);
            step.set("id", id);
            step
        })
    }

    /// A field that holds an id, as JSON and with the tag.
    fn tagged(&self, index: usize, name: &str) -> Option<String> {
        let id = self.transcript.field(index, name)?;
        id.starts_with('"')
            .then(|| format!("\"{}{}\"", unquoted(&id), self.tag))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::openclaw::store::sqlite::copies::{CopyReader, Row};

    const HEADER: &str = "{\"type\":\"session\",\"version\":4,\"id\":\"s\"}\n";

    fn appended(chain: &Chain) -> String {
        let mut rows = Vec::new();
        chain.write(&mut rows).unwrap();
        String::from_utf8(rows).unwrap()
    }

    fn read_back(rows: &str) -> String {
        let mut reader = CopyReader::default();
        let mut text = HEADER.to_owned();
        for row in rows.lines() {
            if let Row::Record(record) = reader.read(row.as_bytes()) {
                text += &format!("{}\n", String::from_utf8_lossy(&record));
            }
        }
        text
    }

    /// Records of every kind. With `branches`, some leave the active branch or move it.
    fn random_transcript(seed: u64, branches: bool) -> String {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text = HEADER.to_owned();
        for number in 0..random.usize(0..25) {
            let earlier = format!("r{}", random.usize(0..=number).saturating_sub(1));
            let mut record = match random.u8(0..if branches { 10 } else { 8 }) {
                0 => json!({ "type": "compaction", "summary": "s", "firstKeptEntryId": earlier }),
                1 => json!({ "type": "reset" }),
                3 => {
                    json!({ "type": "compaction", "summary": "s", "firstKeptEntryId": format!("r{}", number + 1) })
                }
                2 => json!({ "type": "label", "targetId": earlier }),
                8 => json!({ "type": "leaf", "targetId": earlier }),
                9 => {
                    json!({ "type": "message", "appendMode": "side", "message": { "role": "user" } })
                }
                _ => {
                    json!({ "type": "message", "message": { "role": "user", "content": "é ~ocm" } })
                }
            };
            record["id"] = format!("r{number}").into();
            record["parentId"] = match number {
                0 => json!(null),
                _ if branches && random.u8(0..5) == 0 => earlier.into(),
                _ => format!("r{}", number - 1).into(),
            };
            text += &format!("{record}\n");
        }
        text
    }

    fn context_ids(text: &str) -> Vec<String> {
        let transcript = Transcript::read(text.as_bytes()).unwrap();
        let branch = Branch::of(&transcript);
        let ids = branch
            .context_indices()
            .map(|at| transcript.field(at, "id").unwrap());
        ids.map(|id| unquoted(&id).split(TAG).next().unwrap().to_owned())
            .collect()
    }

    #[test]
    fn a_transcript_without_branches_reads_back_byte_for_byte() {
        for seed in 0..300 {
            let text = random_transcript(seed, false);
            let rows = appended(&Chain::of(&Transcript::read(text.as_bytes()).unwrap()));
            assert_eq!(read_back(&rows), text, "seed {seed}");
        }
    }

    #[test]
    fn branches_keep_their_messages_and_the_context_is_the_wanted_one_before_the_drop_and_after() {
        for seed in 0..1000 {
            let text = random_transcript(seed, true);
            let wanted = Transcript::read(text.as_bytes()).unwrap();
            let chain = Chain::of(&wanted);
            let rows = appended(&chain);
            let after = read_back(&rows);
            let transcript = Transcript::read(after.as_bytes()).unwrap();
            assert!(chain.is_start_of(&transcript), "seed {seed}");
            assert_eq!(transcript.message_count(), wanted.message_count());
            assert_eq!(context_ids(&after), context_ids(&text), "seed {seed}");
            let undropped = format!("{text}{rows}");
            assert_eq!(context_ids(&undropped), context_ids(&text), "seed {seed}");

            let followers = rows.lines().count() - 1;
            let cut = rows.lines().next().unwrap().as_bytes();
            assert_eq!(CopyReader::default().read(cut), Row::CutRows { followers });
        }
    }

    #[test]
    fn only_a_record_of_unknown_type_can_be_left_out() {
        let text = format!(
            "{HEADER}{}\n{}\n{}\n",
            r#"{"type":"message","id":"a","parentId":null,"message":{"role":"user"}}"#,
            r#"{"type":"novel","id":"b","parentId":"a"}"#,
            r#"{"type":"message","id":"c","parentId":"b","message":{"role":"user"}}"#,
        );
        let transcript = Transcript::read(text.as_bytes()).unwrap();
        let mut chain = Chain::of(&transcript);
        assert_eq!(chain.leave_out(&[1 + PADDING_ROWS]), Err(Some(1)));
        assert_eq!(chain.leave_out(&[0]), Err(None));
        assert_eq!(chain.leave_out(&[2 + PADDING_ROWS]), Ok(()));
        assert_eq!(context_ids(&read_back(&appended(&chain))), ["a", "c"]);
    }
}
