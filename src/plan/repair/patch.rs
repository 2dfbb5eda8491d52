//! A few changes to a transcript of any length. The records that stay as they are take no memory.
use std::{collections::BTreeMap, io};

use crate::{
    plan::draft::{Draft, Step},
    transcript::Transcript,
};

const STEPS_AT_ONCE: usize = 8192;

pub struct Patch<'t> {
    transcript: &'t Transcript<'t>,
    changed: BTreeMap<usize, Step<'t>>,
    /// By the index of the record that they go before.
    added: BTreeMap<usize, Vec<Step<'t>>>,
}

impl<'t> Patch<'t> {
    pub fn of(transcript: &'t Transcript<'t>) -> Self {
        Self { transcript, changed: BTreeMap::new(), added: BTreeMap::new() }
    }

    pub fn record(&mut self, index: usize) -> &mut Step<'t> {
        self.changed.entry(index).or_insert_with(|| Step::copy(self.transcript, index))
    }

    pub fn add_before(&mut self, index: usize, step: Step<'t>) {
        self.added.entry(index).or_default().push(step);
    }

    /// How far the additions move this record down.
    pub fn shift_of(&self, index: usize) -> usize {
        self.added.range(..=index).map(|(_, steps)| steps.len()).sum()
    }

    pub fn write_to(mut self, out: &mut dyn io::Write) -> io::Result<()> {
        let (transcript, count) = (self.transcript, self.transcript.records.len());
        let steps = (0..=count).flat_map(|index| {
            let own =
                (index < count).then(|| self.changed.remove(&index).unwrap_or_else(|| Step::copy(transcript, index)));
            self.added.remove(&index).into_iter().flatten().chain(own)
        });
        write_lines(transcript, steps, out)
    }
}

/// `model` is in JSON Lines, so its drafts can follow one another.
pub fn write_lines<'t>(
    model: &Transcript<'t>,
    steps: impl Iterator<Item = Step<'t>>,
    out: &mut dyn io::Write,
) -> io::Result<()> {
    let mut steps = steps.peekable();
    while steps.peek().is_some() {
        Draft::like(model, steps.by_ref().take(STEPS_AT_ONCE).collect()).write_to(out)?;
    }
    Ok(())
}
