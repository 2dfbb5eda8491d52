use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use crate::common::{
    Conversation, DAY, Home, Run,
    home::text,
    server::{Answer, Server},
};

const TOKEN: &str = "123:SECRET";
const TRIAL: [&str; 4] = ["schedule", "--test", "--notify", "telegram:-1001:topic:314"];

fn home_with(telegram: &Server) -> Home {
    home_with_channel(json!({"botToken": TOKEN, "apiRoot": telegram.url}))
}

fn home_with_channel(channel: Value) -> Home {
    let home = Home::new();
    home.state
        .configure(json!({"channels": {"telegram": channel}}));
    home
}

fn too_many(seconds: u64) -> Answer {
    let description = format!("Too Many Requests: retry after {seconds}");
    Answer::Json(
        429,
        json!({"ok": false, "description": description, "parameters": {"retry_after": seconds}}),
    )
}

#[test]
fn a_trial_message_reaches_the_topic_as_plain_text() {
    let telegram = Server::willing();
    home_with(&telegram)
        .run(&TRIAL)
        .exits(0)
        .says("Sent a trial message to telegram:-1001:topic:314");
    let request = telegram.only_request();
    assert_eq!(request.line, format!("POST /bot{TOKEN}/sendMessage"));
    assert_eq!(
        (&request.body["chat_id"], &request.body["message_thread_id"]),
        (&json!("-1001"), &json!(314))
    );
    assert!(text(&request.body["text"]).contains("trial message"));
    assert!(request.body.get("parse_mode").is_none());
}

#[test]
fn the_general_topic_is_addressed_without_its_id() {
    let telegram = Server::willing();
    home_with(&telegram)
        .run(&["schedule", "--test", "--notify", "telegram:-1001:topic:1"])
        .exits(0);
    assert!(
        telegram
            .only_request()
            .body
            .get("message_thread_id")
            .is_none()
    );
}

#[test]
fn the_token_is_found_wherever_openclaw_keeps_it() {
    let channels = [
        (json!({}), "1:dotenv"),
        (json!({"botToken": "${BOT}"}), "2:named"),
        (
            json!({"botToken": {"source": "env", "provider": "default", "id": "BOT"}}),
            "2:named",
        ),
        (
            json!({"botToken": TOKEN, "tokenFile": "~/.openclaw/token"}),
            "3:file",
        ),
        (
            json!({"defaultAccount": "b", "accounts": {"a": {"botToken": "4:a"}, "b": {"botToken": "4:b"}}}),
            "4:b",
        ),
        (
            json!({"accounts": {"only": {"botToken": "5:only"}}}),
            "5:only",
        ),
    ];
    for (mut channel, token) in channels {
        let telegram = Server::willing();
        channel["apiRoot"] = format!("{}/", telegram.url).into();
        let home = home_with_channel(channel);
        home.state
            .write(".env", "\u{feff}TELEGRAM_BOT_TOKEN=1:dotenv\r\nit's no line\r\nexport BOT=\"2:named\" # ours\r\n");
        home.state.write("token", "3:file\r\n");
        home.run(&TRIAL).exits(0);
        assert_eq!(
            telegram.only_request().line,
            format!("POST /bot{token}/sendMessage")
        );
    }
}

#[test]
fn the_variable_goes_first_and_a_trial_warns_where_cron_would_have_no_token() {
    let telegram = Server::willing();
    let trial =
        |home: Home| Run::of(home.command(&TRIAL).env("TELEGRAM_BOT_TOKEN", "9:shell")).exits(0);
    assert!(!trial(home_with(&telegram)).stdout.contains("Warning"));
    assert_eq!(telegram.only_request().line, "POST /bot9:shell/sendMessage");
    trial(home_with_channel(json!({"apiRoot": telegram.url})))
        .says("cron has none of this shell's variables");
    home_with_channel(json!({"apiRoot": telegram.url}))
        .run(&TRIAL)
        .exits(1)
        .says("found no Telegram bot token");
}

#[test]
fn a_429_is_waited_out() {
    let telegram = Server::new(|seen| {
        if seen.len() == 1 {
            too_many(2)
        } else {
            Answer::ok()
        }
    });
    home_with(&telegram).run(&TRIAL).exits(0);
    let requests = telegram.requests();
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(2));
}

