//! The active branch and the model's context, found by OpenClaw's rules.
use std::sync::OnceLock;

use foldhash::{HashMap, HashMapExt};

use super::{Id, Kind, Role, Transcript, size::ContextSize};
use crate::support::json;

/// Where the walk from the leaf towards the root ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    Root,
    /// At a record whose parent is missing.
    Gap,
    /// At a record whose parent is one of its own descendants.
    Cycle,
}

/// A *position* counts along `path`; an *index* counts the transcript's records.
pub struct Branch<'t> {
    pub transcript: &'t Transcript<'t>,
    /// Indices from the root to the leaf, without the header and `leaf` controls.
    pub path: Vec<usize>,
    pub end: End,
    /// The position of the newest compaction or reset.
    pub boundary: Option<usize>,
    /// The first position that the model still sees.
    pub context_from: usize,
    /// The position of the reply that holds a provider's own summary, which is sent in place of all before it.
    pub checkpoint: Option<usize>,
    /// The index of the record that OpenClaw will make the next one's parent.
    pub append_parent: Option<usize>,
    pub(super) size: OnceLock<ContextSize>,
}

impl<'t> Branch<'t> {
    pub fn of(transcript: &'t Transcript<'t>) -> Self {
        let records = &transcript.records;
        let (append_parent, (path, end)) = if transcript.is_linked() {
            let tree = Tree::of(transcript);
            (tree.cursor.index(), tree.walk())
        } else {
            let path: Vec<_> = (0..records.len())
                .filter(|&index| records[index].kind != Kind::Header)
                .collect();
            (path.last().copied(), (path, End::Root))
        };
        let boundary = path
            .iter()
            .rposition(|&index| matches!(records[index].kind, Kind::Compaction | Kind::Reset));
        let context_from = boundary.map_or(0, |boundary| {
            let kept = transcript.inspect(path[boundary], |record| {
                let by_index = record
                    .get("firstKeptEntryIndex")
                    .and_then(json::number)
                    .map(|index| index as usize);
                let by_id = Some(Id::of(record.get("firstKeptEntryId"))).filter(|id| id.is_set());
                path[..boundary]
                    .iter()
                    .position(|&index| by_id == Some(records[index].id) || by_index == Some(index))
            });
            kept.unwrap_or(boundary)
        });
        let checkpoint = transcript
            .tally
            .replays
            .iter()
            .rev()
            .find_map(|&(index, is_summary)| {
                let position = path
                    .iter()
                    .rposition(|&on_path| on_path == index as usize)?;
                Some((position, is_summary))
            });
        Self {
            checkpoint: checkpoint
                .filter(|&(position, is_summary)| is_summary && boundary < Some(position))
                .map(|(position, _)| position),
            transcript,
            path,
            end,
            boundary,
            context_from,
            append_parent,
            size: OnceLock::new(),
        }
    }

    pub fn record(&self, position: usize) -> &'t super::Record {
        &self.transcript.records[self.path[position]]
    }

    pub fn in_context(&self, position: usize) -> bool {
        let record = self.record(position);
        match record.kind {
            Kind::Compaction => self.boundary == Some(position),
            Kind::Message(_) | Kind::Insert | Kind::SystemPrompt => {
                position >= self.context_from && !record.is_excluded
            }
            _ => false,
        }
    }

    /// The positions of what the model is sent.
    pub fn context(&self) -> impl DoubleEndedIterator<Item = usize> {
        (self.context_from..self.path.len()).filter(|&position| self.in_context(position))
    }

    pub fn context_indices(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.context().map(|position| self.path[position])
    }

    /// The context, less what a provider's own summary stands for.
    pub fn sent(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.context()
            .filter(|&position| self.checkpoint <= Some(position))
    }

    /// The positions of the messages, in the context or not.
    pub fn messages(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.path.len()).filter(|&position| self.record(position).is_message())
    }

    pub fn said_by(&self, role: Role) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.path.len()).filter(move |&position| self.record(position).is(role))
    }

    /// How many messages a gap or a cycle cuts off from the leaf.
    pub fn cut_off_messages(&self) -> usize {
        match self.path.iter().min() {
            Some(&first) if self.end != End::Root => self.transcript.messages_before(first),
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Root,
    To(u32),
    /// Not among the records before; it may come later in the file.
    Unseen,
}

impl Link {
    fn index(self) -> Option<usize> {
        match self {
            Self::To(index) => Some(index as usize),
            _ => None,
        }
    }
}

struct Tree<'t> {
    transcript: &'t Transcript<'t>,
    by_id: HashMap<Id, u32>,
    parents: Vec<Link>,
    leaf: Link,
    /// What OpenClaw gives the next record as its parent. After a side record it is not the leaf.
    cursor: Link,
}

