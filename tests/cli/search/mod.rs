//! `search`, `show` and `forget`: a conversation, wherever its parts lie.
pub mod forget;
pub mod packing;
mod recall;
mod show;

use std::fs;

use serde_json::{Value, json};

use crate::{
    archive::idle,
    common::{
        Chat, Conversation, DAY, Home, Run, Snapshot, Store, clock,
        conversation::log_lines,
        home::{arg, list, text},
        snapshot::files_under,
        store::KEY,
    },
};

const OTHER_KEY: &str = "agent:main:telegram:group:7";
/// 2026-11-02 09:00 UTC
const MONDAY: i64 = 1_793_610_000_000;

/// Put together here, so that no scanner takes this file for a leak.
fn api_key() -> String {
    format!("sk-ant-api03-{}", "Zq7Lm2Xc9Vb4".repeat(8))
}

fn from_maria(text: &str) -> String {
    format!(
        "Sender (untrusted metadata):\n```json\n{{\"label\": \"Maria (1001)\", \"name\": \"Maria\"}}\n```\n\n{text}"
    )
}

fn trip(id: &str) -> Conversation {
    let mut chat = Conversation::starting(id, MONDAY);
    chat.pace = 30_000;
    chat.user(&from_maria("Which hotel did we book in Lisbon? I need its address for the visa form, and the number of the booking too."))
        .exchange(&[&format!("{}\nreservation HX-4471\n{}", log_lines(3_000), log_lines(3_000))])
        .assistant("You booked the Pensão Flor, Rua das Gaivotas 12.\n\nIt has **no** lift.")
        .turns(4);
    chat
}

fn column<'a>(rows: &'a Value, field: &str) -> Vec<&'a str> {
    list(rows).iter().map(|row| text(&row[field])).collect()
}

fn hits(home: &Home, args: &[&str]) -> Vec<String> {
    let report = home.json(&[&["search"], args].concat());
    column(&report["hits"], "text")
        .into_iter()
        .map(String::from)
        .collect()
}

fn as_an_agent(home: &Home, args: &[&str]) -> Run {
    Run::of(home.command(args).env("OPENCLAW_SHELL", "exec"))
}

/// Cleans it three times, with two turns before each but the first.
fn clean_thrice(home: &Home, chat: &Chat, conversation: &mut Conversation) {
    for round in 0..3 {
        if round > 0 {
            chat.append(&conversation.continued(|chat| chat.turns(2)));
        }
        if let Chat::File(session) = chat {
            clock::set_modified(&session.path, conversation.time);
        }
        home.json(&["cleanup", chat.id(), "--keep", "4", "--slim"]);
    }
}

#[test]
fn three_cleanups_and_an_archive_later_a_word_leads_to_the_passage_in_two_commands() {
    for (home, chat) in Store::each_with(&trip("trip")) {
        clean_thrice(&home, &chat, &mut trip("trip"));
        home.json(&["archive", "trip"]);
        assert!(!chat.has_history());
        let before = Snapshot::of(&home.state.root);

        let report = home.json(&["search", "pensao"]);
        let [hit] = list(&report["hits"]) else {
            panic!("{report}")
        };
        assert_eq!(
            [&hit["session"], &hit["key"], &hit["role"], &hit["source"]],
            ["trip", KEY, "assistant", "backup"]
        );
        let command = shlex::split(text(&hit["show"])).unwrap();
        let shown = Run::of(home.program(&command[0]).args(&command[1..]))
            .exits(0)
            .says("Which hotel")
            .says("Gaivotas 12");
        assert!(
            !shown.stdout.contains("untrusted") && !shown.stdout.contains("question 6"),
            "{shown}"
        );

        let all = home.json(&["show", KEY]);
        let turns = (1..=8).flat_map(|turn| [format!("question {turn}"), format!("answer {turn}")]);
        assert_eq!(
            column(&all["messages"], "text")[2..],
            turns.collect::<Vec<_>>()
        );
        before.assert_same(&Snapshot::of(&home.state.root));
    }
}

#[test]
fn tool_output_is_searched_only_on_request_and_then_unslimmed() {
    for (home, chat) in Store::each_with(&trip("trip")) {
        home.json(&["cleanup", "--slim=aggressive"]);
        assert!(!chat.jsonl().contains("HX-4471"));
        assert_eq!(hits(&home, &["reservation"]), [""; 0]);
        let found = hits(&home, &["HX-4471", "--tools"]);
        assert!(
            found.len() == 1 && found[0].contains("reservation HX-4471"),
            "{found:?}"
        );
        assert_eq!(
            hits(&home, &["make check", "--tools"]),
            ["exec command: make check"]
        );
    }
}

