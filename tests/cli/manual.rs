//! Help, man pages and completions, which all come from the clap definitions.
use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use clap::{CommandFactory, Parser};
use ocm::cli::Cli;

use crate::common::{Home, Run, Snapshot, home::BINARY};

const REGENERATE: &str = "REGENERATE=1 cargo test --test cli manual";

/// The words that call the program and each of its commands.
fn commands() -> Vec<Vec<String>> {
    let names: Vec<_> = Cli::command()
        .get_subcommands()
        .map(|command| vec![command.get_name().to_owned()])
        .collect();
    [vec![Vec::new()], names].concat()
}

fn help(home: &Home, program: &Path, command: &[String]) -> String {
    Run::of(home.program(program).args(command).arg("--help"))
        .exits(0)
        .stdout
}

fn assert_current(folder: &str, generate: impl Fn(&Path)) {
    let committed = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    if env::var_os("REGENERATE").is_some() {
        let _ = fs::remove_dir_all(&committed);
        fs::create_dir(&committed).unwrap();
        generate(&committed);
    }
    let fresh = tempfile::tempdir().unwrap();
    generate(fresh.path());
    let (committed, fresh) = (Snapshot::of(&committed), Snapshot::of(fresh.path()));
    let stale = committed.differences(&fresh);
    assert!(
        stale.is_empty(),
        "{folder}/ is out of date in {stale:?}; run: {REGENERATE}"
    );
}

fn write_man_pages(command: &clap::Command, folder: &Path) {
    let source = format!("ocm {}", env!("CARGO_PKG_VERSION"));
    let man = clap_mangen::Man::new(command.clone().after_help(None)).source(source);
    let mut page = Vec::new();
    man.render(&mut page).unwrap();
    // Left to the generator, the examples would be filled like prose under the heading EXTRA.
    for section in command.get_after_help().unwrap().to_string().split("\n\n") {
        let (heading, lines) = section.split_once(":\n").unwrap();
        let mut roff = clap_mangen::roff::Roff::new();
        roff.control("SH", [heading.to_uppercase().as_str()])
            .control("nf", []);
        for line in lines.lines() {
            roff.text([clap_mangen::roff::roman(line.trim())]);
        }
        page.extend(roff.control("fi", []).to_roff().into_bytes());
    }
    fs::write(folder.join(man.get_filename()), page).unwrap();
    command
        .get_subcommands()
        .for_each(|subcommand| write_man_pages(subcommand, folder));
}

#[test]
fn the_man_pages_are_current() {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    assert_current("man", |folder| write_man_pages(&command, folder));
}

#[test]
fn the_completions_are_current() {
    let home = Home::bare();
    assert_current("completions", |folder| {
        for (shell, file) in [("bash", "ocm.bash"), ("zsh", "_ocm"), ("fish", "ocm.fish")] {
            fs::write(
                folder.join(file),
                home.run(&["completions", shell]).exits(0).stdout,
            )
            .unwrap();
        }
    });
}

#[test]
fn each_help_ends_with_examples_that_parse() {
    let home = Home::bare();
    for command in commands() {
        let help = help(&home, Path::new(BINARY), &command);
        let last_paragraph = help.trim_end().rsplit("\n\n").next().unwrap();
        let examples = last_paragraph
            .strip_prefix("Examples:\n")
            .unwrap_or_else(|| panic!("{help}"));
        assert!(
            examples.lines().all(|line| line.starts_with("  ")),
            "an example is too long for its line: {help}"
        );
        let calls: Vec<_> = examples
            .lines()
            .map(str::trim)
            .filter(|line| line.starts_with("ocm "))
            .collect();
        assert!(!calls.is_empty(), "{help}");
        for call in calls {
            let words = shlex::split(call.split("  ").next().unwrap()).unwrap();
            let words = words
                .iter()
                .take_while(|word| !["|", ">"].contains(&word.as_str()));
            Cli::try_parse_from(words).unwrap_or_else(|error| panic!("{call}: {error}"));
        }
    }
}

#[test]
fn under_another_file_name_help_and_completions_use_that_name() {
    let home = Home::bare();
    let program = home.path.join("clawkeep");
    symlink(BINARY, &program).unwrap();
    for command in commands() {
        let help = help(&home, &program, &command);
        let (_, examples) = help.split_once("Examples:").unwrap();
        assert!(
            help.contains("Usage: clawkeep") && examples.contains(" clawkeep "),
            "{help}"
        );
        assert!(!examples.contains(" ocm "), "{help}");
    }
    Run::of(home.program(&program).args(["completions", "fish"]))
        .exits(0)
        .says("complete -c clawkeep");
}

#[test]
fn each_command_in_the_skills_tables_parses() {
    let rows = include_str!("../../SKILL.md")
        .lines()
        .filter(|line| line.starts_with('|'));
    let calls: Vec<_> = rows
        .flat_map(|row| row.split('`'))
        .filter(|cell| cell.starts_with("ocm "))
        .collect();
    assert!(!calls.is_empty());
    for call in calls {
        Cli::try_parse_from(call.split(' ')).unwrap_or_else(|error| panic!("{call}: {error}"));
    }
}

/// The README and each page under `docs/`, with its text.
fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|file| file.unwrap().path());
    let paths = docs.chain([root.join("README.md")]);
    paths
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

#[test]
fn each_command_and_config_in_the_manual_is_accepted() {
    let (mut commands, mut configs) = (0, 0);
    for (path, page) in pages() {
        for block in page.split("```").skip(1).step_by(2) {
            let (language, body) = block.split_once('\n').unwrap();
            if language == "json5" && body.starts_with('{') {
                let home = Home::new();
                home.state.write("ocm/config.json5", body);
                home.run(&["scan"]).exits(0);
                configs += 1;
            }
            let prompt = if language == "sh" { "" } else { "$ " };
            let calls = body.lines().filter_map(|line| line.strip_prefix(prompt));
            for call in calls.filter(|line| line.starts_with("ocm ")) {
                let words = shlex::split(call.split(['|', '>', '&']).next().unwrap()).unwrap();
                Cli::try_parse_from(words)
                    .unwrap_or_else(|error| panic!("{path:?}: {call}: {error}"));
                commands += 1;
            }
        }
    }
    assert!(commands > 0 && configs > 0);
}

#[test]
fn the_manual_is_short_its_index_has_every_page_and_its_links_lead_somewhere() {
    let pages = pages();
    let words: usize = pages
        .iter()
        .map(|(_, page)| page.split_whitespace().count())
        .sum();
    assert!(words <= 11_000, "{words} words");
    let index = include_str!("../../docs/README.md");
    for (path, page) in &pages {
        let name = path.file_name().unwrap().to_str().unwrap();
        assert!(
            name == "README.md" || index.contains(&format!("({name})")),
            "{name} is not in the index"
        );
        for link in page
            .split("](")
            .skip(1)
            .filter(|link| !link.starts_with("http"))
        {
            let link = link.split_once(')').unwrap().0;
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            assert!(target.exists(), "{name} links to {link}");
            if !anchor.is_empty() {
                let text = fs::read_to_string(target)
                    .unwrap()
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(['`', ',', '\''], "");
                assert!(
                    text.contains(&format!("#-{anchor}\n")),
                    "{name} links to {link}"
                );
            }
        }
    }
}
