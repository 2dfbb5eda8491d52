//! Money that is lost, and secrets.
use std::time::Duration;

use serde_json::json;

use super::{alarms, assert_healthy, assert_silent_on, doctor, found};
use crate::common::{
    Conversation, DAY, HOUR, Home, MINUTE, Store, clock,
    conversation::{log_lines, text_block},
    home::text,
    store::KEY,
};

/// Twenty requests of about 100,000 tokens, of which so many came from the cache.
pub fn cached(read: u64, pause: Duration) -> Conversation {
    let mut chat = Conversation::aged("chat", DAY);
    chat.pace = pause.as_millis() as i64 / 2;
    for _ in 0..20 {
        let usage =
            json!({"cacheRead": read, "cacheWrite": 100_000 - read, "cost": {"total": 0.5}});
        chat.turns(1).last()["message"]["usage"] = usage;
    }
    chat
}

pub fn looping(calls: usize, is_same: bool, has_failed: bool) -> Conversation {
    let mut chat = Conversation::new("chat");
    chat.user("Fetch the list.");
    for number in 0..calls {
        let call = chat.call_block("exec", json!({"command": if is_same { 0 } else { number }}));
        let details = json!({"status": "completed", "exitCode": u8::from(has_failed)});
        chat.assistant_blocks(vec![call.clone()]).result(
            &call,
            vec![text_block("HTTP 429")],
            details,
        );
    }
    chat.assistant("I give up.");
    chat
}

fn home_with(chat: &Conversation) -> Home {
    let home = Home::new();
    home.state.add(KEY, chat);
    home
}

#[test]
fn a_cache_that_is_written_again_within_its_lifetime_is_money_lost() {
    let finding = found(
        &home_with(&cached(20_000, MINUTE)),
        "cache-misses",
        "warning",
        "19 requests",
    );
    assert_eq!(
        (&finding["tokens"], &finding["cost"]),
        (&json!(1_520_000), &json!(9.5))
    );
    found(
        &home_with(&cached(0, 10 * MINUTE)),
        "cache-misses",
        "info",
        "19 pauses",
    );
    for sound in [cached(98_000, MINUTE), cached(0, HOUR + MINUTE)] {
        assert_eq!(doctor(&home_with(&sound), &[])["findings"], json!([]));
    }
}

#[test]
fn a_cleanup_neither_hides_cache_misses_nor_counts_them_twice() {
    for (home, _) in Store::each_with(&cached(20_000, MINUTE)) {
        for keep in ["30", "2"] {
            home.run(&["cleanup", "--keep", keep]).exits(0);
            found(&home, "cache-misses", "warning", "19 requests");
        }
    }
}

#[test]
fn one_failing_call_repeated_is_a_loop_but_polling_or_trying_others_is_not() {
    let home = home_with(&looping(30, true, true));
    let finding = found(&home, "tool-loop", "warning", "exec failed 30 times");
    assert_eq!(
        finding["fix"],
        "openclaw config set tools.loopDetection.enabled true"
    );
    home.state
        .configure(json!({"tools": {"loopDetection": {"enabled": true}}}));
    found(&home, "tool-loop", "info", "exec failed 30 times");
    clock::set_modified(&home.state.root.join("openclaw.json"), 0);
    let finding = found(&home, "tool-loop", "warning", "");
    assert!(text(&finding["fix"]).starts_with("Loop detection did not stop it"));
    for sound in [
        looping(30, true, false),
        looping(30, false, true),
        looping(5, true, true),
    ] {
        assert_healthy(&home_with(&sound));
    }
}

#[test]
fn a_heartbeat_costs_what_its_real_turns_took() {
    let mut chat = Conversation::new("chat");
    chat.turn(&[&log_lines(120_000)]);
    chat.context_tokens = 50_000;
    for (home, store) in Store::each() {
        home.state
            .configure(json!({"agents": {"defaults": {"heartbeat": {"every": "5m"}}}}));
        let mut chat = chat.clone();
        let main = store.add(&home.state, "agent:main:main", &chat);
        assert_silent_on(&home, "heartbeat-cost");
        for _ in 0..12 {
            main.append(
                &chat.continued(|chat| chat.user("Read HEARTBEAT.md").assistant("HEARTBEAT_OK")),
            );
        }
        found(
            &home,
            "heartbeat-cost",
            "warning",
            "609,000 tokens a day, in 12 requests",
        );
        home.state
            .configure(json!({"agents": {"defaults": {"heartbeat": {"isolatedSession": true}}}}));
        assert_healthy(&home);
    }
}

#[test]
fn a_day_over_the_budget_is_named_also_once_its_turns_are_trimmed() {
    let home = Home::new();
    let noon = clock::ago(DAY) / 86_400_000 * 86_400_000 + 43_200_000;
    home.state
        .add(KEY, Conversation::starting("chat", noon).turns(10));
    home.state.add(
        "agent:main:old",
        Conversation::aged("old", 5 * DAY).turns(50),
    );
    for (budget, expected) in [
        ("'$1'", 0),
        ("0.01", 1),
        ("'1M tokens'", 0),
        ("'30k tokens'", 1),
    ] {
        home.state
            .write("ocm/config.json5", format!("{{daily_budget: {budget}}}"));
        assert_eq!(alarms(&doctor(&home, &[])).len(), expected, "{budget}");
    }
    home.run(&["cleanup", "--keep", "2"]).exits(0);
    assert_eq!(
        found(&home, "over-spend", "warning", "36,600 tokens")["day"],
        clock::iso(noon)[..10]
    );
}

pub fn with_token() -> Conversation {
    let token = format!("ghp{}", "_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8");
    let mut chat = Conversation::with_turns("chat", 1);
    chat.user(&format!("Use {token}"))
        .exchange(&[&format!("ok\n{token}\n")])
        .assistant("Done.");
    chat
}

#[test]
fn a_token_is_named_by_its_kind_and_never_shown() {
    let home = home_with(&with_token());
    assert!(
        !found(&home, "secret", "warning", "1 GitHub token")
            .to_string()
            .contains("a1B2")
    );
    assert_healthy(&home_with(Conversation::new("chat").turn(&[
        "the task-list-of-all-things-to-do, TOKEN=a1b2c3d4e5f6g7h8i9",
    ])));
}
