//! Cron jobs, heartbeats and the pre-flight check.
use serde_json::{Value, json};

use super::{
    JOB, TOPIC, add_job, alarms, assert_healthy, assert_silent_on, bound, doctor, found, ok, sized,
    timed_out, topic_of, with,
};
use crate::common::{Home, Store, fixture, home::list};

fn home_with_job(fields: Value, runs: &[Value]) -> Home {
    let home = Home::new();
    topic_of(&home, 40_000);
    add_job(&home, fields, runs);
    home
}

#[test]
fn the_daily_job_in_a_growing_topic_is_explained_on_one_screen() {
    let home = Home::new();
    topic_of(&home, 128_140);
    let runs = [
        timed_out(120),
        timed_out(120),
        ok(155),
        ok(146),
        ok(47),
        ok(73),
        timed_out(180),
        timed_out(300),
    ];
    add_job(&home, bound(), &runs);
    assert_eq!(
        alarms(&doctor(&home, &[])),
        ["job-bound-session", "job-over-budget", "job-timeouts"]
    );
    let run = home.run(&["doctor"]).exits(3);
    let lines: Vec<_> = run.stdout.lines().collect();
    assert!(lines[0].starts_with("Do first:") && lines[2].contains("timed out at 300 s; its session holds 5 turns, about 128,000 tokens (72% of the window)"), "{run}");
    assert!(
        lines.len() <= 12 && run.stdout.contains("doctor --fix --isolate --job daily"),
        "{run}"
    );
    assert!(!run.stdout.contains("secret"), "{run}");
}

#[test]
fn the_bound_job_is_found_in_every_real_state_folder_and_nothing_else_is() {
    for version in fixture::ALL {
        let report = doctor(&Home::with_fixture(version), &[]);
        assert!(alarms(&report).contains(&"job-bound-session"), "{report:#}");
        // A fixture's chats are dated to today, and its jobs are not.
        let findings = list(&report["findings"])
            .iter()
            .filter(|it| it["check"] != "job-stuck");
        for finding in findings {
            assert_eq!(
                [&finding["job_name"], &finding["key"]],
                ["queue-watch", "agent:ops:queue-watch"],
                "{finding:#}"
            );
        }
    }
}

#[test]
fn a_job_is_also_bound_through_its_session_key_or_by_reusing_a_session() {
    let home = home_with_job(
        json!({"sessionTarget": "current", "sessionKey": TOPIC}),
        &[],
    );
    found(
        &home,
        "job-bound-session",
        "warning",
        "its sessionKey binds",
    );
    add_job(
        &home,
        json!({"sessionKey": TOPIC}),
        &[with(ok(9), json!({"sessionKey": TOPIC}))],
    );
    found(&home, "job-bound-session", "warning", TOPIC);
    add_job(
        &home,
        json!({}),
        &vec![with(ok(9), json!({"sessionId": "topic"})); 3],
    );
    assert_eq!(
        found(&home, "job-bound-session", "warning", "keep reusing")["session"],
        "topic"
    );
}

#[test]
fn isolated_disabled_one_off_and_budgeted_jobs_raise_no_alarm() {
    let own = |id| {
        with(
            ok(30),
            json!({"sessionId": id, "sessionKey": "agent:main:cron:daily"}),
        )
    };
    assert_healthy(&home_with_job(
        json!({"sessionKey": TOPIC}),
        &["a", "b", "c"].map(own),
    ));
    assert_healthy(&home_with_job(
        with(bound(), json!({"enabled": false})),
        &[timed_out(300)],
    ));
    assert_healthy(&home_with_job(
        with(
            bound(),
            json!({"schedule": {"kind": "at", "at": "2099-01-01"}}),
        ),
        &[],
    ));
    assert_healthy(&home_with_job(
        json!({"sessionTarget": "main", "payload": {"kind": "systemEvent", "text": "hi"}}),
        &[],
    ));
    let home = home_with_job(bound(), &[ok(30)]);
    home.state
        .write("ocm/config.json5", "{job_budgets: {'daily report': 50000}}");
    found(
        &home,
        "job-bound-session",
        "info",
        "within its budget of 50,000",
    );
    assert_healthy(&home);
}

