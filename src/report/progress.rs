//! A progress bar on stderr, drawn only on a terminal and only for long work.
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::cli::Global;

/// Less than this is done before a bar could be read.
const LONG_WORK_BYTES: u64 = 50_000_000;

pub fn bytes(verb: &'static str, total: u64, global: &Global) -> ProgressBar {
    if global.quiet || total < LONG_WORK_BYTES {
        return ProgressBar::hidden();
    }
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes}")
            .expect("the template is valid");
    ProgressBar::new(total)
        .with_style(style)
        .with_message(verb)
        .with_finish(ProgressFinish::AndClear)
}