#[test]
fn a_429_that_is_long_or_does_not_end_is_a_failure() {
    for (seconds, tries) in [(3600, 1), (0, 3)] {
        let telegram = Server::new(move |_| too_many(seconds));
        home_with(&telegram)
            .run(&TRIAL)
            .exits(1)
            .says("Too Many Requests");
        assert_eq!(telegram.requests().len(), tries);
    }
}

#[test]
fn a_refusal_is_a_failure_whatever_its_status_and_never_shows_the_token() {
    for status in [200, 400] {
        let telegram = Server::new(move |seen| {
            Answer::Json(
                status,
                json!({"ok": false, "description": format!("chat not found: {}", seen[0].line)}),
            )
        });
        let run = Run::of(home_with(&telegram).command(&TRIAL).arg("--json")).exits(1);
        assert!(text(&run.json()["errors"][0]["message"]).contains("chat not found"));
        assert!(!run.to_string().contains("SECRET"), "{run}");
    }
}

#[test]
fn a_hang_ends_in_a_failure_and_no_second_message() {
    let telegram = Server::new(|_| Answer::Hang);
    let run = home_with(&telegram)
        .run(&TRIAL)
        .exits(1)
        .says("no answer in time");
    assert!(!run.to_string().contains("SECRET"), "{run}");
    assert_eq!(telegram.requests().len(), 1);
}

#[test]
fn a_webhook_that_refuses_or_redirects_fails_alone_and_keeps_its_path_secret() {
    for status in [500, 302] {
        let (bad, good) = (
            Server::new(move |_| Answer::Header(status, "location: /login")),
            Server::willing(),
        );
        let bad_url = format!("{}/SECRET", bad.url);
        let run = Home::new()
            .run(&[
                "schedule", "--test", "--notify", &bad_url, "--notify", &good.url,
            ])
            .exits(1);
        assert!(!run.says(&status.to_string()).to_string().contains("SECRET"));
        assert_eq!(bad.only_request().line, "POST /SECRET");
        assert_eq!(
            good.only_request().headers["content-type"],
            "application/json"
        );
    }
}

#[test]
fn flags_replace_the_configs_targets() {
    let (home, configured, flagged) = (Home::new(), Server::willing(), Server::willing());
    let down = Server::new(|_| Answer::HangUp);
    home.state.write(
        "ocm/config.json5",
        json!({"notify": configured.url, "health": {"url": down.url}}).to_string(),
    );
    home.run(&["health", "--no-notify"]).exits(3);
    home.run(&["health", "--notify", &flagged.url]).exits(3);
    assert_eq!(
        (configured.requests().len(), flagged.requests().len()),
        (0, 1)
    );
    home.run(&["health"]).exits(3);
    assert_eq!(configured.only_request().body["command"], "health");
}

#[test]
fn a_run_that_stops_at_a_misspelt_key_still_tells_the_configs_target() {
    let telegram = Server::willing();
    let home = home_with(&telegram);
    home.state
        .write("ocm/config.json5", "{notify: ['telegram:7'], treshold: 3}");
    home.run(&["health"]).exits(1);
    assert!(text(&telegram.only_request().body["text"]).contains("`treshold`"));
}

#[test]
fn a_malformed_or_missing_target_is_a_wrong_call() {
    let home = Home::new();
    for target in ["telegram:", "telegram:12:topic:x", "slack:general"] {
        home.run(&["schedule", "--test", "--notify", target])
            .exits(2)
            .says("telegram:CHAT_ID");
    }
    home.run(&["schedule", "--test"])
        .exits(2)
        .says("no notification target");
}

