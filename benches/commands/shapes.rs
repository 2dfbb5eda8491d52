//! Every command on unusual state folders, at a quarter of the size and at all of it, to show how time grows.
use std::io::Write;

use serde_json::json;

use crate::{
    common::{
        Conversation, DAY, Home, clock,
        conversation::{jsonl, log_lines},
        generate::Generator,
    },
    measure::{DATA_LIMIT, Watched, ocm, succeed},
    populate::{self, MB, OVER_A_TIER},
    race::Start,
    settings::scaled,
};

pub struct Shape {
    size: u64,
    unit: &'static str,
    /// The record is held whole, so it may take twice its size in memory above the limit, as an index may.
    is_one_record: bool,
    build: fn(&Home, u64),
}

pub const INDEX: Shape = Shape {
    size: 200 * MB,
    unit: "bytes of index",
    is_one_record: false,
    build: index,
};
pub const SESSIONS: Shape = Shape {
    size: 200_000,
    unit: "sessions",
    is_one_record: false,
    build: sessions,
};
pub const RECORDS: Shape = Shape {
    size: 1_000_000,
    unit: "tiny records",
    is_one_record: false,
    build: records,
};
pub const RECORD: Shape = Shape {
    size: 50 * MB,
    unit: "bytes in one record",
    is_one_record: true,
    build: record,
};
pub const ARRAY: Shape = Shape {
    size: 100 * MB,
    unit: "bytes of JSON array",
    is_one_record: false,
    build: array,
};
pub const RUNS: Shape = Shape {
    size: 52,
    unit: "weeks of earlier runs",
    is_one_record: false,
    build: weekly_runs,
};
pub const DATABASE: Shape = Shape {
    size: 5_000 * MB,
    unit: "bytes of database",
    is_one_record: false,
    build: database,
};

/// In an order that gives each something to do.
const STEPS: [(&str, &[&str]); 8] = [
    ("scan", &["scan"]),
    ("stats", &["stats"]),
    ("doctor", &["doctor"]),
    ("cleanup", &["cleanup"]),
    ("undo cleanup", &["restore", "--run", "last"]),
    ("archive", &["archive"]),
    ("restore --list", &["restore", "--list"]),
    ("undo archive", &["restore", "--run", "last"]),
];

pub fn survey(shape: &Shape) {
    let sizes = [scaled(shape.size).div_ceil(4), scaled(shape.size)];
    let linear = sizes[1] as f64 / sizes[0] as f64;
    println!(
        "  {} and {} {}; linear growth is {linear:.1}x",
        sizes[0], sizes[1], shape.unit
    );
    let [small, large] = sizes.map(|size| {
        let home = Home::new();
        (shape.build)(&home, size);
        let index = populate::size_of(&home.state.index_path("main"));
        let held_whole = index + if shape.is_one_record { size } else { 0 };
        let limit = DATA_LIMIT + 2 * held_whole / 1_024;
        let start = Start::save(&home);
        [&[][..], &["--json"]].map(|format| {
            start.restore();
            STEPS.map(|(_, args)| {
                // What only reads can be repeated, and its short times need that.
                let only_reads = matches!(args, ["scan" | "stats" | "doctor"] | [_, "--list"]);
                let watch = |_| Watched::run(&home, &[args, format].concat(), limit);
                let mut runs: Vec<_> = (0..if only_reads { 3 } else { 1 }).map(watch).collect();
                runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
                runs.swap_remove(runs.len() / 2)
            })
        })
    });
    for (step, (name, _)) in STEPS.iter().enumerate() {
        for (format, flag) in ["", " --json"].iter().enumerate() {
            let (small, large) = (&small[format][step], &large[format][step]);
            let shown = if small.failure.is_some() {
                small
            } else {
                large
            };
            let (name, growth) = (format!("{name}{flag}"), large.seconds / small.seconds);
            println!(
                "  {name:<22}{:>8.3} s{:>9.3} s{growth:>6.1}x  {shown}",
                small.seconds, large.seconds
            );
        }
    }
}

