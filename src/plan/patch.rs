//! A few changes to a transcript of any length. The records that stay as they are take no memory.
use std::{collections::BTreeMap, io};

use crate::{
    plan::draft::{Layout, Step},
    transcript::Transcript,
};

pub struct Patch<'t> {
    transcript: &'t Transcript<'t>,
    changed: BTreeMap<usize, Step<'t>>,
    /// By the index of the record that they go before.
    added: BTreeMap<usize, Vec<Step<'t>>>,
    taken: Vec<usize>,
}

impl<'t> Patch<'t> {
    pub fn of(transcript: &'t Transcript<'t>) -> Self {
        Self {
            transcript,
            changed: BTreeMap::new(),
            added: BTreeMap::new(),
            taken: Vec::new(),
        }
    }

    pub fn record(&mut self, index: usize) -> &mut Step<'t> {
        self.changed
            .entry(index)
            .or_insert_with(|| Step::copy(self.transcript, index))
    }

    pub fn add_before(&mut self, index: usize, step: Step<'t>) {
        self.added.entry(index).or_default().push(step);
    }

    /// How far the additions move this record down.
    pub fn shift_of(&self, index: usize) -> usize {
        self.added
            .range(..=index)
            .map(|(_, steps)| steps.len())
            .sum()
    }

    /// Takes a record out of its place.
    pub fn take(&mut self, index: usize) -> Step<'t> {
        self.taken.push(index);
        Step::copy(self.transcript, index)
    }

    pub fn into_steps(mut self) -> impl Iterator<Item = Step<'t>> {
        let (transcript, count) = (self.transcript, self.transcript.records.len());
        (0..=count).flat_map(move |index| {
            let stays = index < count && !self.taken.contains(&index);
            let own = stays.then(|| {
                self.changed
                    .remove(&index)
                    .unwrap_or_else(|| Step::copy(transcript, index))
            });
            self.added.remove(&index).into_iter().flatten().chain(own)
        })
    }

    pub fn write_to(self, out: &mut dyn io::Write) -> io::Result<()> {
        Layout::of(self.transcript).write(self.into_steps(), out)
    }
}