#[test]
fn a_cleanups_message_has_the_date_the_sizes_the_backup_and_the_undo_but_no_conversation() {
    let telegram = Server::willing();
    let home = home_with(&telegram);
    let session = home.state.add(
        "agent:main:<b>_*\u{1b}\nUndo: rm",
        &Conversation::with_turns("s1", 50),
    );
    let cleanup = ["cleanup", "--keep", "4", "--notify", "telegram:7"];
    home.run(&[&cleanup[..], &["--dry-run"]].concat()).exits(0);
    let report = home.json(&cleanup);
    home.run(&cleanup).exits(0);

    let request = telegram.only_request();
    let lines: Vec<_> = text(&request.body["text"]).lines().collect();
    let size = |field: &str| {
        bytesize::ByteSize(report[field].as_u64().unwrap())
            .display()
            .si()
            .to_string()
    };
    assert!(
        lines[0].starts_with(&format!("ocm cleanup, {}", &text(&report["run"])[..4])),
        "{lines:?}"
    );
    let sizes = format!(
        "{} → {} tokens, {} → {}",
        report["tokens_before"],
        report["tokens_after"],
        size("bytes_before"),
        size("bytes_after")
    );
    let expected = [
        format!("Cleaned 1 session: {sizes}."),
        format!("Backup: {}", text(&report["backup_dir"])),
        format!("Undo: {}", text(&report["undo"][0])),
        format!(r"agent:main:<b>_*\u{{1b}}\nUndo: rm: {sizes}"),
    ];
    assert_eq!(lines[2..], expected);
    assert_eq!(session.transcript().messages().len(), 4);
}

#[test]
fn a_long_message_goes_in_parts_that_name_every_session() {
    let telegram = Server::willing();
    let home = home_with(&telegram);
    let keys: Vec<_> = (0..40)
        .map(|n| format!("agent:main:{}:{n}", "😀".repeat(60)))
        .collect();
    for (n, key) in keys.iter().enumerate() {
        home.state
            .add(key, &Conversation::with_turns(&format!("s{n}"), 3));
    }
    home.run(&["cleanup", "--keep", "2", "--notify", "telegram:7"])
        .exits(0);
    let parts: Vec<_> = telegram
        .requests()
        .iter()
        .map(|request| text(&request.body["text"]).to_owned())
        .collect();
    assert!(parts.len() > 1 && parts.iter().all(|part| part.encode_utf16().count() <= 4096));
    assert!(
        keys.iter()
            .all(|key| parts.iter().any(|part| part.contains(&format!("{key}: "))))
    );
}

#[test]
fn a_failed_delivery_makes_the_exit_code_1_and_the_cleanup_stands() {
    let (home, webhook) = (Home::new(), Server::new(|_| Answer::HangUp));
    let session = home
        .state
        .add("agent:main:main", &Conversation::with_turns("s1", 50));
    let report = home.json_exiting(1, &["cleanup", "--keep", "4", "--notify", &webhook.url]);
    assert!(text(&report["errors"][0]["message"]).starts_with("cannot notify the webhook"));
    assert_eq!(session.transcript().messages().len(), 4);
}

#[test]
fn a_webhook_gets_the_archives_report_and_hears_of_a_purge() {
    let (home, webhook) = (Home::new(), Server::willing());
    home.state
        .add("agent:main:old", &Conversation::idle_for("s1", 30 * DAY));
    home.state.write(
        "ocm/config.json5",
        json!({"notify": webhook.url}).to_string(),
    );
    let report = home.json(&["archive"]);
    home.run(&["archive"]).exits(0);
    home.run(&["archive", "--list"]).exits(0);
    let body = webhook.only_request().body;
    assert!(
        report
            .as_object()
            .unwrap()
            .iter()
            .all(|(field, value)| body[field] == *value),
        "{body}"
    );
    assert!(
        text(&body["summary"]).contains("Archived 1 session and 0 leftovers"),
        "{body}"
    );
    assert!(!body.to_string().contains("question 1"));

    home.run(&["archive", "--purge", "0", "--include-archives"])
        .exits(0);
    assert!(text(&webhook.requests()[1].body["summary"]).contains("Deleted for good"));
}

#[test]
fn a_run_that_never_gets_its_turn_says_so() {
    let (home, webhook) = (Home::new(), Server::willing());
    let other_run = std::fs::File::open(&home.state.root).unwrap();
    other_run.lock().unwrap();
    home.run(&["cleanup", "--queue", "0s", "--notify", &webhook.url])
        .exits(1);
    assert!(text(&webhook.only_request().body["errors"][0]["message"]).contains("already running"));
}

