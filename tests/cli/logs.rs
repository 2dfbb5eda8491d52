use std::{fs, os::unix::fs::MetadataExt};

use crate::common::{Home, Run, server::Server, snapshot::files_under};

const LOG: &str = "logs/health-check.jsonl";

fn full_log() -> String {
    (0..60_000)
        .map(|n| {
            format!(
                "{{\"action\":\"old\",\"n\":{n},\"detail\":\"{}\"}}\n",
                "x".repeat(60)
            )
        })
        .collect()
}

/// The compressed logs, oldest first, then the open one.
fn all_lines(home: &Home) -> String {
    let files = files_under(&home.state.root.join("logs"));
    let packed = files
        .iter()
        .filter(|path| path.extension().is_some_and(|ending| ending == "zst"));
    let mut bytes: Vec<_> = packed
        .flat_map(|path| zstd::decode_all(fs::File::open(path).unwrap()).unwrap())
        .collect();
    bytes.extend(fs::read(home.state.root.join(LOG)).unwrap());
    String::from_utf8(bytes).unwrap()
}

#[test]
fn runs_at_the_same_time_compress_a_full_log_once_and_lose_no_line() {
    let (home, service, old) = (Home::new(), Server::willing(), full_log());
    home.state.write(LOG, &old);
    let runs: Vec<_> = (0..12)
        .map(|_| {
            home.command(&["health", "--url", &service.url])
                .spawn()
                .unwrap()
        })
        .collect();
    for run in runs {
        Run::from(run.wait_with_output().unwrap()).exits(0);
    }
    assert_eq!(home.state.log("health-check.jsonl").len(), 12);
    assert_eq!(
        all_lines(&home).strip_prefix(&old).unwrap().lines().count(),
        12
    );
    let files = files_under(&home.state.root.join("logs"));
    assert_eq!(
        files
            .iter()
            .map(|path| path.metadata().unwrap().mode() & 0o777)
            .collect::<Vec<_>>(),
        [0o600; 2]
    );
}

#[cfg(debug_assertions)]
#[test]
fn no_fault_while_compressing_loses_a_line() {
    let (service, old) = (Server::willing(), full_log());
    for kind in ["error", "die"] {
        for nth in 1.. {
            let home = Home::new();
            home.state.write(LOG, &old);
            let fault = format!("{nth}:{kind}");
            let run = Run::of(
                home.command(&["health", "--url", &service.url])
                    .env("MAINTENANCE_FAULT", &fault),
            );
            assert!(all_lines(&home).starts_with(&old), "{fault}");
            if !run.stderr.contains("injected fault") {
                break;
            }
        }
    }
}

#[test]
fn a_torn_last_line_does_not_spoil_the_next() {
    let (home, service) = (Home::new(), Server::willing());
    home.state.write(LOG, "{\"action\":\"che");
    home.run(&["health", "--url", &service.url]).exits(0);
    let last: serde_json::Value =
        serde_json::from_str(all_lines(&home).lines().nth(1).unwrap()).unwrap();
    assert_eq!(last["status"], "RUNNING");
}
