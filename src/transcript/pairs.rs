//! Matches tool calls with their results.
use foldhash::HashMap;

use super::{Branch, Id};

/// Positions on the branch. At least one side is there.
#[derive(Debug, Clone, Copy)]
pub struct Pair {
    pub id: Id,
    pub call: Option<usize>,
    pub result: Option<usize>,
}

/// The pairs among `positions`. Some providers reuse ids, so a result answers the nearest call before it.
pub fn pairs(branch: &Branch, positions: impl Iterator<Item = usize>) -> Vec<Pair> {
    let mut pairs: Vec<Pair> = Vec::new();
    // The newest unanswered call of each id, and for each pair the one that it hides.
    let mut open = HashMap::<Id, usize>::default();
    let mut hidden = Vec::new();
    for position in positions {
        for tool in branch.transcript.tally.tools_of(branch.path[position]) {
            let mut pair = Pair {
                id: tool.id,
                call: None,
                result: None,
            };
            if tool.is_call {
                hidden.push(open.insert(tool.id, pairs.len()));
                pair.call = Some(position);
            } else if let Some(call) = open.remove(&tool.id) {
                pairs[call].result = Some(position);
                open.extend(hidden[call].map(|earlier| (tool.id, earlier)));
                continue;
            } else {
                hidden.push(None);
                pair.result = Some(position);
            }
            pairs.push(pair);
        }
    }
    pairs
}
