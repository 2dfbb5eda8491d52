//! Every writing command on both stores, cut short at each write, sync, rename and commit, and at random moments.
use std::{thread, time::Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::archive::{begin_anew, idle};
use crate::common::{
    Chat, Conversation, DAY, Home, Run, Store, clock,
    conversation::log_lines,
    home::text,
    interruption::{Recovery, Trial, assert_no_debris},
    store::KEY,
};

/// Two idle chats: one plain, one with a setting and a trace. A file store has a leftover too.
fn home_with_chats(store: Store) -> (Home, Vec<Chat>) {
    let home = Home::new();
    let add = |id| {
        let key = format!("agent:main:{id}");
        store.add(
            &home.state,
            &key,
            Conversation::aged(id, 30 * DAY).tool_turns(3, &[&log_lines(2_000)]),
        )
    };
    let chats = vec![add("plain"), add("muted")];
    chats[1].edit_entry(json!({"sendPolicy": "deny"}));
    match store {
        Store::Sqlite => {
            home.state
                .database("main")
                .add_trace("muted", 3, 200, clock::ago(30 * DAY))
        }
        Store::Files => {
            for name in ["muted.trajectory.jsonl", "plain.jsonl.bak-12-1700000000000"] {
                home.state
                    .write_aged(home.state.sessions_dir("main").join(name), name, 30 * DAY);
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
    Trial::new(
        home,
        chats,
        &["restore", "--run", text(&report["run"]), "--wait", "3s"],
    )
}

/// Two chats with an orphan result each.
fn repairing(store: Store) -> Trial {
    let (home, chats) = home_with_chats(store);
    for chat in &chats {
        let result = json!({"role": "toolResult", "toolCallId": "toolu_none", "content": []});
        let (parent, time) = (
            chat.transcript().leaf().map(str::to_owned),
            clock::iso(clock::ago(30 * DAY)),
        );
        chat.append(&[
            json!({"type": "message", "id": "orphan", "parentId": parent, "timestamp": time, "message": result}),
        ]);
    }
    if store == Store::Files {
        for name in ["plain.jsonl", "muted.jsonl"] {
            clock::set_modified(
                &home.state.sessions_dir("main").join(name),
                clock::ago(30 * DAY),
            );
        }
    }
    Trial::new(home, chats, &["doctor", "--fix", "--wait", "3s"])
}

/// Undoes a cleanup of a chat that has gone on since.
fn rejoining(store: Store) -> Trial {
    let (home, mut conversation) = (Home::new(), Conversation::with_turns("chat", 5));
    let chat = store.add(&home.state, KEY, &conversation);
    let report = home.json(CLEANUP);
    chat.append(&conversation.continued(|chat| chat.turns(1)));
    Trial::new(
        home,
        vec![chat],
        &["restore", "--run", text(&report["run"]), "--wait", "3s"],
    )
}

/// Brings an archived session back in place of the one that its chat has begun since.
fn replacing(store: Store) -> Trial {
    let home = Home::new();
    let old = store.add(&home.state, KEY, &idle("chat"));
    let report = home.json(ARCHIVE);
    let chats = vec![begin_anew(&home, &old), old];
    Trial::new(
        home,
        chats,
        &[
            "restore",
            "--run",
            text(&report["run"]),
            "--replace",
            "--wait",
            "3s",
        ],
    )
    .by_way_of_the_archive()
}

/// Release builds have no fault points.
#[cfg(debug_assertions)]
mod at_every_point {
    use rustix::process::{WaitId, WaitIdOptions, waitid};

    use super::*;
    use crate::search::{
        forget::{Scene, holders},
        packing::Daily,
    };

    fn sweep(trial: &Trial) {
        let mut wrong_exits = Vec::new();
        for (kind, recovery) in [
            ("error", Recovery::Undo),
            ("die", Recovery::Undo),
            ("die", Recovery::RunAgain),
        ] {
            for point in 1.. {
                let run = Run::of(
                    trial
                        .restart()
                        .env("MAINTENANCE_FAULT", format!("{point}:{kind}")),
                );
                if !run.stderr.contains("injected fault") {
                    assert!(point > 5 && run.code == 0, "only {point} points: {run}");
                    break;
                }
                println!("{point}:{kind}, then {recovery:?}");
                trial.assert_recovers(&run, recovery);
                if !(if kind == "die" {
                    run.code == 137
                } else {
                    run.code <= 1
                }) {
                    wrong_exits.push(format!("{point}:{kind} gave {run}"));
                }
            }
        }
        assert!(wrong_exits.is_empty(), "{}", wrong_exits.join("\n"));
    }

    /// A test for each store, so that they run side by side.
    macro_rules! on_both_stores {
        ($($name:ident: $trial:expr;)*) => {$(
            mod $name {
                use super::*;

                #[test]
                fn files() {
                    sweep(&$trial(Store::Files));
                }

                #[test]
                fn sqlite() {
                    sweep(&$trial(Store::Sqlite));
                }
            }
        )*};
    }

    on_both_stores! {
        a_cleanup_loses_nothing: |store| doing(store, CLEANUP);
        an_archive_loses_nothing: |store| doing(store, ARCHIVE);
        a_repair_loses_nothing: repairing;
        undoing_a_cleanup_loses_nothing: rejoining;
        undoing_an_archive_loses_nothing: |store| undoing(store, ARCHIVE);
        replacing_a_newer_session_loses_nothing: replacing;
    }

    /// It cannot be undone, so what must hold is that the other chat is whole, and that the same command finishes the job.
    fn sweep_forget(store: Store) {
        let scene = Scene::on(store);
        let home = &scene.home;
        let forget = ["forget", KEY, "--yes"];
        cut_short_everywhere(home, &forget, |run| {
            assert!(run.code != 0 || holders(home).is_empty(), "{run}");
            assert_eq!(
                home.json(&["show", "chat2"])["messages"][9]["text"],
                "answer 5"
            );
            // Once all has gone, the name is unknown.
            assert!(matches!(home.run(&forget).code, 0 | 2));
            assert_eq!(holders(home), [] as [std::path::PathBuf; 0], "after {run}");
            assert_no_debris(home);
            scene.assert_the_other_chat_comes_back();
        });
    }

    /// For a command that changes no live session.
    fn cut_short_everywhere(home: &Home, args: &[&str], check: impl Fn(&Run)) {
        Run::of(home.program("cp").args(["-pR", ".openclaw", "start"])).exits(0);
        for kind in ["error", "die"] {
            for point in 1.. {
                std::fs::remove_dir_all(&home.state.root).unwrap();
                Run::of(home.program("cp").args(["-pR", "start", ".openclaw"])).exits(0);
                let run = Run::of(
                    home.command(args)
                        .env("MAINTENANCE_FAULT", format!("{point}:{kind}")),
                );
                if !run.stderr.contains("injected fault") {
                    assert!(point > 10 && run.code == 0, "only {point} points: {run}");
                    break;
                }
                println!("{point}:{kind}");
                check(&run);
            }
        }
    }

    /// Some releases append without the lock, and so can come between the last look and the swap.
    #[test]
    fn a_turn_appended_at_any_point_of_a_cleanup_is_kept() {
        let mut rescued = 0;
        for point in 1.. {
            let (home, mut conversation) = (Home::new(), Conversation::with_turns("chat", 5));
            let session = home.state.add(KEY, &conversation);
            let mut command = home.command(&["cleanup", "--keep", "4", "--wait", "0s"]);
            let child = command
                .env("MAINTENANCE_FAULT", format!("{point}:stop"))
                .spawn()
                .unwrap();
            let pid = Pid::from_child(&child);
            let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let is_stopped = waitid(WaitId::Pid(pid), options)
                .unwrap()
                .unwrap()
                .stopped();
            let was_whole = session.transcript().messages().len() == 10;
            session.append(&conversation.continued(|chat| chat.turns(1)));
            kill_process(pid, Signal::CONT).unwrap();
            let run = Run::from(child.wait_with_output().unwrap());
            if !is_stopped {
                break;
            }
            assert_eq!(
                session.transcript().said().last().unwrap(),
                "answer 6",
                "{point}: {run}"
            );
            rescued += usize::from(was_whole && session.transcript().messages().len() == 6);
        }
        assert!(
            rescued > 0,
            "no point lies between the last look and the swap"
        );
    }

    #[test]
    fn packing_backups_loses_none() {
        let mut daily = Daily::on(Store::Files);
        daily.clean(8);
        daily.home.json(&["archive"]);
        daily.clean(2);
        let home = &daily.home;
        cut_short_everywhere(home, &["archive"], |_| {
            daily.assert_all_is_shown();
            home.json(&["archive"]);
            assert_eq!(daily.stored_files().len(), 2, "{:?}", daily.stored_files());
            daily.assert_undoes_all();
        });
    }

    #[test]
    fn forgetting_packed_backups_loses_no_other() {
        let mut daily = Daily::on(Store::Files);
        let home = &daily.home;
        home.state.add(
            "agent:main:gone",
            Conversation::new("gone").user("marzipan").turns(12),
        );
        for keep in (4..=20).rev().step_by(2) {
            home.json(&["cleanup", "gone", "--keep", &keep.to_string()]);
        }
        daily.clean(2);
        let home = &daily.home;
        home.json(&["archive"]);
        std::fs::remove_file(home.state.session("agent:main:gone").path).unwrap();
        let forget = ["forget", "gone", "--yes"];
        cut_short_everywhere(home, &forget, |run| {
            assert!(matches!(home.run(&forget).code, 0 | 2));
            assert_eq!(holders(home), [] as [std::path::PathBuf; 0], "after {run}");
            daily.assert_undoes_all();
        });
    }

    #[test]
    fn forgetting_a_chat_in_files_loses_no_other() {
        sweep_forget(Store::Files);
    }

    #[test]
    fn forgetting_a_chat_in_sqlite_loses_no_other() {
        sweep_forget(Store::Sqlite);
    }

    #[test]
    fn a_repair_of_an_index_loses_nothing() {
        let (home, _) = home_with_chats(Store::Files);
        home.state.set_entry(
            "agent:main:gone",
            json!({"sessionId": "gone", "totalTokens": 5}),
        );
        sweep(&Trial::new(home, Vec::new(), &["doctor", "--fix"]));
    }
}

/// Sends `signal` at `rounds` moments, spread over every command and store and over the length of a run.
fn interrupt_at_random(signal: Signal, rounds: usize, check: impl Fn(&Trial, &Run)) {
    let trials_on = |store| {
        let undone = [
            undoing(store, CLEANUP),
            undoing(store, ARCHIVE),
            rejoining(store),
            replacing(store),
        ];
        [
            doing(store, CLEANUP),
            doing(store, ARCHIVE),
            repairing(store),
        ]
        .into_iter()
        .chain(undone)
    };
    let trials: Vec<_> = [Store::Files, Store::Sqlite]
        .into_iter()
        .flat_map(trials_on)
        .collect();
    let (mut random, mut cut_short) = (fastrand::Rng::with_seed(7), 0);
    for (number, trial) in trials.iter().enumerate() {
        let (mut command, began) = (trial.restart(), Instant::now());
        Run::of(&mut command).exits(0);
        let length = began.elapsed();
        for round in 0..rounds.div_ceil(trials.len()) {
            let child = trial.restart().spawn().unwrap();
            // The first comes at once, so that some run is cut short however the machine's load changes.
            thread::sleep(length.mul_f64(if (number, round) == (0, 0) {
                0.0
            } else {
                random.f64()
            }));
            // A child that has just ended is not yet reaped, so its id is still its own.
            let _ = kill_process(Pid::from_child(&child), signal);
            let run = Run::from(child.wait_with_output().unwrap());
            println!("trial {number}, round {round}: exit {}", run.code);
            cut_short += usize::from(run.code != 0);
            check(trial, &run);
            trial.assert_recovers(
                &run,
                if random.bool() {
                    Recovery::Undo
                } else {
                    Recovery::RunAgain
                },
            );
        }
    }
    println!("{cut_short} runs were cut short");
    assert!(cut_short > 0);
}

/// `KILL_ROUNDS=1000` gives the long form.
#[test]
fn sigkill_at_random_moments_loses_nothing() {
    let rounds = std::env::var("KILL_ROUNDS").map_or(42, |rounds| rounds.parse().unwrap());
    interrupt_at_random(Signal::KILL, rounds, |_, run| {
        assert!(matches!(run.code, 0 | 137), "{run}")
    });
}

#[test]
fn ctrl_c_at_random_moments_loses_nothing_and_leaves_no_lock_or_half_written_file() {
    interrupt_at_random(Signal::INT, 28, |trial, _| assert_no_debris(&trial.home));
}
