//! Every writing command on both stores, cut short at each write, sync, rename and commit, and at random moments.
use std::{thread, time::Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::common::{
    Chat, Conversation, DAY, Home, Run, Store, clock,
    conversation::log_lines,
    home::text,
    interruption::{Recovery, Trial},
};

/// Two idle chats: one plain, one with a setting and a trace. A file store has a leftover too.
fn home_with_chats(store: Store) -> (Home, Vec<Chat>) {
    let home = Home::new();
    let add = |id| {
        let key = format!("agent:main:{id}");
        store.add(&home.state, &key, Conversation::aged(id, 30 * DAY).tool_turns(3, &[&log_lines(2_000)]))
    };
    let chats = vec![add("plain"), add("muted")];
    chats[1].edit_entry(json!({"sendPolicy": "deny"}));
    match store {
        Store::Sqlite => home.state.database("main").add_trace("muted", 3, 200, clock::ago(30 * DAY)),
        Store::Files => {
            for name in ["muted.trajectory.jsonl", "plain.jsonl.bak-12-1700000000000"] {
                home.state.write_aged(home.state.sessions_dir("main").join(name), name, 30 * DAY);
            }
        }
    }
    (home, chats)
}

const CLEANUP: &[&str] = &["cleanup", "--keep", "4", "--slim", "--wait", "3s"];
const ARCHIVE: &[&str] = &["archive", "--wait", "3s"];

fn doing(store: Store, args: &[&str]) -> Trial {
    let (home, chats) = home_with_chats(store);
    Trial::new(home, chats, args)
}

fn undoing(store: Store, args: &[&str]) -> Trial {
    let (home, chats) = home_with_chats(store);
    let report = home.json(args);
    Trial::new(home, chats, &["restore", "--run", text(&report["run"]), "--wait", "3s"])
}

/// Two chats with an orphan result each.
#[cfg(debug_assertions)]
fn repairing(store: Store) -> Trial {
    let (home, chats) = home_with_chats(store);
    for chat in &chats {
        let result = json!({"role": "toolResult", "toolCallId": "toolu_none", "content": []});
        let (parent, time) = (chat.transcript().leaf().map(str::to_owned), clock::iso(clock::ago(30 * DAY)));
        chat.append(&[
            json!({"type": "message", "id": "orphan", "parentId": parent, "timestamp": time, "message": result}),
        ]);
    }
    if store == Store::Files {
        for name in ["plain.jsonl", "muted.jsonl"] {
            clock::set_modified(&home.state.sessions_dir("main").join(name), clock::ago(30 * DAY));
        }
    }
    Trial::new(home, chats, &["doctor", "--fix", "--wait", "3s"])
}

/// Release builds have no fault points.
#[cfg(debug_assertions)]
mod at_every_point {
    use super::*;

    fn sweep(trial: &Trial) {
        for (kind, recovery) in [("error", Recovery::Undo), ("die", Recovery::Undo), ("die", Recovery::RunAgain)] {
            for point in 1.. {
                let run = Run::of(trial.restart().env("MAINTENANCE_FAULT", format!("{point}:{kind}")));
                if !run.stderr.contains("injected fault") {
                    assert!(point > 5 && run.code == 0, "only {point} points: {run}");
                    break;
                }
                println!("{point}:{kind}, then {recovery:?}");
                assert!(if kind == "die" { run.code == 137 } else { run.code <= 1 }, "{run}");
                trial.assert_recovers(&run, recovery);
            }
        }
    }

    #[test]
    fn a_cleanup_of_files_loses_nothing() {
        sweep(&doing(Store::Files, CLEANUP));
    }

    #[test]
    fn a_cleanup_of_sqlite_loses_nothing() {
        sweep(&doing(Store::Sqlite, CLEANUP));
    }

    #[test]
    fn an_archive_of_files_loses_nothing() {
        sweep(&doing(Store::Files, ARCHIVE));
    }

    #[test]
    fn an_archive_of_sqlite_loses_nothing() {
        sweep(&doing(Store::Sqlite, ARCHIVE));
    }

    #[test]
    fn a_repair_of_files_loses_nothing() {
        sweep(&repairing(Store::Files));
    }

    #[test]
    fn a_repair_of_an_index_loses_nothing() {
        let (home, _) = home_with_chats(Store::Files);
        home.state.set_entry("agent:main:gone", json!({"sessionId": "gone", "totalTokens": 5}));
        sweep(&Trial::new(home, Vec::new(), &["doctor", "--fix"]));
    }

    #[test]
    fn a_repair_of_sqlite_loses_nothing() {
        sweep(&repairing(Store::Sqlite));
    }

    #[test]
    fn undoing_a_cleanup_of_files_loses_nothing() {
        sweep(&undoing(Store::Files, CLEANUP));
    }

    #[test]
    fn undoing_a_cleanup_of_sqlite_loses_nothing() {
        sweep(&undoing(Store::Sqlite, CLEANUP));
    }

    #[test]
    fn undoing_an_archive_of_files_loses_nothing() {
        sweep(&undoing(Store::Files, ARCHIVE));
    }

    #[test]
    fn undoing_an_archive_of_sqlite_loses_nothing() {
        sweep(&undoing(Store::Sqlite, ARCHIVE));
    }
}

/// Sends `signal` at `rounds` moments, spread over every command and store and over the length of a run.
fn interrupt_at_random(signal: Signal, rounds: usize, check: impl Fn(&Trial, &Run)) {
    let stores = [Store::Files, Store::Sqlite].into_iter();
    let trials: Vec<_> = stores
        .flat_map(|store| [CLEANUP, ARCHIVE].map(|args| [doing(store, args), undoing(store, args)]))
        .flatten()
        .collect();
    let (mut random, mut cut_short) = (fastrand::Rng::with_seed(7), 0);
    for (number, trial) in trials.iter().enumerate() {
        let (mut command, began) = (trial.restart(), Instant::now());
        Run::of(&mut command).exits(0);
        let length = began.elapsed();
        for round in 0..rounds.div_ceil(trials.len()) {
            let child = trial.restart().spawn().unwrap();
            // The first comes at once, so that some run is cut short however the machine's load changes.
            thread::sleep(length.mul_f64(if round == 0 { 0.0 } else { random.f64() }));
            // A child that has just ended is not yet reaped, so its id is still its own.
            let _ = kill_process(Pid::from_child(&child), signal);
            let run = Run::from(child.wait_with_output().unwrap());
            println!("trial {number}, round {round}: exit {}", run.code);
            cut_short += usize::from(run.code != 0);
            check(trial, &run);
            trial.assert_recovers(&run, if random.bool() { Recovery::Undo } else { Recovery::RunAgain });
        }
    }
    println!("{cut_short} runs were cut short");
    assert!(cut_short > 0);
}

/// `KILL_ROUNDS=1000` gives the long form.
#[test]
fn sigkill_at_random_moments_loses_nothing() {
    let rounds = std::env::var("KILL_ROUNDS").map_or(40, |rounds| rounds.parse().unwrap());
    interrupt_at_random(Signal::KILL, rounds, |_, run| assert!(matches!(run.code, 0 | 137), "{run}"));
}

#[test]
fn ctrl_c_at_random_moments_loses_nothing_and_leaves_no_lock_or_half_written_file() {
    interrupt_at_random(Signal::INT, 24, |trial, _| crate::common::interruption::assert_no_debris(&trial.home));
}
