//! Works through a list in batches, and tries again what was busy or did not fit on the disk.
use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use indicatif::ProgressBar;

use super::{
    files::parking::{ParkableFiles, Parking},
    run::Run,
};
use crate::support::error::{Problem, ProblemKind, Result};

/// So many fit in memory, and can be locked, committed and unlocked well within the time for which the locks hold.
const BATCH_ITEMS: usize = 12_000;
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// One piece of work.
pub struct Load<'a> {
    /// Its share of a batch.
    pub weight: u64,
    pub place: Option<ParkableFiles<'a>>,
}

/// The outcome of one piece of work.
pub trait Fallible {
    fn problem(&mut self) -> Option<&mut Problem>;
}

impl<T> Fallible for Result<T> {
    fn problem(&mut self) -> Option<&mut Problem> {
        self.as_mut().err()
    }
}

struct Rounds<'r, T, A> {
    loads: &'r [Load<'r>],
    batch_weight: u64,
    attempt: A,
    outcomes: Vec<Option<T>>,
}

/// `attempt` gets the numbers of a batch, and returns an outcome for each. The result has the last outcome of every load.
pub fn until_settled<T: Fallible>(
    run: &Run,
    loads: &[Load],
    batch_weight: u64,
    bar: &ProgressBar,
    attempt: impl FnMut(&[usize], &ProgressBar) -> Vec<T>,
) -> Vec<T> {
    let mut rounds = Rounds {
        loads,
        batch_weight,
        attempt,
        outcomes: loads.iter().map(|_| None).collect(),
    };
    rounds.pass(&(0..loads.len()).collect::<Vec<_>>(), bar);
    rounds.squeeze();
    let place_of = |&number: &usize| Some((number, loads[number].place?));
    let parking = run.unless_dry(|| {
        Ok(Parking::make_room(
            run,
            rounds.cramped().iter().rev().filter_map(place_of),
        ))
    });
    let parking = parking.ok().flatten().unwrap_or_default();
    if !parking.numbers.is_empty() {
        rounds.pass(&parking.numbers, &ProgressBar::hidden());
        rounds.squeeze();
    }
    rounds.wait_for_busy(run.wait, bar);
    parking.finish();
    for (number, load) in loads.iter().enumerate() {
        if let Some((problem, place)) = rounds.problem(number).zip(load.place) {
            parking.explain(problem, place);
        }
    }

    let outcomes = rounds.outcomes.into_iter();
    outcomes
        .map(|outcome| outcome.expect("the first pass tries every load"))
        .collect()
}

impl<T: Fallible, A: FnMut(&[usize], &ProgressBar) -> Vec<T>> Rounds<'_, T, A> {
    fn pass(&mut self, numbers: &[usize], bar: &ProgressBar) {
        let mut rest = numbers;
        while let Some(&first) = rest.first() {
            let mut weight = self.loads[first].weight;
            let more = rest[1..]
                .iter()
                .take(BATCH_ITEMS - 1)
                .take_while(|&&number| {
                    weight += self.loads[number].weight;
                    weight <= self.batch_weight
                });
            let batch;
            (batch, rest) = rest.split_at(1 + more.count());
            for (&number, outcome) in batch.iter().zip((self.attempt)(batch, bar)) {
                self.outcomes[number] = Some(outcome);
            }
        }
    }

    fn problem(&mut self, number: usize) -> Option<&mut Problem> {
        self.outcomes[number].as_mut()?.problem()
    }

    fn waiting(&mut self, kind: ProblemKind) -> Vec<usize> {
        (0..self.loads.len())
            .filter(|&at| self.problem(at).is_some_and(|problem| problem.kind == kind))
            .collect()
    }

    /// What did not fit, lightest first.
    fn cramped(&mut self) -> Vec<usize> {
        let mut numbers = self.waiting(ProblemKind::NoRoom);
        numbers.sort_by_key(|&number| self.loads[number].weight);
        numbers
    }

    /// What did not fit together may fit a few at a time, smallest first, as each frees room for the next.
    fn squeeze(&mut self) {
        let mut size = usize::from(self.loads.len() > 1);
        while size > 0 {
            let cramped = self.cramped();
            let batch = &cramped[..size.min(cramped.len())];
            self.pass(batch, &ProgressBar::hidden());
            size = if self.cramped().len() < cramped.len() {
                size * 2
            } else {
                batch.len() / 2
            };
        }
    }

    fn wait_for_busy(&mut self, patience: Duration, bar: &ProgressBar) {
        let started = Instant::now();
        loop {
            let busy = self.waiting(ProblemKind::Busy);
            if busy.is_empty() || started.elapsed() >= patience {
                return;
            }
            bar.set_message("waiting for a busy session");
            sleep(RETRY_AFTER);
            self.pass(&busy, &ProgressBar::hidden());
        }
    }
}