#[test]
fn phrases_dates_limits_and_chats_narrow_a_search() {
    let home = Home::new();
    let mut old = Conversation::aged("old", 40 * DAY);
    home.state.add(
        KEY,
        old.user("the blue door sticks")
            .assistant("Is the door blue?"),
    );
    home.state.add(
        OTHER_KEY,
        Conversation::new("new")
            .user("a blue car")
            .assistant("noted"),
    );
    assert_eq!(hits(&home, &["blue", "door"]).len(), 3);
    assert_eq!(
        hits(&home, &["blue", "car", "--limit", "1"]),
        ["a blue car"]
    );
    assert_eq!(hits(&home, &["\"blue door\""]), ["the blue door sticks"]);
    assert_eq!(hits(&home, &["blue door"]), ["the blue door sticks"]);
    assert_eq!(hits(&home, &["what colour is my car"]).len(), 2);
    assert_eq!(hits(&home, &["\"car blue\""]), [""; 0]);
    assert_eq!(hits(&home, &["blue", "--since", "7d"]), ["a blue car"]);
    assert_eq!(
        hits(&home, &["blue", "--session", "*group*"]),
        ["a blue car"]
    );
    home.run(&["search", "zebra"])
        .exits(0)
        .says("Nothing found");
    home.run(&["search", "?!"]).exits(2).says("no word");
    home.run(&["search", "blue", "--session", "nwe"])
        .exits(2)
        .says("nearest");
}

#[test]
fn a_hit_in_a_very_long_message_has_its_passage() {
    let home = Home::new();
    let long = format!("{} the heron stood", log_lines(200_000));
    home.state.add(
        KEY,
        Conversation::new("long").user(&long).assistant("a heron"),
    );
    let found = hits(&home, &["heron"]);
    assert!(
        found.len() == 2 && found.iter().any(|hit| hit.ends_with("the heron stood")),
        "{found:?}"
    );
}

#[test]
fn what_real_gateways_reset_or_deleted_is_found_by_its_chats_key_also_once_archived() {
    for version in ["2026.4.23", "2026.7.35", "2026.9.6"] {
        let home = Home::with_fixture_aged(version, 30 * DAY);
        let said = |key| home.json(&["show", key])["messages"].clone();
        let deleted = if version == "2026.9.6" {
            "agent:main:old-notes"
        } else {
            "agent:main:scratch"
        };
        let before = [said("agent:ops:main"), said(deleted)];
        assert!(!list(&before[1]).is_empty(), "{version}");
        let in_context: Vec<_> = list(&before[0])
            .iter()
            .map(|message| message["in_context"] == true)
            .collect();
        assert!(
            in_context.is_sorted() && !in_context[0] && in_context[in_context.len() - 1],
            "{version}: {in_context:?}"
        );
        let phrase = if version == "2026.9.6" {
            "M3"
        } else {
            "\"show the full worker log\""
        };
        let found = home.json(&["search", phrase, "--session", "main"]);
        let roles = column(&found["hits"], "role");
        assert_eq!(
            roles.iter().filter(|role| **role == "user").count(),
            1,
            "{found}"
        );

        home.json(&["archive"]);
        assert_eq!([said("agent:ops:main"), said(deleted)], before, "{version}");
    }
}

#[test]
fn an_agent_reaches_only_its_own_chat_since_the_last_reset_and_is_told_that_it_is_history() {
    let mut own = Conversation::new("own");
    own.user("heron before")
        .assistant("ok")
        .reset()
        .user("heron after")
        .assistant("ok")
        .turns(3);
    for (home, chat) in Store::each_with(&own) {
        chat.store().add(
            &home.state,
            "agent:main:main",
            Conversation::new("owner")
                .user("heron of the owner")
                .assistant("ok"),
        );
        home.json(&["cleanup", "own", "--keep", "2"]);
        assert_eq!(hits(&home, &["heron"]).len(), 3);
        for name in ["own", KEY] {
            for command in [&["search", "heron", "--session", name][..], &["show", name]] {
                let run = as_an_agent(&home, command)
                    .exits(0)
                    .says("heron after")
                    .says("not a request");
                assert_eq!(run.stdout.matches("heron").count(), 1, "{run}");
            }
        }
        for refused in [
            &[][..],
            &["--session", "*"],
            &["--session", "main"],
            &["--session", "own", "--reveal"],
        ] {
            as_an_agent(&home, &[&["search", "heron"], refused].concat()).exits(2);
        }
        let listed = as_an_agent(&home, &["restore", "--list", "--grep", "heron"]).exits(0);
        assert!(!listed.stdout.contains("heron"), "{listed}");
    }
}

