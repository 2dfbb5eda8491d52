//! Tells from its name what a file in `sessions/` is. Many `*.jsonl` files are not sessions.
use serde::{Deserialize, Serialize};

pub const INDEX_NAME: &str = "sessions.json";
/// Starts the name of every unfinished file, so that the next run can clear a dead run's.
pub const TEMP_PREFIX: &str = ".ocm-tmp-";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileKind {
    /// As a leftover: a transcript that no entry names.
    #[serde(rename = "unindexed")]
    Transcript,
    Reset,
    Deleted,
    Backup,
    Checkpoint,
    Trace,
    /// Set aside by OpenClaw as unreadable or migrated. It is evidence, so it stays.
    Recovery,
    /// An index write that OpenClaw never finished.
    Temporary,
    Lock,
    /// Left by an `ocm` that was killed; the next run clears it.
    Unfinished,
    Unknown,
}

impl FileKind {
    /// `None` for the index and OpenClaw's caches.
    pub fn of(name: &str, index_name: &str) -> Option<Self> {
        if name == index_name || name == ".usage-cost-cache.json" || name == ".DS_Store" {
            return None;
        }
        // Nearly every name, and none of the marks below fits it.
        if name
            .split_once('.')
            .is_some_and(|(stem, ending)| !stem.is_empty() && ending == "jsonl")
        {
            return Some(Self::Transcript);
        }
        let name = name.to_ascii_lowercase();
        let has = |part| name.contains(part);
        let is_ours = has(".jsonl") || has(".session.json") || name.starts_with(index_name);
        Some(if name.starts_with(TEMP_PREFIX) {
            Self::Unfinished
        } else if name.ends_with(".lock") {
            Self::Lock
        } else if has(".corrupt-") || has(".migrated") {
            Self::Recovery
        } else if is_ours
            && (has(".bak") || has(".backup") || name.ends_with(".old") || name.ends_with(".orig"))
        {
            Self::Backup
        } else if has(".trajectory.jsonl")
            || has(".trajectory-path.json")
            || has(".acp-stream.jsonl")
        {
            Self::Trace
        } else if has(".checkpoint.") && is_ours {
            Self::Checkpoint
        } else if has(".jsonl.reset.") {
            Self::Reset
        } else if has(".jsonl.deleted.") {
            Self::Deleted
        } else if name.starts_with(index_name) && name.ends_with(".tmp") {
            Self::Temporary
        } else if (name.ends_with(".jsonl") && !name.starts_with('.')) || is_loose_transcript(&name)
        {
            Self::Transcript
        } else {
            Self::Unknown
        })
    }

    /// Whether `archive` takes a leftover of this kind once it is old.
    pub fn is_archivable(self) -> bool {
        !matches!(
            self,
            Self::Recovery | Self::Lock | Self::Unfinished | Self::Unknown
        )
    }

    pub fn holds_conversation(self) -> bool {
        matches!(
            self,
            Self::Transcript | Self::Reset | Self::Deleted | Self::Backup | Self::Checkpoint
        )
    }

    pub fn name(self) -> String {
        crate::support::json::word(&self)
    }
}

const LOOSE_ENDING: &str = ".session.json";

/// `NAME.session.json`, which is a transcript wherever it lies.
pub fn is_loose_transcript(name: &str) -> bool {
    without_ending(name, LOOSE_ENDING)
        .is_some_and(|stem| !stem.is_empty() && !stem.starts_with("._"))
}

/// The session id that a transcript's name suggests.
pub fn id_of(name: &str) -> &str {
    [".jsonl", LOOSE_ENDING]
        .iter()
        .find_map(|ending| without_ending(name, ending))
        .unwrap_or(name)
}

/// What a transcript's copies and side files share with it: the name up to the part that says what they are.
pub fn family_of(name: &str) -> &str {
    let marks = [
        ".json",
        ".trajectory",
        ".checkpoint.",
        ".acp-stream.",
        ".session.json",
        ".bak",
    ];
    &name[..marks
        .iter()
        .filter_map(|mark| name.find(mark))
        .min()
        .unwrap_or(name.len())]
}

fn without_ending<'a>(name: &'a str, ending: &str) -> Option<&'a str> {
    let (stem, rest) = name.split_at_checked(name.len().checked_sub(ending.len())?)?;
    rest.eq_ignore_ascii_case(ending).then_some(stem)
}
