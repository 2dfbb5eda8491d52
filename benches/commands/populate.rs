//! Fills state folders with generated sessions, too many or too large for the tests' builders.
use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use serde_json::{Map, Value, json};

use crate::{
    common::{Conversation, DAY, Home, State, clock, generate::Generator, prose::Prose},
    settings::scaled,
};

pub const MB: u64 = 1_000_000;
/// A session over this has a tier, so a scaled-down case still has work to do.
pub const OVER_A_TIER: u64 = 2_100_000;

/// Old enough for `archive`, and not a main session.
pub fn idle(number: usize) -> (String, Conversation) {
    let id = format!(
        "{:08x}-0000-4000-8000-{number:012}",
        (number as u32).wrapping_mul(0x9e37_79b1)
    );
    (
        format!("telegram:direct:{number}"),
        Conversation::aged(&id, 30 * DAY),
    )
}

pub fn size_of(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |file| file.len())
}

/// Writes an agent's sessions and their index. `write` is given each session's number, conversation and file.
pub fn sessions(
    state: &State,
    agent: &str,
    numbers: std::ops::Range<usize>,
    write: impl Fn(usize, Conversation, &mut BufWriter<File>) -> Conversation + Sync,
) -> Vec<PathBuf> {
    fs::create_dir_all(state.sessions_dir(agent)).unwrap();
    let add = |number| {
        let (name, conversation) = idle(number);
        let path = state
            .sessions_dir(agent)
            .join(format!("{}.jsonl", conversation.id));
        let mut file = BufWriter::new(File::create(&path).unwrap());
        let conversation = write(number, conversation, &mut file);
        file.flush().unwrap();
        clock::set_modified(&path, conversation.time);
        let mut entry = conversation.entry();
        entry["sessionFile"] = json!(path);
        (path, (format!("agent:{agent}:{name}"), entry))
    };
    let (paths, entries): (Vec<_>, Vec<_>) = numbers.into_par_iter().map(add).unzip();
    state.write_index(agent, &Value::Object(Map::from_iter(entries)));
    paths
}

/// Sessions with the real mix, of at least these sizes.
pub fn real_sessions(state: &State, agent: &str, first: usize, sizes: &[u64]) -> Vec<PathBuf> {
    sessions(
        state,
        agent,
        first..first + sizes.len(),
        |number, conversation, file| {
            Generator::new(conversation, number as u64).write(sizes[number - first], file)
        },
    )
}

/// Sessions of one short turn with a tool call: about 3 kB each.
pub fn small_sessions(state: &State, count: u64) -> Vec<PathBuf> {
    sessions(
        state,
        "main",
        0..count as usize,
        |number, mut conversation, file| {
            let mut prose = Prose(fastrand::Rng::with_seed(number as u64));
            conversation
                .user(&prose.request(80))
                .exchange(&[&prose.log(500)])
                .assistant(&prose.reply(200));
            file.write_all(conversation.jsonl().as_bytes()).unwrap();
            conversation
        },
    )
}

/// 15 agents, 1,500 sessions and 370 MB; each agent has one session in each tier.
pub fn fleet() -> (Home, Vec<PathBuf>) {
    let home = Home::new();
    let sizes = [vec![11 * MB, 5_500_000, 2_500_000], vec![36_000; 97]].concat();
    let agent = |number| {
        real_sessions(
            &home.state,
            &format!("agent{number}"),
            number * sizes.len(),
            &sizes,
        )
    };
    let paths: Vec<_> = (0..scaled(15) as usize).flat_map(agent).collect();
    describe(&paths);
    (home, paths)
}

pub fn describe(paths: &[PathBuf]) {
    let bytes: u64 = paths.iter().map(|path| size_of(path)).sum();
    println!("  {} files, {:.1} MB", paths.len(), bytes as f64 / 1e6);
}

/// Adds sessions of about 2 MB with the real mix to the store, until they hold `bytes`. Gives their ids.
pub fn database_sessions(state: &State, bytes: u64) -> Vec<String> {
    let add = |number| {
        let (name, conversation) = idle(number);
        let conversation = Generator::new(conversation, number as u64).bytes(2 * MB);
        state
            .database("main")
            .add(&format!("agent:main:{name}"), &conversation);
        conversation.id
    };
    (0..bytes.div_ceil(2 * MB) as usize).map(add).collect()
}