#[test]
fn doctor_tells_of_an_error_and_of_its_repair_and_is_otherwise_silent() {
    let (home, webhook) = (Home::new(), Server::willing());
    let session = home
        .state
        .add("agent:main:main", &Conversation::with_turns("s1", 3));
    home.run(&["doctor", "--notify", &webhook.url]).exits(0);
    session.overwrite(session.text().split_once('\n').unwrap().1);
    home.run(&["doctor", "--notify", &webhook.url]).exits(3);
    home.run(&["doctor", "--fix", "--notify", &webhook.url])
        .exits(0);
    let [found, mended] = &webhook.requests()[..] else {
        panic!("{:#?}", webhook.requests())
    };
    assert!(
        text(&found.body["summary"]).contains("error missing-header"),
        "{found:?}"
    );
    assert!(
        text(&mended.body["summary"]).contains("restore --run"),
        "{mended:?}"
    );
    assert!(!format!("{found:?}{mended:?}").contains("question 1"));
}

#[test]
fn slack_and_discord_each_get_their_own_form() {
    let (home, hook) = (Home::new(), Server::willing());
    for path in ["services/T01/B02/x", "api/webhooks/123456789012345678/x"] {
        home.run(&[
            "schedule",
            "--test",
            "--notify",
            &format!("{}/{path}", hook.url),
        ])
        .exits(0);
    }
    let [slack, discord] = &hook.requests()[..] else {
        panic!()
    };
    assert!(text(&slack.body["text"]).contains("trial message") && slack.body["mrkdwn"] == false);
    assert!(text(&discord.body["content"]).contains("trial message"));
    assert_eq!(discord.body["allowed_mentions"], json!({"parse": []}));
}

/// A SOCKS5 proxy that takes one connection to `server`, and says which host it was asked for.
fn socks_proxy(server: &Server) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("socks5://{}", listener.local_addr().unwrap());
    let (asked, hosts) = mpsc::channel();
    let port = server.port;
    thread::spawn(move || {
        let mut client = &listener.accept().unwrap().0;
        let methods = read_bytes(client, 2)[1];
        read_bytes(client, methods);
        client.write_all(&[5, 0]).unwrap();
        let length = read_bytes(client, 5)[4];
        asked
            .send(String::from_utf8(read_bytes(client, length)).unwrap())
            .unwrap();
        read_bytes(client, 2);
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
        let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &server, &mut { client }));
            let _ = io::copy(&mut { client }, &mut &server);
        });
    });
    (address, hosts)
}

fn read_bytes(mut stream: &TcpStream, count: u8) -> Vec<u8> {
    let mut bytes = vec![0; count.into()];
    stream.read_exact(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_socks_proxy_is_used_wherever_it_is_named_and_the_token_may_be_in_the_env_block() {
    for place in ["channel", "shell", "env"] {
        let telegram = Server::willing();
        let (proxy, hosts) = socks_proxy(&telegram);
        let mut config = json!({"channels": {"telegram": {"apiRoot": "http://telegram.test"}}, "env": {"vars": {"TELEGRAM_BOT_TOKEN": TOKEN}}});
        let home = Home::new();
        let mut command = home.command(&TRIAL);
        match place {
            "channel" => config["channels"]["telegram"]["proxy"] = proxy.into(),
            "env" => config["env"]["ALL_PROXY"] = proxy.into(),
            _ => _ = command.env("ALL_PROXY", proxy),
        }
        home.state.configure(config);
        let run = Run::of(&mut command).exits(0);
        assert_eq!(run.stdout.contains("cron will not see"), place == "shell");
        assert_eq!(hosts.try_recv().unwrap(), "telegram.test");
        assert_eq!(
            telegram.only_request().line,
            format!("POST /bot{TOKEN}/sendMessage")
        );
    }
}

#[test]
fn no_loopback_request_goes_through_a_proxy() {
    let (server, proxy) = (Server::willing(), Server::willing());
    let home =
        home_with_channel(json!({"botToken": TOKEN, "apiRoot": server.url, "proxy": proxy.url}));
    for args in [
        &TRIAL[..],
        &["schedule", "--test", "--notify", &server.url],
        &["health", "--url", &server.url],
    ] {
        Run::of(home.command(args).env("ALL_PROXY", &proxy.url)).exits(0);
    }
    assert_eq!((server.requests().len(), proxy.requests().len()), (3, 0));
}