#[test]
fn a_target_that_does_not_exist_is_an_error() {
    for (fields, evidence) in [
        (json!({"sessionTarget": "isolate"}), "\"isolate\" is not"),
        (
            json!({"sessionTarget": "session:agent:main:telegram:group:gone"}),
            "no session",
        ),
        (json!({"sessionTarget": "main"}), "agentTurn"),
        (json!({"agentId": "ghost"}), "agent ghost"),
    ] {
        let home = home_with_job(fields, &[]);
        home.state
            .configure(json!({"agents": {"list": [{"id": "main"}]}}));
        found(&home, "job-bad-target", "error", evidence);
        assert_eq!(
            home.json_exiting(3, &["doctor", "--job", JOB])["preflight"]["target_valid"],
            false
        );
    }
}

#[test]
fn a_named_session_that_the_first_run_makes_is_a_good_target() {
    assert_silent_on(
        &home_with_job(json!({"sessionTarget": "session:notes"}), &[]),
        "job-bad-target",
    );
    assert_silent_on(&home_with_job(bound(), &[ok(9)]), "job-bad-target");
}

#[test]
fn the_preflight_exits_3_only_over_the_budget() {
    for (home, store) in Store::each() {
        store.add(&home.state, TOPIC, &sized("topic", 40_000));
        add_job(&home, bound(), &[ok(30), timed_out(300)]);
        assert_silent_on(&home, "job-over-budget");
        let within =
            &home.json(&["doctor", "--job", "daily r", "--max-tokens", "41k"])["preflight"];
        assert_eq!(
            [
                &within["turns"],
                &within["within_budget"],
                &within["fits_timeout"]
            ],
            [&json!(5), &json!(true), &json!(false)]
        );
        let over = home
            .run(&["doctor", "--job", JOB, "--max-tokens", "39999"])
            .exits(3);
        over.says("over its budget of 39,999")
            .says("cleanup --job daily --max-tokens 39999");

        home.state
            .write("ocm/config.json5", "{job_budgets: {daily: 1000}}");
        found(&home, "job-over-budget", "warning", "budget of 1,000");
        home.run(&["doctor", "--job", JOB]).exits(3);
        home.run(&["doctor", "--job", JOB, "--max-tokens", "50000"])
            .exits(0);
        home.run(&["doctor", "--job", "dialy"])
            .exits(2)
            .says("daily report");
    }
}

#[test]
fn a_timeout_is_an_error_until_runs_succeed_again() {
    let finding = found(
        &home_with_job(json!({}), &[ok(280), timed_out(300)]),
        "job-timeouts",
        "error",
        "1 of its last 2",
    );
    assert_eq!(
        finding["fix"],
        "openclaw cron edit daily --timeout-seconds 600"
    );
    found(
        &home_with_job(json!({}), &[timed_out(300), ok(30)]),
        "job-timeouts",
        "warning",
        "1 run ago",
    );
    assert_healthy(&home_with_job(
        json!({}),
        &[timed_out(300), ok(30), ok(30), ok(30)],
    ));
}

#[test]
fn a_rising_duration_is_a_warning_but_a_spike_or_a_few_seconds_are_not() {
    found(
        &home_with_job(json!({}), &[30, 40, 50, 70, 90, 120].map(ok)),
        "job-slowing",
        "warning",
        "from 40 s to 120 s",
    );
    assert_healthy(&home_with_job(
        json!({}),
        &[30, 32, 29, 31, 30, 200].map(ok),
    ));
    assert_healthy(&home_with_job(json!({}), &[1, 1, 2, 3, 4, 5].map(ok)));
}

