//! The one figure for the size of a context.
//!
//! Recorded counts are often sums over a whole run, or left from a context that is gone. So the
//! figure is an estimate, and a count only corrects it where the transcript bears that count out.
use super::Branch;

/// With the tools' definitions, as in real transcripts.
const USUAL_SYSTEM_PROMPT: u64 = 15_000;
const LARGEST_SYSTEM_PROMPT: u64 = 60_000;
/// Over less text than this, two counts say nothing about the tokenizer.
const LEAST_GROWTH: u64 = 2_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ContextSize {
    /// The history that the next turn sends, without the system prompt.
    pub tokens: u64,
    /// What a request holds besides: the system prompt and the tools' definitions.
    pub system_prompt: u64,
    /// No provider's count has gone into `tokens`.
    pub is_estimate: bool,
}

/// What a provider counted with one reply, and the estimate of the history up to there.
#[derive(Clone, Copy)]
struct Count {
    counted: u64,
    estimated: u64,
}

impl Branch<'_> {
    pub fn context_size(&self) -> ContextSize {
        *self.size.get_or_init(|| self.measure())
    }

    fn measure(&self) -> ContextSize {
        let spends = &self.transcript.tally.spends;
        let mut estimated = 0;
        let mut first = None;
        let mut last = None;
        for position in self.sent() {
            let record = self.record(position);
            estimated += u64::from(record.tokens);
            // A reply from before a compaction counted a context that is gone.
            if self.boundary.max(self.checkpoint) < Some(position)
                && record.is(super::Role::Assistant)
                && !record.is_failed
                && let Ok(at) =
                    spends.binary_search_by_key(&self.path[position], |spend| spend.record as usize)
                && let counted @ 1.. = spends[at].tokens.total()
                && is_near(counted, estimated, LARGEST_SYSTEM_PROMPT)
            {
                last = Some(Count { counted, estimated });
                first = first.or(last);
            }
        }
        let mut size = ContextSize {
            tokens: estimated,
            system_prompt: USUAL_SYSTEM_PROMPT,
            is_estimate: true,
        };
        let (Some(first), Some(last)) = (first, last) else {
            return size;
        };
        // Both counts hold the system prompt, so their difference is history alone.
        let counted_growth = last.counted.saturating_sub(first.counted);
        let growth = last.estimated - first.estimated;
        if growth >= LEAST_GROWTH && is_near(counted_growth, growth, 0) {
            size.tokens = estimated - growth + counted_growth;
            size.is_estimate = false;
        }
        let request = last.counted + (estimated - last.estimated);
        size.system_prompt = request.saturating_sub(size.tokens);
        size
    }

    /// Whatever any provider has counted.
    pub fn estimated_tokens(&self) -> u64 {
        let records = self.sent().map(|position| self.record(position));
        records.map(|record| u64::from(record.tokens)).sum()
    }

    /// Of what this becomes, on the same scale: no provider has counted that yet, but it would correct it alike.
    pub fn tokens_once_it_is(&self, new: &Branch) -> u64 {
        let size = new.context_size();
        if !size.is_estimate || self.context_size().is_estimate {
            return size.tokens;
        }
        let correction = self.context_tokens() as f64 / self.estimated_tokens() as f64;
        (size.tokens as f64 * correction) as u64
    }

    pub fn context_tokens(&self) -> u64 {
        self.context_size().tokens
    }
}

/// Tokenizers differ from the estimate by less than half.
fn is_near(counted: u64, estimated: u64, or_more_by: u64) -> bool {
    (estimated * 2 / 3..=estimated * 3 / 2 + or_more_by).contains(&counted)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::transcript::Transcript;

    /// Each turn is estimated at 10,000 tokens.
    fn turns_with(counts: &[u64]) -> String {
        let mut lines = String::new();
        for count in counts {
            let reply = json!({"role": "assistant", "content": "", "usage": {"input": count}});
            let question = json!({"role": "user", "content": "x".repeat(32_973)});
            lines += &format!("{question}\n{reply}\n");
        }
        lines
    }

    fn size_with(counts: &[u64]) -> ContextSize {
        Branch::of(&Transcript::read(turns_with(counts).as_bytes()).unwrap()).context_size()
    }

    #[test]
    fn a_context_whose_counts_were_cleared_does_not_seem_to_grow() {
        let lines = [turns_with(&[25_000, 32_000, 39_000]), turns_with(&[0; 3])];
        let [before, after] = lines
            .each_ref()
            .map(|it| Transcript::read(it.as_bytes()).unwrap());
        let (before, after) = (Branch::of(&before), Branch::of(&after));
        assert_eq!(
            (before.context_tokens(), after.context_tokens()),
            (24_000, 30_000)
        );
        assert_eq!(before.tokens_once_it_is(&after), 24_000);
    }

    #[test]
    fn counts_that_grow_with_the_text_correct_the_estimate() {
        let size = size_with(&[30_000, 42_000, 54_000]);
        assert_eq!((size.tokens, size.system_prompt), (34_000, 20_000));
        assert!(!size.is_estimate);
    }

    #[test]
    fn a_count_that_is_summed_stale_or_missing_is_not_believed() {
        for counts in [[25_000, 35_000, 928_000], [12_000; 3], [0; 3]] {
            assert_eq!(size_with(&counts).tokens, 30_000, "{counts:?}");
        }
        assert_eq!(size_with(&[1_880_000]).system_prompt, USUAL_SYSTEM_PROMPT);
    }
}
