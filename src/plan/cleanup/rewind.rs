//! Takes the newest turns out, for a chat that they have poisoned.
use super::Cleanup;
use crate::{
    support::{
        error::{Problem, Result},
        text::plural,
    },
    transcript::{Kind, Role},
};

impl Cleanup<'_> {
    pub(super) fn rewind(&mut self, turns: usize) -> Result<()> {
        let branch = self.before;
        // OpenClaw wipes a transcript without an answer, and a summary cannot be taken apart.
        let first_answer = branch.said_by(Role::Assistant).next().unwrap_or(usize::MAX);
        let openers: Vec<_> = branch
            .said_by(Role::User)
            .rev()
            .take_while(|&position| position > first_answer && position >= branch.context_from)
            .take(turns)
            .collect();
        let Some(&start) = openers.get(turns - 1) else {
            let message = format!(
                "{} of it can be taken out, not {turns}: the first answer must stay, and so must what a summary holds",
                plural(openers.len(), "turn")
            );
            return Err(Problem::new("", message)
                .hint("give a lower number, or send /new in the chat to start afresh"));
        };
        for position in start..branch.path.len() {
            if !matches!(
                branch.record(position).kind,
                Kind::Setting | Kind::Compaction | Kind::Reset
            ) {
                self.remove(position);
            }
        }
        Ok(())
    }
}
