//! Real faults around a run: a full disk, a closed pipe, a flipped bit, another writer.
use std::{
    fs,
    path::{Path, PathBuf},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{
    archive::{idle, packs},
    common::{
        Conversation, DAY, Home, Run, Store,
        gateway::wait_until,
        generate::Generator,
        home::{BINARY, arg, row, text},
        interruption::assert_no_debris,
        snapshot::assert_same_bytes,
        store::KEY,
    },
};

fn flip_a_bit(path: &Path, at: impl Fn(usize) -> usize) {
    let mut bytes = fs::read(path).unwrap();
    let at = at(bytes.len());
    bytes[at] ^= 0x10;
    fs::write(path, bytes).unwrap();
}

pub fn about_1_mb() -> Conversation {
    Generator::new(Conversation::aged("chat", 30 * DAY), 6).bytes(1_000_000)
}

#[test]
fn a_flipped_bit_in_a_backup_is_found_before_anything_changes() {
    let places: [fn(usize) -> usize; 3] = [|_| 1, |length| length / 2, |length| length - 1];
    for place in places {
        for (home, _) in Store::each_with(&Conversation::with_turns("chat", 50)) {
            let backup = PathBuf::from(text(
                &row(&home.json(&["cleanup", "--keep", "4"]), "chat")["backup"],
            ));
            flip_a_bit(&backup, place);
            let before = home.state.snapshot();
            home.run(&["restore", "chat"])
                .exits(1)
                .says(arg(backup.file_name().unwrap().as_ref()));
            home.run(&["restore", "chat", "--to", "copy.jsonl"])
                .exits(1);
            before.assert_same(&home.state.snapshot());
            assert!(!home.path.join("copy.jsonl").exists());
        }
    }
}

#[test]
fn a_flipped_bit_in_a_pack_spoils_only_the_session_that_it_hits() {
    let home = Home::new();
    let (hit, spared) = (
        home.state.add(KEY, &about_1_mb()),
        home.state.add("agent:main:b", &idle("spared")),
    );
    let original = spared.bytes();
    home.json(&["archive"]);
    let largest = packs(&home)
        .into_iter()
        .max_by_key(|pack| fs::metadata(pack).unwrap().len())
        .unwrap();
    flip_a_bit(&largest, |length| length / 2);
    let report = home.json_exiting(1, &["restore", "--run", "last"]);
    assert!(row(&report, "chat")["outcome"] == "failed" && !hit.path.exists());
    assert_same_bytes(original, spared.bytes());
}

#[test]
fn a_closed_pipe_neither_stops_the_work_nor_hides_a_failure() {
    for format in [&[][..], &["--json"]] {
        let home = Home::new();
        let session = home.state.add(KEY, &Conversation::with_turns("chat", 10));
        let into_closed_pipe = |args: &[&str]| {
            Run::of(
                home.command(args)
                    .args(format)
                    .stdout(std::io::pipe().unwrap().1),
            )
        };
        for args in [&["scan"][..], &["cleanup", "--keep", "4"]] {
            assert_eq!(into_closed_pipe(args).exits(0).stderr, "");
        }
        assert_eq!(session.transcript().messages().len(), 4);
        session.overwrite(session.text().split_once('\n').unwrap().1);
        into_closed_pipe(&["cleanup", "--keep", "2"]).exits(1);
    }
}

#[test]
fn ctrl_c_ends_a_wait_and_what_was_done_can_be_undone() {
    let home = Home::new();
    let [busy, done] = ["busy", "done"].map(|id| {
        home.state.add(
            &format!("agent:main:{id}"),
            &Conversation::with_turns(id, 10),
        )
    });
    let (original, lock) = (home.state.snapshot().restorable(), busy.lock());
    let mut child = home
        .command(&["cleanup", "--keep", "4", "--wait", "10m"])
        .spawn()
        .unwrap();
    wait_until(|| done.transcript().messages().len() == 4);
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    wait_until(|| child.try_wait().unwrap().is_some());
    assert_ne!(Run::from(child.wait_with_output().unwrap()).code, 0);
    fs::remove_file(lock).unwrap();
    assert_no_debris(&home);
    home.json(&["restore", "--run", "last"]);
    original.assert_same(&home.state.snapshot().restorable());
}

#[test]
fn an_entry_written_during_a_run_is_never_overwritten() {
    for args in [&["cleanup", "--keep", "2"][..], &["archive"]] {
        let home = Home::new();
        let [busy, done] =
            ["busy", "done"].map(|id| home.state.add(&format!("agent:main:{id}"), &idle(id)));
        let lock = busy.lock();
        let child = home.command(args).spawn().unwrap();
        wait_until(|| done.entry().get("totalTokens").is_none());
        let mut index = home.state.index("main");
        index["agent:main:arrived"] = json!({"sessionId": "arrived"});
        index[&busy.key]["sendPolicy"] = json!("deny");
        // All at once, as a gateway writes it.
        let written = home.state.write("index.tmp", format!("{index:#}"));
        fs::rename(written, home.state.index_path("main")).unwrap();
        fs::remove_file(lock).unwrap();
        let run = Run::from(child.wait_with_output().unwrap());
        assert_ne!(run.code, 1, "{run}");
        assert_eq!(
            home.state.entry("agent:main:arrived"),
            json!({"sessionId": "arrived"})
        );
        assert_eq!(busy.entry()["sendPolicy"], "deny");
    }
}

/// Runs a cleanup of a 12 MB transcript, and does `meanwhile` while `ocm` is held still with the file mapped.
#[cfg(target_os = "linux")]
fn while_mapped(
    meanwhile: impl Fn(&crate::common::Session, &mut Conversation),
) -> (Home, crate::common::Session, Run) {
    let mut conversation = Conversation::new("chat");
    conversation.tool_turns(300, &[&crate::common::conversation::log_lines(20_000)]);
    for _ in 0..20 {
        let home = Home::new();
        let session = home.state.add(KEY, &conversation);
        let mut child = home
            .command(&["cleanup", "--keep", "4", "--wait", "0s"])
            .spawn()
            .unwrap();
        let (pid, maps) = (
            Pid::from_child(&child),
            format!("/proc/{}/maps", child.id()),
        );
        let is_mapped = || {
            fs::read_to_string(&maps)
                .unwrap_or_default()
                .lines()
                .any(|map| map.ends_with("/chat.jsonl"))
        };
        wait_until(|| is_mapped() || child.try_wait().unwrap().is_some());
        if child.try_wait().unwrap().is_some() {
            continue;
        }
        kill_process(pid, Signal::STOP).unwrap();
        // A gateway would wait for the lock, so past that point there is nothing to show.
        let is_in_time = is_mapped() && !session.sibling(".lock").exists();
        if is_in_time {
            meanwhile(&session, &mut conversation);
        }
        kill_process(pid, Signal::CONT).unwrap();
        let run = child.wait_with_output().unwrap().into();
        if is_in_time {
            return (home, session, run);
        }
    }
    panic!("the transcript was never seen mapped and unlocked");
}

#[cfg(target_os = "linux")]
#[test]
fn a_transcript_rewritten_shorter_while_mapped_keeps_what_was_written() {
    let rewritten = Conversation::with_turns("chat", 1).jsonl();
    let (home, session, run) =
        while_mapped(|session, _| fs::write(&session.path, &rewritten).unwrap());
    assert!(matches!(run.code, 0 | 1 | 3), "{run}");
    assert_eq!(session.text(), rewritten);
    home.json(&["cleanup", "--keep", "4", "--wait", "0s"]);
    assert_no_debris(&home);
}

#[cfg(target_os = "linux")]
#[test]
fn a_turn_appended_while_the_transcript_is_read_is_not_lost() {
    let (_home, session, run) =
        while_mapped(|session, chat| session.append(&chat.continued(|chat| chat.turns(1))));
    assert!(matches!(run.code, 0 | 3), "{run}");
    assert_eq!(session.transcript().said().last().unwrap(), "answer 301");
}

#[test]
fn a_backup_that_outgrows_the_file_size_limit_changes_nothing() {
    for command in ["cleanup --keep 4", "archive"] {
        for (home, _) in Store::each_with(&about_1_mb()) {
            let before = home.state.snapshot().restorable();
            let limited = format!("trap '' XFSZ; ulimit -f 100; exec \"$0\" {command}");
            Run::of(home.program("sh").args(["-c", &limited, BINARY])).exits(1);
            before.assert_same(&home.state.snapshot().restorable());
            assert_no_debris(&home);
        }
    }
}