/// A rewrite needs most memory where nearly every record stays.
pub fn keep_most_records() {
    let (home, count) = (Home::new(), scaled(RECORDS.size).max(20_000));
    records(&home, count);
    let watch = |args: &[&str]| {
        let watched = Watched::run(&home, args, DATA_LIMIT);
        println!(
            "  {:<22}{:>8.3} s  {watched}",
            args.join(" "),
            watched.seconds
        );
    };
    watch(&["cleanup", "--keep", &(count - 100).to_string()]);
    let session = home
        .state
        .session(&format!("agent:main:{}", populate::idle(0).0));
    session.append(&Conversation::with_turns("later", 1).records[1..]);
    watch(&["restore", "--run", "last"]);
    session.overwrite(session.text().split_once('\n').unwrap().1);
    watch(&["doctor", "--fix"]);
}

/// `count` small sessions, the first of them grown over a tier.
fn sessions(home: &Home, count: u64) {
    let paths = populate::small_sessions(&home.state, count);
    let conversation = Generator::new(populate::idle(0).1, 0).bytes(OVER_A_TIER);
    home.state
        .write_aged(&paths[0], conversation.jsonl(), 30 * DAY);
}

/// The bulk is each entry's cached skills prompt, as in the large indexes that people report.
fn index(home: &Home, bytes: u64) {
    let prompt = log_lines(40_000);
    sessions(home, bytes.div_ceil(prompt.len() as u64 * 33 / 32));
    let mut index = home.state.index("main");
    index
        .as_object_mut()
        .unwrap()
        .values_mut()
        .for_each(|entry| entry["skillsSnapshot"] = json!({"prompt": prompt}));
    home.state.write_index("main", &index);
}

fn records(home: &Home, count: u64) {
    populate::sessions(&home.state, "main", 0..1, |_, mut conversation, file| {
        for role in ["user", "assistant"]
            .iter()
            .cycle()
            .take(count.max(20_000).next_multiple_of(2) as usize)
        {
            conversation.message(json!({"role": role, "content": "ok"}));
            file.write_all(jsonl(&std::mem::take(&mut conversation.records)).as_bytes())
                .unwrap();
        }
        conversation
    });
}

fn record(home: &Home, bytes: u64) {
    let (name, mut conversation) = populate::idle(0);
    // The result holds its output twice. It is among the newest messages, so a cleanup must slim it.
    conversation
        .turns(150)
        .turn(&[&log_lines(bytes.max(5_100_000) as usize / 2)]);
    home.state.add(&format!("agent:main:{name}"), &conversation);
}

fn array(home: &Home, bytes: u64) {
    let conversation = Generator::new(populate::idle(0).1, 0).bytes(bytes.max(OVER_A_TIER));
    let document = serde_json::to_string(&conversation.records).unwrap();
    home.state.write_aged(
        "agents/main/sessions/export.session.json",
        document,
        30 * DAY,
    );
}

/// Each week, one session is cleaned and 200 are archived.
fn weekly_runs(home: &Home, weeks: u64) {
    for week in 0..=weeks as usize {
        let sizes = [vec![OVER_A_TIER], vec![1; 199]].concat();
        populate::real_sessions(&home.state, "main", week * sizes.len(), &sizes);
        if week < weeks as usize {
            succeed(ocm(home, &["cleanup"]));
            succeed(ocm(home, &["archive"]));
        }
    }
}

/// A tenth is transcripts and the rest their traces, as a gateway leaves it.
fn database(home: &Home, bytes: u64) {
    let (ids, database) = (
        populate::database_sessions(&home.state, bytes / 10),
        home.state.database("main"),
    );
    let rows_each = bytes.saturating_sub(database.bytes_on_disk()) / ids.len() as u64 / 12_500;
    ids.iter().for_each(|id| {
        database.add_trace(id, rows_each.max(1) as i64, 12_000, clock::ago(30 * DAY))
    });
    database.add("agent:main:main", &Conversation::with_turns("in-use", 1));
}
