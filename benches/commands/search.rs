//! `search`, beside tools that only count matches or unpack, and the backups of a chat that is cleaned often.
use std::io::Write;

use crate::{
    common::{
        Conversation, DAY, Home, clock,
        generate::Generator,
        home::{list, text},
        snapshot::files_under,
    },
    measure::{self, DATA_LIMIT, Watched, ocm, succeed, verdict},
    populate,
    race::{Race, Rival},
    settings::scaled,
};

/// Words that the generated messages often have, which is the dearer case.
const SEARCH: &[&str] = &["search", "restarted", "the", "billing", "queue"];

fn race(home: &Home, name: &str, line: &str, goal: f64) {
    assert!(home.json(SEARCH)["total"].as_u64() > Some(0));
    Race {
        home,
        args: SEARCH,
        rivals: vec![Rival::shell(home, name, line)],
        goal,
        effect: None,
    }
    .run();
}

pub fn fleet() {
    let (home, _) = &populate::fleet();
    race(
        home,
        "rg -ic",
        "exec rg -ic 'restarted|billing|queue' .openclaw/agents",
        3.0,
    );
}

pub fn archived() {
    let (home, paths) = &populate::fleet();
    succeed(ocm(home, &["archive"]));
    assert!(paths.iter().all(|path| !path.exists()));
    race(
        home,
        "zstd -d",
        "exec zstd -dcq .openclaw/agents/*/sessions/archived/*.zst >/dev/null",
        2.0,
    );
}

/// A main session that gains `bytes` before each cleanup. Gives the size of all of it under `zstd -3`.
fn cleaned_often(home: &Home, times: u64, bytes: u64, cleanup: &[&str]) -> usize {
    let mut conversation = Conversation::aged("year", 400 * DAY);
    let session = home.state.add("agent:main:main", &conversation);
    let mut whole = zstd::Encoder::new(Vec::new(), 3).unwrap();
    for round in 0..scaled(times) {
        conversation.records.clear();
        conversation = Generator::new(conversation, round).bytes(bytes);
        whole.write_all(conversation.jsonl().as_bytes()).unwrap();
        session.append(&conversation.records);
        clock::set_modified(&session.path, conversation.time);
        succeed(ocm(home, cleanup));
    }
    whole.finish().unwrap().len()
}

pub fn year_of_backups() {
    let home = &Home::new();
    cleaned_often(home, 365, 300_000, &["cleanup", "--keep", "200"]);
    let line = "find .openclaw/ocm/backups -name '*.zst' | xargs zstd -dcq >/dev/null";
    race(home, "zstd -d", line, 2.0);
    succeed(ocm(home, &["archive"]));
    race(home, "zstd -d, once packed", line, 2.0);
}

/// Three cleanups a day for a year, by the default tiers.
pub fn room_of_backups() {
    let home = &Home::new();
    let once = cleaned_often(home, 3 * 365, 60_000, &["cleanup"]) as f64;
    let room = || {
        let folders = ["ocm/backups", "ocm/runs"].map(|folder| home.state.root.join(folder));
        let files = folders.iter().flat_map(|folder| files_under(folder));
        files.map(|file| populate::size_of(&file)).sum::<u64>() as f64 / once
    };
    let loose = room();
    let packing = Watched::run(home, &["archive"], DATA_LIMIT);
    println!(
        "  backups and run records, beside the conversation under zstd -3 ({:.1} MB)",
        once / 1e6
    );
    println!(
        "  {loose:.1}x loose, {:.2}x packed, goal 2x: {}",
        room(),
        verdict(room() <= 2.0)
    );
    println!("  packing under ulimit -d {DATA_LIMIT}: {packing}");
}

pub fn undo_of_the_oldest() {
    let [quarter, whole] = [91, 365].map(|times| {
        let home = &Home::new();
        cleaned_often(home, times, 100_000, &["cleanup", "--keep", "50"]);
        succeed(ocm(home, &["archive"]));
        let listed = home.json(&["restore", "--list"]);
        let oldest = text(&list(&listed["sessions"]).last().unwrap()["run"]);
        let seconds = measure::seconds(home, ocm(home, &["restore", "--run", oldest]));
        println!("  the oldest of {times} cleanups: {seconds:.2} s");
        seconds
    });
    println!("  {:.1} times as long for 4 times as many", whole / quarter);
}
