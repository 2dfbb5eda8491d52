//! Times the binary beside the plain tools that set its goals. `benches/README.md` says how to run it.
#[path = "../../tests/common/mod.rs"]
mod common;

mod files;
mod measure;
mod populate;
mod race;
mod replay;
mod search;
mod settings;
mod shapes;
mod sqlite;
mod usage;

use std::{process::ExitCode, sync::atomic::Ordering};

use common::{
    Conversation,
    generate::{Generator, Mix},
};
use measure::HAS_FAILED;
use populate::MB;

const CASES: &[(&str, fn())] = &[
    ("mix", mix),
    ("cleanup-10mb", || files::cleanup_one(10_100_000)),
    ("cleanup-100mb", || files::cleanup_one(100 * MB)),
    ("cleanup-444mb", || files::cleanup_one(444 * MB)),
    ("cleanup-1gb", || files::cleanup_one(1_000 * MB)),
    ("cleanup-fleet", files::cleanup_fleet),
    ("cleanup-nothing", || files::nothing_to_do(&["cleanup"])),
    ("schedule-idle", || {
        files::nothing_to_do(&["schedule", "--run"])
    }),
    ("replay-histories", replay::histories),
    ("replay-transcripts", replay::transcripts),
    ("scan-fleet", files::scan_fleet),
    ("stats-fleet", usage::stats_fleet),
    ("doctor-fleet", usage::doctor_fleet),
    ("archive-sessions", || files::archive_small_files(true)),
    ("archive-leftovers", || files::archive_small_files(false)),
    ("archive-memory", files::archive_memory),
    ("restore-100mb", files::restore_one),
    ("search-fleet", search::fleet),
    ("search-archived", search::archived),
    ("search-backups", search::year_of_backups),
    ("backups-room", search::room_of_backups),
    ("backups-undo", search::undo_of_the_oldest),
    ("sqlite-cleanup", sqlite::cleanup),
    ("sqlite-locks", sqlite::locks),
    ("sqlite-undo", sqlite::long_undo),
    ("sqlite-scan", sqlite::scan),
    ("plugin", sqlite::plugin),
    ("shape-index", || shapes::survey(&shapes::INDEX)),
    ("shape-sessions", || shapes::survey(&shapes::SESSIONS)),
    ("shape-records", || shapes::survey(&shapes::RECORDS)),
    ("shape-records-kept", shapes::keep_most_records),
    ("shape-record", || shapes::survey(&shapes::RECORD)),
    ("shape-array", || shapes::survey(&shapes::ARRAY)),
    ("shape-runs", || shapes::survey(&shapes::RUNS)),
    ("shape-database", || shapes::survey(&shapes::DATABASE)),
];

fn mix() {
    let mix = Mix::of(&Generator::new(Conversation::new("mix"), 1).records(20_000));
    mix.assert_real();
    let [tool_text, details, images] =
        [mix.tool_text, mix.details, mix.images].map(|share| share * 100.0);
    println!(
        "  records of {} B at the median, {} B at p90, {} B at p99",
        mix.median, mix.p90, mix.p99
    );
    println!(
        "  {tool_text:.0}% tool text, {details:.0}% details, {images:.0}% images; zstd ratio {:.1}",
        mix.zstd_ratio
    );
}

fn main() -> ExitCode {
    let (flags, names): (Vec<_>, Vec<_>) = std::env::args()
        .skip(1)
        .partition(|arg| arg.starts_with("--"));
    // `cargo test --all-targets` runs it too, without `--bench`.
    if !flags.iter().any(|flag| flag == "--bench") {
        return ExitCode::SUCCESS;
    }
    let selects = |name: &String, case: &str| case == name || case.starts_with(&format!("{name}-"));
    if let Some(unknown) = names
        .iter()
        .find(|name| !CASES.iter().any(|(case, _)| selects(name, case)))
    {
        let known: Vec<_> = CASES.iter().map(|(case, _)| *case).collect();
        eprintln!("no case {unknown}; there are {}", known.join(", "));
        return ExitCode::FAILURE;
    }
    println!("{}", *settings::SETTINGS);
    for (case, run) in CASES
        .iter()
        .filter(|(case, _)| names.is_empty() || names.iter().any(|name| selects(name, case)))
    {
        println!("\n{case}");
        HAS_FAILED.fetch_or(std::panic::catch_unwind(run).is_err(), Ordering::Relaxed);
    }
    if HAS_FAILED.load(Ordering::Relaxed) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    }
}
