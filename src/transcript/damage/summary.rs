//! A compaction whose summary says nothing, so that the agent has forgotten all before it.
use crate::transcript::{Branch, Kind, Role};

/// What OpenClaw writes where the model gave it no summary.
const FILLERS: [&str; 4] = ["", "no prior history", "none", "none captured"];
const APOLOGY: &str = "summary unavailable";
/// A summary of fewer turns may rightly have nothing to say.
const LEAST_TURNS: usize = 3;

/// What has left the context for it.
#[derive(Debug, Clone, Copy)]
pub struct Unsummarized {
    /// The index of the compaction.
    pub index: usize,
    pub turns: usize,
    pub tokens: u64,
}

pub fn forgotten(branch: &Branch) -> Option<Unsummarized> {
    let boundary = branch
        .boundary
        .filter(|&at| branch.record(at).kind == Kind::Compaction)?;
    let index = branch.path[boundary];
    let is_empty = branch.transcript.inspect(index, |record| {
        Some(says_nothing(&record.string("summary")?))
    });
    if is_empty != Some(true) {
        return None;
    }
    let earlier = (0..branch.context_from).rev().map(|at| branch.record(at));
    let mut forgotten = Unsummarized {
        index,
        turns: 0,
        tokens: 0,
    };
    for record in earlier.take_while(|record| record.kind != Kind::Reset) {
        forgotten.turns += usize::from(record.is(Role::User));
        forgotten.tokens += u64::from(record.tokens);
    }
    (forgotten.turns >= LEAST_TURNS).then_some(forgotten)
}

fn says_nothing(summary: &str) -> bool {
    // The lists of files follow the summary.
    let summary = summary.split("<read-files>").next().unwrap_or_default();
    let summary = summary.split("<modified-files>").next().unwrap_or_default();
    let lines = summary.lines().filter(|line| !line.starts_with('#'));
    let mut lines = lines.map(|line| {
        line.trim_matches(|c: char| !c.is_alphanumeric())
            .to_lowercase()
    });
    lines.all(|line| FILLERS.contains(&&*line) || line.contains(APOLOGY))
}