#[test]
fn runs_that_die_at_one_figure_short_of_their_limit_meet_a_cap() {
    let patient =
        json!({"payload": {"kind": "agentTurn", "message": "go", "timeoutSeconds": 1800}});
    for (figure, setting) in [
        (600, "agents.defaults.timeoutSeconds 1800"),
        (125, "idleTimeoutSeconds 1800"),
    ] {
        let home = home_with_job(
            patient.clone(),
            &[timed_out(figure + 1), ok(90), timed_out(figure)],
        );
        let finding = found(
            &home,
            "job-timeout-cap",
            "error",
            &format!("about {figure} s, short of its own limit of 1,800 s"),
        );
        assert!(finding["fix"].as_str().unwrap().ends_with(setting));
    }
    assert_silent_on(
        &home_with_job(json!({}), &[timed_out(300), timed_out(300)]),
        "job-timeout-cap",
    );
    assert_silent_on(
        &home_with_job(patient.clone(), &[timed_out(200), timed_out(600)]),
        "job-timeout-cap",
    );
    assert_silent_on(
        &home_with_job(patient, &[timed_out(600), timed_out(600), ok(900)]),
        "job-timeout-cap",
    );
}

#[test]
fn a_report_that_never_arrived_is_an_error_but_a_silent_run_is_not() {
    let lost = with(
        ok(9),
        json!({"deliveryStatus": "not-delivered", "delivered": false}),
    );
    found(
        &home_with_job(json!({}), &[ok(9), lost.clone()]),
        "job-undelivered",
        "error",
        "1 report of the last 2",
    );
    let nowhere = json!({"deliveryStatus": "unknown", "delivery": {"resolved": {"ok": false, "error": "no channel"}}});
    found(
        &home_with_job(json!({}), &[with(ok(9), nowhere)]),
        "job-undelivered",
        "error",
        "never arrived",
    );
    assert_healthy(&home_with_job(
        json!({}),
        &[with(ok(9), json!({"deliveryStatus": "unknown"}))],
    ));
    assert_healthy(&home_with_job(
        json!({}),
        &[with(lost.clone(), json!({"summary": "NO_REPLY"}))],
    ));
    assert_healthy(&home_with_job(
        json!({}),
        &[with(lost, json!({"deliveryStatus": "not-requested"}))],
    ));
}

#[test]
fn a_limit_is_not_doubled_again_nor_for_a_job_that_hangs() {
    for runs in [[timed_out(150), timed_out(300)], [ok(20), timed_out(300)]] {
        let finding = found(
            &home_with_job(json!({}), &runs),
            "job-timeouts",
            "error",
            "300 s",
        );
        assert_eq!(finding["fix"], "openclaw cron runs --id daily");
    }
    let patient =
        json!({"payload": {"kind": "agentTurn", "message": "go", "timeoutSeconds": 1800}});
    let home = home_with_job(patient, &[timed_out(600), timed_out(600)]);
    home.state
        .configure(json!({"agents": {"defaults": {"timeoutSeconds": 1800}}}));
    assert_eq!(alarms(&doctor(&home, &[])), ["job-timeout-cap"]);
    assert_eq!(
        found(&home, "job-timeout-cap", "error", "higher already")["fix"],
        "openclaw cron runs --id daily"
    );
}

#[test]
fn a_torn_or_empty_list_of_jobs_is_a_finding_that_its_copy_mends() {
    for remains in ["", "{\"jobs\": [{"] {
        let home = home_with_job(json!({}), &[ok(9)]);
        let list = home.state.root.join("cron/jobs.json");
        std::fs::copy(&list, list.with_extension("json.bak")).unwrap();
        home.state.write(list, remains);
        super::run_fix(&home, &found(&home, "bad-jobs", "error", "may not run"));
        assert_eq!(doctor(&home, &[])["jobs_checked"], 1);
    }
}

#[test]
fn a_job_whose_id_starts_with_a_dash_can_be_named() {
    let home = home_with_job(with(bound(), json!({"id": "-daily"})), &[]);
    assert_eq!(
        home.json(&["doctor", "--job", "-daily"])["preflight"]["job"],
        "-daily"
    );
}
