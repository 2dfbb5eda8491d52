//! What the environment chooses: the binary, the peers, the number of runs and the scale.
use std::{env, fmt, path::PathBuf, sync::LazyLock, thread};

use crate::common::home::BINARY;

pub struct Settings {
    pub binary: PathBuf,
    pub runs: usize,
    pub scale: f64,
}

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings {
    binary: path_from("BENCH_BINARY").unwrap_or(BINARY.into()),
    runs: env::var("BENCH_RUNS").map_or(5, |runs| runs.parse().expect("BENCH_RUNS is a count")),
    scale: env::var("BENCH_SCALE")
        .map_or(1.0, |scale| scale.parse().expect("BENCH_SCALE is a number")),
});

impl fmt::Display for Settings {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        write!(
            out,
            "{} on {cores} cores; medians of {} alternating runs; scale {}",
            self.binary.display(),
            self.runs,
            self.scale
        )
    }
}

/// A size or a count at the chosen scale.
pub fn scaled(amount: u64) -> u64 {
    (amount as f64 * SETTINGS.scale).ceil() as u64
}

fn path_from(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(|path| std::path::absolute(path).unwrap())
}

/// Says so where a peer is not given.
pub fn peer(variable: &str) -> Option<PathBuf> {
    path_from(variable).or_else(|| {
        println!("  {variable} is not set, so that peer is left out");
        None
    })
}
