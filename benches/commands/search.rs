//! `search`, beside tools that only count matches or unpack.
use crate::{
    common::{Conversation, DAY, Home, generate::Generator, store::KEY},
    measure::{ocm, succeed},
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

/// A chat that gains about 300 kB a day, and is trimmed each night.
pub fn year_of_backups() {
    let home = &Home::new();
    let mut conversation = Conversation::aged("year", 400 * DAY);
    let session = home.state.add(KEY, &conversation);
    for day in 0..scaled(365) {
        conversation.records.clear();
        conversation = Generator::new(conversation, day).bytes(300_000);
        session.append(&conversation.records);
        crate::common::clock::set_modified(&session.path, conversation.time);
        succeed(ocm(home, &["cleanup", "--keep", "200"]));
    }
    race(
        home,
        "zstd -d",
        "exec zstd -dcq .openclaw/ocm/backups/*/*.zst >/dev/null",
        2.0,
    );
}