impl<'t> Tree<'t> {
    fn of(transcript: &'t Transcript<'t>) -> Self {
        let count = transcript.records.len();
        let mut tree = Self {
            transcript,
            by_id: HashMap::with_capacity(count),
            parents: vec![Link::Root; count],
            leaf: Link::Root,
            cursor: Link::Root,
        };
        // There OpenClaw joins a record whose parent is gone to the leaf before it.
        let heals = transcript.is_in_database_format();
        // No record leads back behind a reset.
        let mut reset = None;
        for (index, record) in transcript
            .records
            .iter()
            .enumerate()
            .filter(|(_, record)| record.kind != Kind::Header)
        {
            let this = Link::To(index as u32);
            let named = tree.find(record.parent);
            if record.kind == Kind::Leaf {
                tree.parents[index] = named;
                if let Some((target, cursor)) = tree.control(index) {
                    let is_behind_reset = target.index() < reset;
                    tree.leaf = if is_behind_reset { tree.leaf } else { target };
                    tree.cursor = if is_behind_reset { tree.leaf } else { cursor };
                    tree.parents[index] = tree.leaf;
                }
            } else {
                let continues = named == tree.cursor
                    || named.index() < reset
                    || (heals && named == Link::Unseen);
                let parent = if record.parent == Id::ABSENT || (continues && !record.is_side) {
                    tree.leaf
                } else {
                    named
                };
                tree.parents[index] = parent;
                // A record of unknown type never changes the branch, but rides along on it.
                if !record.is_side && (record.kind != Kind::Unknown || parent == tree.leaf) {
                    tree.leaf = this;
                }
                if record.can_be_parent() {
                    tree.cursor = this;
                }
            }
            if record.kind == Kind::Reset {
                reset = Some(index);
            }
            if record.id.is_set() {
                tree.by_id.insert(record.id, index as u32);
            }
        }
        tree
    }

    fn find(&self, id: Id) -> Link {
        if id.is_set() {
            self.by_id
                .get(&id)
                .map_or(Link::Unseen, |&index| Link::To(index))
        } else {
            Link::Root
        }
    }

    /// The leaf and the cursor that a valid `leaf` record selects.
    fn control(&self, index: usize) -> Option<(Link, Link)> {
        self.transcript.inspect(index, |record| {
            let target = self.find(Id::of(Some(record.get("targetId")?)));
            let cursor = record
                .get("appendParentId")
                .map_or(target, |id| self.find(Id::of(Some(id))));
            if target == Link::Unseen || cursor == Link::Unseen {
                return None;
            }
            Some((target, cursor))
        })
    }

    fn walk(self) -> (Vec<usize>, End) {
        let records = &self.transcript.records;
        let mut seen = vec![false; records.len()];
        let mut path = Vec::new();
        let mut link = self.leaf;
        let end = loop {
            let index = match link {
                Link::Root => break End::Root,
                Link::Unseen => break End::Gap,
                Link::To(index) => index as usize,
            };
            if std::mem::replace(&mut seen[index], true) {
                break End::Cycle;
            }
            if records[index].kind != Kind::Leaf {
                path.push(index);
            }
            link = self.parents[index];
            if link == Link::Unseen {
                let parent = records[index].parent;
                // Some writers make the header the first record's parent.
                if self.transcript.has_header() && parent == records[0].id {
                    break End::Root;
                }
                link = self.find(parent);
            }
        };
        path.reverse();
        (path, end)
    }
}