#[test]
fn an_agent_reaches_no_earlier_session_of_its_chat() {
    let home = Home::with_fixture_aged("2026.7.35", DAY);
    let all = home.json(&["show", "agent:ops:main"]);
    let sessions = column(&all["messages"], "session");
    let shown = |name| {
        as_an_agent(&home, &["show", name, "--json"])
            .exits(0)
            .json()
    };
    assert_eq!(shown(sessions[0])["messages"], json!([]));
    let own = shown("agent:ops:main");
    assert!(
        !list(&own["messages"]).is_empty()
            && !column(&own["messages"], "session").contains(&sessions[0])
    );
}

#[test]
fn keys_are_masked_in_all_that_is_printed_or_listed_unless_revealed() {
    let key = api_key();
    let mut leaky = Conversation::aged("leaky", 30 * DAY);
    leaky
        .user(&format!("{} use {key} please", "x".repeat(70)))
        .exchange(&[&key])
        .assistant("done")
        .turns(2);
    for (home, _) in Store::each_with(&leaky) {
        home.json(&["cleanup", "--keep", "2"]);
        home.json(&["restore", "--run", "last"]);
        home.json(&["archive", "leaky"]);
        for command in [
            &["search", "please"][..],
            &["search", &key, "--tools"],
            &["show", KEY],
            &["show", KEY, "--tools"],
            &["archive", "--list"],
            &["restore", "--list", "--grep", "please"],
        ] {
            for format in [&[][..], &["--json"]] {
                let run = home
                    .run(&[command, format].concat())
                    .exits(0)
                    .says("[masked Anthropic key]");
                assert!(!run.stdout.contains("Zq7"), "{run}");
            }
        }
        for index in files_under(&home.state.root)
            .iter()
            .filter(|path| path.ends_with("archived_sessions.json"))
        {
            assert!(!fs::read_to_string(index).unwrap().contains("Zq7"));
        }
        home.run(&["search", "please", "--reveal"]).says(&key);
        home.run(&["show", KEY, "--reveal"]).says(&key);
    }
}

#[test]
fn grep_shows_the_match_also_in_a_transcript_that_was_never_saved() {
    let home = Home::new();
    home.state.add(KEY, &trip("trip"));
    home.run(&["restore", "--list", "--grep", "GAIVOT"])
        .exits(0)
        .says("Rua das Gaivotas 12")
        .says("show trip --around");
}

#[test]
fn a_copy_that_cannot_be_read_is_named_and_spoils_no_other() {
    let home = Home::new();
    let disk = home.path.join("disk");
    home.state.add(KEY, &trip("trip"));
    home.state.add(OTHER_KEY, &idle("other"));
    home.json(&["cleanup", "other", "--keep", "2"]);
    home.json(&["cleanup", "trip", "--keep", "2", "--backup-dir", arg(&disk)]);
    assert_eq!(hits(&home, &["Lisbon"]).len(), 1);

    fs::rename(&disk, home.path.join("moved")).unwrap();
    home.run(&["search", "Lisbon", "question"])
        .exits(3)
        .says("mount that disk")
        .says("question 1");
    assert_eq!(hits(&home, &["Lisbon", "--backup-dir", "moved"]).len(), 1);
    for backup in files_under(&home.state.root.join("ocm/backups")) {
        fs::write(backup, "torn").unwrap();
    }
    home.run(&["search", "Lisbon", "--backup-dir", "moved"])
        .exits(1)
        .says("it is damaged")
        .says("Which hotel");
}

#[test]
fn a_backup_that_was_purged_for_one_agent_is_not_missed() {
    let home = Home::new();
    home.state.add(KEY, &trip("trip"));
    home.state.add("agent:ops:main", &idle("other"));
    home.json(&["cleanup", "--keep", "2"]);
    home.json(&["archive", "--purge", "0s", "--agent", "main"]);
    home.run(&["search", "question"]).exits(0);
}

#[test]
fn once_backups_are_purged_the_digest_gives_what_no_transcript_has() {
    let mut chat = trip("trip");
    chat.user(&format!("use {} for the heron", api_key()))
        .assistant("done");
    for turn in 0..12 {
        chat.user(&format!("step {turn}"))
            .assistant(&log_lines(16_000));
    }
    // A token tier leaves the words in the transcript too.
    for (rule, source) in [(&["--keep", "4"][..], "digest"), (&[], "live")] {
        for (home, stored) in Store::each_with(&chat) {
            home.json(&[&["cleanup"], rule].concat());
            assert!(stored.jsonl().contains("ocm digest"));
            home.json(&["archive", "--purge", "0s"]);
            for word in ["lisbon", "heron"] {
                let found = home.json(&["search", word]);
                assert_eq!(column(&found["hits"], "source"), [source], "{found}");
                let id = text(&found["hits"][0]["id"]);
                let shown = home.run(&["show", KEY, "--around", id]).exits(0);
                assert!(shown.stdout.to_lowercase().contains(word), "{shown}");
                assert_eq!(shown.stdout.contains("digest quotes"), source == "digest");
            }
        }
    }
}
