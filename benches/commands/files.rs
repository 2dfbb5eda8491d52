//! The file store's commands, beside the plain tools that do the least such work could take.
use std::{fs, path::PathBuf};

use crate::{
    common::{
        Home,
        home::{arg, text},
        snapshot::files_under,
    },
    measure::{DATA_LIMIT, Watched, ocm, shell, succeed, verdict},
    populate::{self, MB, OVER_A_TIER, size_of},
    race::{Race, Rival},
    settings::scaled,
};

/// Names the files in `~/list`, for a rival to read.
fn list(home: &Home, paths: &[PathBuf]) {
    let lines: String = paths
        .iter()
        .map(|path| format!("{}\n", arg(path.strip_prefix(&home.path).unwrap())))
        .collect();
    fs::write(home.path.join("list"), lines).unwrap();
}

fn home_with_one(bytes: u64) -> (Home, Vec<PathBuf>) {
    let home = Home::new();
    let paths = populate::real_sessions(&home.state, "main", 0, &[scaled(bytes).max(OVER_A_TIER)]);
    populate::describe(&paths);
    (home, paths)
}

fn cleanup(home: &Home, changed: &[PathBuf]) {
    list(home, changed);
    let compress = "zstd -q -1 -T2 --output-dir-flat out $(cat list)";
    let line = format!("{compress}; sync out/*");
    let rivals = vec![Rival::shell(home, "zstd -1 -T2, sync", &line)];
    let effect = || changed.iter().all(|path| size_of(path) < 2 * MB);
    Race {
        home,
        args: &["cleanup"],
        rivals,
        goal: 1.25,
        effect: Some(&effect),
    }
    .run();

    succeed(shell(
        home,
        &format!("sed 's/^.openclaw/start/' list > saved; mv saved list; {compress}"),
    ));
    let bytes_in = |folder: PathBuf| {
        files_under(&folder)
            .iter()
            .map(|file| size_of(file))
            .sum::<u64>() as f64
    };
    let ratio = bytes_in(home.state.root.join("ocm")) / bytes_in(home.path.join("out"));
    println!(
        "  backups and run record: {ratio:.2}x the size of zstd -1, goal 1.25x: {}",
        verdict(ratio <= 1.25)
    );
}

pub fn cleanup_one(bytes: u64) {
    let (home, paths) = home_with_one(bytes);
    cleanup(&home, &paths);
}

pub fn cleanup_fleet() {
    let (home, mut paths) = populate::fleet();
    paths.retain(|path| size_of(path) > 2 * MB);
    cleanup(&home, &paths);
}

pub fn nothing_to_do(args: &[&str]) {
    let home = &Home::new();
    populate::describe(&populate::small_sessions(&home.state, scaled(10_000)));
    // The first run reads each session once.
    succeed(ocm(home, args));
    let rivals = vec![Rival::shell(
        home,
        "find -printf",
        r"exec find .openclaw -name '*.jsonl' -printf '%s %p\n'",
    )];
    Race {
        home,
        args,
        rivals,
        goal: 2.0,
        effect: None,
    }
    .run();
}

pub fn scan_fleet() {
    let (home, _) = &populate::fleet();
    let rivals = vec![Rival::shell(
        home,
        "wc -l",
        "exec wc -l .openclaw/agents/*/sessions/*.jsonl",
    )];
    Race {
        home,
        args: &["scan"],
        rivals,
        goal: 1.0,
        effect: None,
    }
    .run();
}

pub fn archive_small_files(are_indexed: bool) {
    let home = &Home::new();
    let paths = populate::small_sessions(&home.state, scaled(10_000));
    populate::describe(&paths);
    if !are_indexed {
        home.state.write_index("main", &serde_json::json!({}));
        home.state.add(
            "agent:main:main",
            &crate::common::Conversation::with_turns("in-use", 1),
        );
    }
    list(home, &paths);
    let line = "tar cf - -T list | zstd -q -1 -T2 -o out/all.tar.zst; sync out/all.tar.zst; xargs rm < list";
    let rivals = vec![Rival::shell(home, "tar, zstd -1 -T2, sync, rm", line)];
    Race {
        home,
        args: &["archive"],
        rivals,
        goal: 1.5,
        effect: Some(&|| paths.iter().all(|path| !path.exists())),
    }
    .run();
}

pub fn archive_memory() {
    for bytes in [100 * MB, 400 * MB] {
        let home = Home::new();
        populate::describe(&populate::real_sessions(
            &home.state,
            "main",
            0,
            &[scaled(bytes) / 4; 4],
        ));
        println!(
            "  under ulimit -d {DATA_LIMIT}: {}",
            Watched::run(&home, &["archive"], DATA_LIMIT)
        );
    }
}

pub fn restore_one() {
    let (home, paths) = &home_with_one(100 * MB);
    let original = size_of(&paths[0]);
    let report = succeed(ocm(home, &["cleanup", "--json"])).json();
    let line = format!(
        "zstd -q -d '{}' -o out/whole.jsonl; sync out/whole.jsonl",
        text(&report["sessions"][0]["backup"])
    );
    let rivals = vec![Rival::shell(home, "zstd -d, sync", &line)];
    Race {
        home,
        args: &["restore", "--run", "last"],
        rivals,
        goal: 1.5,
        effect: Some(&|| size_of(&paths[0]) == original),
    }
    .run();
}
