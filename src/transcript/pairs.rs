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
    let mut open = HashMap::<Id, Vec<usize>>::default();
    for position in positions {
        for tool in branch.transcript.tally.tools_of(branch.path[position]) {
            let mut pair = Pair {
                id: tool.id,
                call: None,
                result: None,
            };
            if tool.is_call {
                open.entry(tool.id).or_default().push(pairs.len());
                pair.call = Some(position);
            } else if let Some(mut calls) = open.remove(&tool.id) {
                pairs[calls.pop().expect("no empty list is kept")].result = Some(position);
                if !calls.is_empty() {
                    open.insert(tool.id, calls);
                }
                continue;
            } else {
                pair.result = Some(position);
            }
            pairs.push(pair);
        }
    }
    pairs
}
