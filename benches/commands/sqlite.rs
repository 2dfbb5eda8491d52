//! The SQLite store's commands, and how long each keeps the gateway from writing.
use std::path::Path;

use crate::{
    common::{Conversation, Database, Home, prose::Prose},
    measure::{DATA_LIMIT, Watched, ocm, succeed},
    populate::{self, MB},
    race::{Race, Rival},
    settings::{SETTINGS, peer, scaled},
};

const KEY: &str = "agent:main:long";
const CLEANUP: &[&str] = &["cleanup", "--keep", "100"];

/// One session of 30,000 events and 160 MB.
fn home_with_long_session() -> (Home, Database) {
    home_with_turns(7_500, 9_400)
}

/// A turn is four events.
fn home_with_turns(turns: u64, output_bytes: usize) -> (Home, Database) {
    let (home, mut conversation) = (Home::new(), Conversation::new("long"));
    let mut prose = Prose(fastrand::Rng::with_seed(1));
    for _ in 0..scaled(turns) {
        conversation
            .user(&prose.request(100))
            .exchange(&[&prose.log(output_bytes)])
            .assistant(&prose.reply(400));
    }
    let database = home.state.database("main");
    database.add(KEY, &conversation);
    println!(
        "  {} events, {:.1} MB",
        conversation.records.len(),
        conversation.jsonl().len() as f64 / 1e6
    );
    (home, database)
}

/// It needs a running gateway, so a script starts one and times just the command.
fn openclaw_compact(home: &Home, database: &Database, node: &Path, package: &Path) -> f64 {
    let mut command = home.program(node);
    command.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/benches/openclaw-compact.mjs"
    ));
    command
        .args([package, &database.path])
        .args([KEY, "100"])
        .env("NODE_COMPILE_CACHE", home.path.join("compile-cache"));
    succeed(command).stdout.trim().parse().unwrap()
}

pub fn cleanup() {
    let (home, database) = &home_with_long_session();
    let rival = peer("BENCH_OPENCLAW")
        .zip(peer("BENCH_NODE"))
        .map(|(package, node)| Rival {
            name: "openclaw sessions compact",
            run: Box::new(move || openclaw_compact(home, database, &node, &package)),
        });
    let effect = || database.count("transcript_events", "long") <= 101;
    Race {
        home,
        args: CLEANUP,
        rivals: rival.into_iter().collect(),
        goal: 0.5,
        effect: Some(&effect),
    }
    .run();
}

/// These need a running gateway, so a script starts one and prints the rows.
pub fn plugin() {
    let Some((package, node)) = peer("BENCH_OPENCLAW").zip(peer("BENCH_NODE")) else {
        return;
    };
    let home = Home::new();
    let mut command = home.program(node);
    command
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/plugin.mjs"))
        .args([&package, &SETTINGS.binary])
        .args([SETTINGS.runs.to_string(), SETTINGS.scale.to_string()])
        .env("NODE_COMPILE_CACHE", home.path.join("compile-cache"));
    print!("{}", succeed(command).stdout);
}

pub fn locks() {
    let (home, _) = &home_with_long_session();
    for args in [
        CLEANUP,
        &["restore", "long"],
        &["archive", "long"],
        &["restore", "long"],
    ] {
        let watched = Watched::run(home, args, DATA_LIMIT);
        println!("  {:<10}{:>8.3} s  {watched}", args[0], watched.seconds);
    }
}

/// Such writes are too long to be made beside a gateway, so none runs.
pub fn long_undo() {
    let (home, database) = &home_with_turns(75_000, 300);
    let events = database.count("transcript_events", "long");
    succeed(ocm(home, CLEANUP));
    let watched = Watched::run(home, &["restore", "long"], DATA_LIMIT);
    println!("  restore   {:>8.3} s  {watched}", watched.seconds);
    assert_eq!(database.count("transcript_events", "long"), events);
}

pub fn scan() {
    let home = &Home::new();
    // Indexes and search text make the file nearly twice as large as its events.
    let sessions = populate::database_sessions(&home.state, scaled(580 * MB)).len();
    println!(
        "  {sessions} sessions, {:.1} MB on disk",
        home.state.database("main").bytes_on_disk() as f64 / 1e6
    );
    let rivals = vec![Rival::shell(
        home,
        "cat",
        "exec cat .openclaw/agents/main/agent/openclaw-agent.sqlite > /dev/null",
    )];
    Race {
        home,
        args: &["scan"],
        rivals,
        goal: 2.0,
        effect: None,
    }
    .run();
}
