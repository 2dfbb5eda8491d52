//! The tokens that were not sent because of cleanups: what each took out, times the calls that came after it.
use crate::support::time::Time;

/// Without cleanups, OpenClaw would have compacted before a request grew past about this.
const LARGEST_REQUEST: u64 = 180_000;

/// One call to a model.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ModelCall {
    pub at: Time,
    /// Cached or not.
    pub prompt_tokens: u64,
    /// `None` where the reply does not say what its prompt cost.
    pub prompt_cost: Option<f64>,
}

/// A cleanup or its undo, with the context's tokens before and after.
pub type TokenChange = (Time, [u64; 2]);

#[derive(Debug, Default, PartialEq)]
pub struct TokensSaved {
    pub tokens: u64,
    /// At the average price of each call's prompt. `None` where no such call has a price.
    pub dollars: Option<f64>,
}

impl TokensSaved {
    /// Adds one session. Both lists are oldest first.
    pub fn add(&mut self, changes: &[TokenChange], calls: &[ModelCall], since: Option<Time>) {
        let mut changes = changes.iter().peekable();
        let mut left_out = 0u64;
        let mut expected = 0u64;
        for call in calls {
            while let Some(&(_, [before, after])) = changes.next_if(|(at, _)| *at <= call.at) {
                left_out = (left_out + before).saturating_sub(after);
                expected = (expected + after).saturating_sub(before).max(after);
            }
            // A reset or a compaction has come between, which would have taken that history too.
            if call.prompt_tokens < expected * 2 / 3 {
                left_out = 0;
            }
            expected = call.prompt_tokens;
            let saved = left_out.min(LARGEST_REQUEST.saturating_sub(call.prompt_tokens));
            if saved == 0 || Some(call.at) < since {
                continue;
            }
            self.tokens += saved;
            if let Some(cost) = call.prompt_cost {
                *self.dollars.get_or_insert_default() +=
                    cost * saved as f64 / call.prompt_tokens.max(1) as f64;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The calls are at 10, 20, 30 and so on, and a thousand tokens cost a dollar.
    fn saved(changes: &[(i64, [u64; 2])], prompts: &[u64]) -> TokensSaved {
        let calls = prompts
            .iter()
            .zip(1..)
            .map(|(&prompt_tokens, number)| ModelCall {
                at: Time(number * 10),
                prompt_tokens,
                prompt_cost: Some(prompt_tokens as f64 / 1e3),
            });
        let changes: Vec<_> = changes
            .iter()
            .map(|&(at, tokens)| (Time(at), tokens))
            .collect();
        let mut saved = TokensSaved::default();
        saved.add(&changes, &calls.collect::<Vec<_>>(), None);
        saved
    }

    #[test]
    fn each_later_call_saves_what_all_cleanups_before_it_took_out() {
        let changes = [(15, [50_000, 20_000]), (35, [40_000, 20_000])];
        let expected = TokensSaved {
            tokens: 110_000,
            dollars: Some(110.0),
        };
        assert_eq!(saved(&changes, &[65_000, 35_000, 55_000, 35_000]), expected);
    }

    #[test]
    fn nothing_is_saved_after_an_undo_or_a_reset_or_past_the_window() {
        let cleanup = (15, [50_000, 20_000]);
        let undo = (25, [20_000, 50_000]);
        assert_eq!(
            saved(&[cleanup, undo], &[65_000, 35_000, 65_000]).tokens,
            30_000
        );
        assert_eq!(saved(&[cleanup], &[65_000, 35_000, 15_000]).tokens, 30_000);
        assert_eq!(saved(&[cleanup], &[65_000, 170_000]).tokens, 10_000);
    }
}
