//! Hangs what is cut off from the leaf back on the record that was the leaf when it was written.
use foldhash::{HashMap, HashSet};

use super::Patch;
use crate::transcript::{
    Branch, Kind,
    damage::chain::{self, Break},
};

pub fn mend<'t>(branch: &Branch<'t>) -> Option<Patch<'t>> {
    let cut = chain::find(branch)?;
    let transcript = branch.transcript;
    let known: HashSet<_> = transcript.records.iter().map(|record| record.id).collect();

    let mut patch = Patch::of(transcript);
    let mut leaf = None;
    // Children of one lost record stay siblings.
    let mut stand_ins = HashMap::default();
    for (index, record) in transcript
        .records
        .iter()
        .enumerate()
        .filter(|(_, record)| record.kind != Kind::Header)
    {
        let is_lost = record.parent.is_set() && !known.contains(&record.parent);
        if is_lost
            || (index == cut.at && cut.kind != Break::Gap)
            || chain::lacks_parent(branch, index)
        {
            let parent = if is_lost {
                *stand_ins.entry(record.parent).or_insert(leaf)
            } else {
                leaf
            };
            let id = parent.and_then(|(index, field)| transcript.field(index, field));
            patch
                .record(index)
                .set("parentId", id.unwrap_or("null".into()));
        }
        match record.kind {
            Kind::Leaf => leaf = Some((index, "targetId")),
            Kind::Unknown => {}
            _ if record.id.is_set() && !record.is_side => leaf = Some((index, "id")),
            _ => {}
        }
    }
    Some(patch)
}
