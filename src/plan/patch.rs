//! A new transcript, as changes to the old one. A record that is kept, slimmed or dropped takes one byte.
use std::{collections::BTreeMap, io};

use super::draft::{Layout, Step};
use crate::{config::policy::Slim, transcript::Transcript};

pub struct Patch<'t> {
    transcript: &'t Transcript<'t>,
    /// How far each record is slimmed; `None` for one that is dropped.
    pub kept: Vec<Option<Slim>>,
    /// The first record that the model is sent differently, which voids usage and later signatures.
    pub first_change: Option<usize>,
    changed: BTreeMap<usize, Step<'t>>,
    /// By the index of the record that they go before.
    added: BTreeMap<usize, Vec<Step<'t>>>,
}

impl<'t> Patch<'t> {
    pub fn of(transcript: &'t Transcript<'t>) -> Self {
        Self {
            transcript,
            kept: vec![Some(Slim::None); transcript.records.len()],
            first_change: None,
            changed: BTreeMap::new(),
            added: BTreeMap::new(),
        }
    }

    pub fn keeps(&self, index: usize) -> bool {
        self.kept[index].is_some()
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
        self.kept[index] = None;
        Step::copy(self.transcript, index)
    }

    /// `None` for a record that is dropped.
    pub fn step(&self, index: usize) -> Option<Step<'t>> {
        let slim = (*self.kept.get(index)?)?;
        let changed = self.changed.get(&index).cloned();
        let mut step = changed.unwrap_or_else(|| Step::copy(self.transcript, index));
        step.edit.slim = slim;
        if let Some(first) = self.first_change {
            step.edit
                .void_figures(&self.transcript.records[index], index >= first);
        }
        Some(step)
    }

    #[allow(clippy::wrong_self_convention)]
    pub fn into_steps(&self) -> impl Iterator<Item = Step<'t>> {
        (0..=self.kept.len()).flat_map(|index| {
            let added = self.added.get(&index).into_iter().flatten();
            added.cloned().chain(self.step(index))
        })
    }

    pub fn write_to(&self, out: &mut dyn io::Write) -> io::Result<()> {
        Layout::of(self.transcript).write(self.into_steps(), out)
    }
}
