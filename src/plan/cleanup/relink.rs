//! Chains the records that stay, and puts the digest in its place among them.
use foldhash::HashMap;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Cleanup, digest::Summary};
use crate::{
    plan::draft::Step,
    support::json,
    transcript::{Id, Kind},
};

/// An id.
#[derive(Clone)]
enum Link {
    /// That of the record with this index.
    Record(usize),
    Json(String),
}

impl<'t> Cleanup<'t> {
    pub(super) fn relink(&mut self, summary: Option<Summary>) {
        let branch = self.before;
        let transcript = branch.transcript;
        let mut digest = summary.and_then(|summary| self.place(summary));
        // A missing parent stays named, so that `doctor` can still find the gap.
        let root = branch.path.first().filter(|_| !self.is_flat);
        let root = root.and_then(|&index| transcript.field(index, "parentId"));
        let mut previous = Link::Json(root.unwrap_or("null".into()));
        for &index in &branch.path {
            if let Some((mut step, id)) = digest.take_if(|_| self.digest_before == Some(index)) {
                if transcript.is_linked() {
                    step.set("parentId", self.json_of(&previous));
                    previous = Link::Json(id);
                }
                self.point_at(&mut step, index, 1);
                self.patch.add_before(index, step);
            }
            if !self.patch.keeps(index) {
                continue;
            }
            let record = &transcript.records[index];
            let parent = match &previous {
                Link::Record(previous) => transcript.records[*previous].id,
                Link::Json(id) => Id::of(Some(id)),
            };
            if record.parent != Id::ABSENT && record.parent != parent {
                let parent = self.json_of(&previous);
                self.patch.record(index).set("parentId", parent);
            }
            if record.is_side {
                self.patch.record(index).remove("appendMode");
            }
            if record.can_be_parent() {
                previous = Link::Record(index);
            }
        }
        if !self.is_flat {
            self.relink_other_branches();
        }
        self.point_boundary();
    }

    fn json_of(&self, link: &Link) -> String {
        match link {
            Link::Record(index) => self
                .before
                .transcript
                .field(*index, "id")
                .unwrap_or("null".into()),
            Link::Json(id) => id.clone(),
        }
    }

    /// The compaction in force takes the digest. Returns the record and its id where it must go before the kept messages.
    fn place(&mut self, summary: Summary) -> Option<(Step<'t>, String)> {
        let branch = self.before;
        let cut = self.cut.as_ref()?;
        let first = (cut.first()..branch.path.len())
            .find(|&at| self.keeps(at) && cut.keeps(at) && branch.record(at).is_message())?;
        let compaction = branch
            .boundary
            .filter(|&at| branch.record(at).kind == Kind::Compaction);
        if let Some(position) = compaction.filter(|&position| position > first) {
            summary.write_into(self.patch.record(branch.path[position]));
            return None;
        }
        let first = branch.path[first];
        self.digest_before = Some(first);
        let (mut step, id) = match compaction.map(|position| branch.path[position]) {
            Some(index) => {
                let step = self.patch.record(index).clone();
                self.patch.kept[index] = None;
                (step, self.json_of(&Link::Record(index)))
            }
            None => self.new_compaction(first),
        };
        step.remove("appendMode");
        summary.write_into(&mut step);
        Some((step, id))
    }

    fn new_compaction(&self, first: usize) -> (Step<'t>, String) {
        let transcript = self.before.transcript;
        // Twice as long as OpenClaw's short ids, so that it never draws the same.
        let id = xxh3_64_with_seed(transcript.text(first), transcript.records.len() as u64);
        let id = format!("{id:016x}");
        let mut record = json!({"type": "compaction"});
        if transcript.is_linked() {
            record["id"] = json!(id);
            record["parentId"] = json!(null);
        }
        // Not the clock's, so that the session keeps its age.
        record["timestamp"] = json!(transcript.records[first].at);
        record["summary"] = json!("");
        record["tokensBefore"] = json!(self.before.context_tokens());
        record["fromHook"] = json!(false);
        (Step::new(json::encode(&record).into()), json::encode(&id))
    }

    /// Names the record at `index` as the first kept one. `added` records are yet to go before it.
    fn point_at(&self, step: &mut Step, index: usize, added: usize) {
        let transcript = self.before.transcript;
        let by_index = memchr::memmem::find(&step.text, b"\"firstKeptEntryIndex\"").is_some();
        if transcript.records[index].id.is_set() {
            step.set("firstKeptEntryId", self.json_of(&Link::Record(index)));
        }
        if by_index || !transcript.records[index].id.is_set() {
            let before = self.patch.kept[..index].iter().flatten().count();
            step.set("firstKeptEntryIndex", (before + added).to_string());
        }
    }

    /// A boundary that stays in its place must name the first record that is still in the context.
    fn point_boundary(&mut self) -> Option<()> {
        let branch = self.before;
        let transcript = branch.transcript;
        let boundary = branch.path[branch.boundary.filter(|&position| self.keeps(position))?];
        transcript.inspect(boundary, |record| {
            record
                .get("firstKeptEntryId")
                .or(record.get("firstKeptEntryIndex"))
                .map(drop)
        })?;
        if self.digest_before.is_some() {
            return None;
        }
        let has_ids = transcript.records[boundary].id.is_set();
        let start = self
            .cut
            .as_ref()
            .map_or(0, |cut| cut.first())
            .max(branch.context_from);
        let first = (start.min(branch.boundary?)..branch.path.len())
            .find(|&at| self.keeps(at) && (!has_ids || branch.record(at).id.is_set()))?;
        let mut step = self.patch.record(boundary).clone();
        self.point_at(&mut step, branch.path[first], 0);
        *self.patch.record(boundary) = step;
        Some(())
    }

    /// Abandoned branches and side records stay, each on its nearest ancestor that does.
    fn relink_other_branches(&mut self) {
        let branch = self.before;
        let transcript = branch.transcript;
        let records = &transcript.records;
        let mut is_active = vec![false; records.len()];
        branch
            .path
            .iter()
            .for_each(|&index| is_active[index] = true);
        let mut leaves = branch
            .path
            .iter()
            .copied()
            .filter(|&index| records[index].kind != Kind::Unknown);
        let old_leaf = leaves.clone().next_back();
        let leaf = leaves.rfind(|&index| self.patch.keeps(index));
        // For each dropped id, the dropped record whose parent stays.
        let mut heirs = HashMap::<Id, usize>::default();
        for (index, record) in records.iter().enumerate() {
            if !is_active[index] && record.kind != Kind::Header {
                // The active branch no longer needs `leaf` records, but for those that lead back to its end.
                let goes = if Some(index) > leaf {
                    leaf != old_leaf
                } else {
                    record.kind == Kind::Leaf
                };
                if goes {
                    self.patch.kept[index] = None;
                }
            }
            let heir = heirs.get(&record.parent).copied();
            if !self.patch.keeps(index) && record.id.is_set() {
                heirs.insert(record.id, heir.unwrap_or(index));
            } else if let Some(heir) = heir.filter(|_| !is_active[index]) {
                let parent = transcript.field(heir, "parentId").unwrap_or("null".into());
                self.patch.record(index).set("parentId", parent);
            }
        }
    }
}
