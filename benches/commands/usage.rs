//! `stats` beside the other token counters, and `doctor` beside `stats`.
use std::{fs, path::Path, process::Command};

use serde_json::Value;

use crate::{
    common::{
        Home,
        home::{arg, number},
    },
    measure::{self, ocm, succeed, verdict},
    populate,
    race::{Race, Rival},
    settings::{peer, scaled},
};

type PeerCommand = fn(&Home, &Path) -> Command;

fn ccusage(home: &Home, program: &Path) -> Command {
    let mut command = home.program(program);
    command.args([
        "openclaw",
        "session",
        "--offline",
        "--json",
        "--open-claw-path",
        arg(&home.state.root),
    ]);
    command
}

fn tokscale(home: &Home, program: &Path) -> Command {
    let mut command = home.program(program);
    command
        .args(["models", "--client", "openclaw", "--json", "--no-spinner"])
        .env("TOKSCALE_PRICING_CACHE_ONLY", "1");
    command
}

pub fn stats_fleet() {
    let (home, _) = &populate::fleet();
    let own = succeed(ocm(home, &["stats", "--json"])).json();
    let own = ["input", "output", "cache_read"].map(|kind| number(&own["totals"]["tokens"][kind]));
    let peers: [(_, _, PeerCommand, _); 2] = [
        (
            "ccusage",
            "BENCH_CCUSAGE",
            ccusage,
            [
                "/totals/inputTokens",
                "/totals/outputTokens",
                "/totals/cacheReadTokens",
            ],
        ),
        (
            "tokscale, warm cache",
            "BENCH_TOKSCALE",
            tokscale,
            ["/totalInput", "/totalOutput", "/totalCacheRead"],
        ),
    ];
    let mut rivals = Vec::new();
    for (name, variable, command, totals) in peers {
        let Some(program) = peer(variable) else {
            continue;
        };
        // This first run also fills the peer's cache.
        let report: Value = serde_json::from_str(&succeed(command(home, &program)).stdout).unwrap();
        let theirs = totals.map(|total| number(report.pointer(total).unwrap()));
        println!(
            "  tokens {own:?} equal those of {name}, {theirs:?}: {}",
            verdict(own == theirs)
        );
        rivals.push(Rival {
            name,
            run: Box::new(move || measure::seconds(home, command(home, &program))),
        });
    }
    Race {
        home,
        args: &["stats"],
        rivals,
        goal: 1.0 / 3.0,
        effect: None,
    }
    .run();
}

pub fn doctor_fleet() {
    let (home, _) = &populate::fleet();
    doctor_beside_stats(home);
    let files = scaled(100_000);
    for number in 0..files {
        let folder = format!("workspace/node_modules/package{}", number / 50);
        let folder = home.state.root.join(folder);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("{number}.js")), "").unwrap();
    }
    println!("  with a workspace of {files} files");
    doctor_beside_stats(home);
}

fn doctor_beside_stats(home: &Home) {
    let stats = Rival {
        name: "ocm stats --json",
        run: Box::new(|| measure::seconds(home, ocm(home, &["stats", "--json"]))),
    };
    Race {
        home,
        args: &["doctor"],
        rivals: vec![stats],
        goal: 1.5,
        effect: None,
    }
    .run();
}
