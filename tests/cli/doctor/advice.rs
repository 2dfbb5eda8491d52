//! Advice works: each `fix` that is an `ocm` command makes its finding go.
use serde_json::{Value, json};

use super::{
    TOPIC, add_job, bound,
    costs::with_token,
    doctor,
    failing::{OVERFLOW, fail, failed, failing},
    run_fix, timed_out,
};
use crate::common::{
    Conversation, DAY, Home, Store,
    conversation::{log_lines, thinking_block},
    home::{BINARY, list, text},
};

const FAULTS: usize = 9;

fn faulty(id: &str, fault: usize, random: &mut fastrand::Rng) -> Conversation {
    let mut chat = Conversation::with_turns(id, random.usize(3..8));
    let failures = random.usize(1..4);
    match fault {
        0 => return failing(chat, failures, "400 the request is malformed"),
        1 => {
            chat.user("think")
                .assistant_blocks(vec![thinking_block("hm", "c2ln")]);
            return failing(
                chat,
                failures,
                "400 Invalid `signature` in `thinking` block",
            );
        }
        2 => {
            let output = log_lines(50_000);
            fail(
                chat.user("read all")
                    .exchange(&vec![&*output; random.usize(14..20)]),
                OVERFLOW,
            );
            return failing(chat, failures - 1, OVERFLOW);
        }
        3 => fail(
            chat.user(&log_lines(random.usize(700_000..900_000))),
            OVERFLOW,
        ),
        4 => drop(chat.tool_turns(random.usize(12..16), &[&log_lines(48_000)])),
        5 => drop(
            chat.tool_turns(random.usize(3..6), &[&log_lines(400_000)])
                .compaction("Logs were read.", None)
                .turns(1),
        ),
        6 => drop(
            chat.tool_turns(random.usize(0..12), &[&log_lines(48_000)])
                .compaction("No prior history.", None)
                .turns(1),
        ),
        7 => chat.records[3]["parentId"] = Value::Null,
        _ => {
            chat = with_token();
            chat.id = id.into();
            chat.records[0]["id"] = id.into();
        }
    }
    chat
}

fn identity(finding: &Value) -> [&Value; 4] {
    ["check", "session", "job", "fix"].map(|field| &finding[field])
}

/// Follows the first piece of advice until none is left that `ocm` can carry out, and returns how many there were.
fn follow_all(home: &Home) -> usize {
    let mut report = doctor(home, &[]);
    for followed in 0..20 {
        let mut findings = list(&report["findings"]).iter();
        let Some(finding) = findings
            .find(|it| text(&it["fix"]).starts_with(BINARY))
            .cloned()
        else {
            return followed;
        };
        run_fix(home, &finding);
        report = doctor(home, &[]);
        let remains = |it: &Value| {
            identity(it)[..3] == identity(&finding)[..3]
                && (it["severity"] != "info" || it["fix"] == finding["fix"])
        };
        assert!(
            !list(&report["findings"]).iter().any(remains),
            "{finding:#}\nstill in {report:#}"
        );
    }
    panic!("the advice never ends: {report:#}")
}

#[test]
fn each_fault_of_a_chat_goes_with_its_fix() {
    let mut random = fastrand::Rng::with_seed(16);
    for (home, store) in Store::each() {
        for fault in 0..FAULTS {
            let id = format!("chat{fault}");
            store.add(
                &home.state,
                &format!("agent:main:{id}"),
                &faulty(&id, fault, &mut random),
            );
        }
        assert!(follow_all(&home) >= FAULTS);
        assert_eq!(super::alarms(&doctor(&home, &[])), [""; 0]);
    }
}

#[test]
fn each_fault_of_a_job_with_a_budget_goes_with_its_fix() {
    for run in [timed_out(300), failed(OVERFLOW)] {
        let home = Home::new();
        home.state.add(
            TOPIC,
            Conversation::new("topic").tool_turns(8, &[&log_lines(30_000)]),
        );
        home.state
            .write("ocm/config.json5", "{job_budgets: {daily: 20000}}");
        add_job(&home, bound(), &[run]);
        assert!(follow_all(&home) > 0);
        assert_eq!(super::alarms(&doctor(&home, &[])), [""; 0]);
    }
}

#[test]
fn archive_is_only_advised_for_what_it_would_take() {
    let home = Home::new();
    let session = home.state.add(TOPIC, &Conversation::with_turns("chat", 1));
    home.state
        .write(session.sibling(".bak-1-1"), log_lines(1_500_000));
    assert_eq!(follow_all(&home), 0);
    assert_eq!(
        doctor(&home, &[])["findings"][0]["check"],
        json!("leftovers")
    );
    home.state
        .write_aged(session.sibling(".bak-2-2"), log_lines(1_500_000), 9 * DAY);
    assert_eq!(follow_all(&home), 1);
}
