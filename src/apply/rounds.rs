//! Works through a list in batches, and tries again what was busy or did not fit on the disk.
use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use indicatif::ProgressBar;

use crate::error::{Result, Retry};

/// So many fit in memory, and can be locked, committed and unlocked well within the time for which the locks hold.
const BATCH_ITEMS: usize = 12_000;
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// `attempt` gets the numbers of a batch, and returns an outcome for each. The result has the last outcome of every item.
pub fn until_settled<T>(
    weights: &[u64],
    batch_weight: u64,
    wait: Duration,
    bar: &ProgressBar,
    mut attempt: impl FnMut(&[usize], &ProgressBar) -> Vec<T>,
    retry_of: impl Fn(&T) -> Option<Retry>,
) -> Vec<T> {
    let mut outcomes: Vec<Option<T>> = weights.iter().map(|_| None).collect();
    let mut pass = |outcomes: &mut [Option<T>], numbers: &[usize], bar: &ProgressBar| {
        let (mut weight, mut count) = (0, 0);
        let fits = |&a: &usize, &b: &usize| {
            (weight, count) = (weight + weights[a], count + 1);
            let fits = weight + weights[b] <= batch_weight && count < BATCH_ITEMS;
            (weight, count) = if fits { (weight, count) } else { (0, 0) };
            fits
        };
        for batch in numbers.chunk_by(fits) {
            batch.iter().zip(attempt(batch, bar)).for_each(|(&number, outcome)| outcomes[number] = Some(outcome));
        }
    };
    let waiting = |outcomes: &[Option<T>], retry| -> Vec<usize> {
        (0..outcomes.len()).filter(|&at| outcomes[at].as_ref().and_then(&retry_of) == Some(retry)).collect()
    };
    pass(&mut outcomes, &(0..weights.len()).collect::<Vec<_>>(), bar);

    // What did not fit together may fit a few at a time, smallest first, as each frees room for the next.
    let mut size = 1;
    while size > 0 && weights.len() > 1 {
        let mut cramped = waiting(&outcomes, Retry::WithRoom);
        cramped.sort_by_key(|&number| weights[number]);
        let batch = &cramped[..size.min(cramped.len())];
        pass(&mut outcomes, batch, &ProgressBar::hidden());
        size = if waiting(&outcomes, Retry::WithRoom).len() < cramped.len() { size * 2 } else { batch.len() / 2 };
    }

    let started = Instant::now();
    loop {
        let busy = waiting(&outcomes, Retry::WhenIdle);
        if busy.is_empty() || started.elapsed() >= wait {
            return outcomes.into_iter().flatten().collect();
        }
        bar.set_message("waiting for a busy session");
        sleep(RETRY_AFTER);
        pass(&mut outcomes, &busy, &ProgressBar::hidden());
    }
}

/// Takes each item that has not failed yet through one more step.
pub fn sift<'s, T: 's>(slots: impl IntoIterator<Item = &'s mut Result<T>>, mut step: impl FnMut(&mut T) -> Result<()>) {
    for slot in slots {
        if let Ok(Err(problem)) = slot.as_mut().map(&mut step) {
            *slot = Err(problem);
        }
    }
}
