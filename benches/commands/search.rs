//! `search`, beside tools that only count matches or unpack, and the backups of a chat that is cleaned often.
use std::io::Write;

use serde_json::{Value, json};

use crate::{
    common::{
        Chat, Conversation, DAY, Database, Home, Store, clock,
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
fn cleaned_often(home: &Home, store: Store, times: u64, bytes: u64, cleanup: &[&str]) -> usize {
    let mut conversation = Conversation::aged("year", 400 * DAY);
    let chat = store.add(&home.state, "agent:main:main", &conversation);
    let mut whole = zstd::Encoder::new(Vec::new(), 3).unwrap();
    for round in 0..scaled(times) {
        conversation.records.clear();
        conversation = Generator::new(conversation, round).bytes(bytes);
        whole.write_all(conversation.jsonl().as_bytes()).unwrap();
        chat.append(&conversation.records);
        match &chat {
            Chat::File(session) => clock::set_modified(&session.path, conversation.time),
            Chat::Rows { database, .. } => compress_newest(database, conversation.records.len()),
        }
        succeed(ocm(home, cleanup));
    }
    whole.finish().unwrap().len()
}

/// As OpenClaw stores an event where that saves a tenth: as a frame, with an outline of it.
fn compress_newest(database: &Database, events: usize) {
    let mut compressor = zstd::bulk::Compressor::new(1).unwrap();
    compressor.include_checksum(true).unwrap();
    let newest = "SELECT rowid FROM transcript_events ORDER BY seq DESC LIMIT ?";
    let mut connection = database.connect();
    let transaction = connection.transaction().unwrap();
    for row in database.column::<i64>(newest, [events as i64]) {
        let read = "SELECT event_json FROM transcript_events WHERE rowid = ?";
        let line: String = transaction
            .query_row(read, [row], |row| row.get(0))
            .unwrap();
        let frame = compressor.compress(line.as_bytes()).unwrap();
        let mut event: Value = serde_json::from_str(&line).unwrap();
        for bulk in ["content", "details", "usage"] {
            event["message"][bulk].take();
        }
        let bytes = line.len();
        let outline = json!({
            "version": 1, "report": {"kind": "canonical", "entry": event},
            "navigation": event, "reset": event, "model": event,
            "modelBytes": bytes, "modelWithoutCheckpointBytes": bytes, "withoutCustomDataBytes": bytes,
        })
        .to_string();
        if frame.len() + outline.len() <= bytes - bytes / 10 {
            let update = "UPDATE transcript_events SET event_json = NULL, event_zstd = ?, navigation_json = ? WHERE rowid = ?";
            transaction.execute(update, (frame, outline, row)).unwrap();
        }
    }
    transaction.commit().unwrap();
}

pub fn year_of_backups() {
    let home = &Home::new();
    cleaned_often(
        home,
        Store::Files,
        365,
        300_000,
        &["cleanup", "--keep", "200"],
    );
    let line = "find .openclaw/ocm/backups -name '*.zst' | xargs zstd -dcq >/dev/null";
    race(home, "zstd -d", line, 2.0);
    succeed(ocm(home, &["archive"]));
    race(home, "zstd -d, once packed", line, 2.0);
}

/// Three cleanups a day for a year, by the default tiers.
pub fn room_of_backups() {
    for (home, store) in Store::each() {
        room_in(&home, store);
    }
}

fn room_in(home: &Home, store: Store) {
    let once = cleaned_often(home, store, 3 * 365, 60_000, &["cleanup"]) as f64;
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
    for (_, store) in Store::each() {
        undo_in(store);
    }
}

fn undo_in(store: Store) {
    let [quarter, whole] = [91, 365].map(|times| {
        let home = &Home::new();
        cleaned_often(home, store, times, 100_000, &["cleanup", "--keep", "50"]);
        succeed(ocm(home, &["archive"]));
        let listed = home.json(&["restore", "--list"]);
        let oldest = text(&list(&listed["sessions"]).last().unwrap()["run"]);
        let seconds = measure::seconds(home, ocm(home, &["restore", "--run", oldest]));
        println!("  the oldest of {times} cleanups: {seconds:.2} s");
        seconds
    });
    println!("  {:.1} times as long for 4 times as many", whole / quarter);
}
