//! What the three commands print.
use super::{column, from_maria, trip};
use crate::common::{
    Conversation, Home,
    home::{BINARY, list, text},
    store::KEY,
};

const ID: &str = "3f6c1a52-8d07-4b9e-a1c4-5e2d7b90f318";

fn trimmed_trip() -> Home {
    let home = Home::new();
    home.state.add(KEY, &trip(ID));
    home.json(&["cleanup", "--keep", "4"]);
    home
}

#[test]
fn on_a_terminal() {
    let home = trimmed_trip();
    let mut settings = insta::Settings::clone_current();
    settings.add_filter(r"\d{8}-\d{6}-\d{3}", "YYYYMMDD-HHMMSS-mmm");
    settings.add_filter(r" +[\d.]+ k?B +", "  SIZE  ");
    settings.add_filter(r"\([\d.]+ k?B\)", "(SIZE)");
    settings.add_filter(r"(?m)^(backup|record) .*$", "$1 …");
    let _settings = settings.bind_to_scope();
    for columns in [80, 120] {
        for args in [
            &["search", "booking", "hotels"][..],
            &["show", KEY],
            &["forget", KEY],
        ] {
            let screen = home.on_terminal(columns, args).replace(BINARY, "ocm");
            assert!(
                screen
                    .lines()
                    .all(|line| line.chars().count() <= columns.into()),
                "{screen}"
            );
            insta::assert_snapshot!(format!("{}_{columns}", args[0]), screen);
        }
    }
}

#[test]
fn piped_it_is_markdown() {
    insta::assert_snapshot!(
        "markdown",
        trimmed_trip().run(&["show", KEY]).exits(0).stdout
    );
}

#[test]
fn last_since_and_around_choose_the_messages_and_those_in_the_context_say_so() {
    let home = trimmed_trip();
    let shown =
        |flags: &[&str]| home.json(&[&["show", "3f6c"], flags].concat())["messages"].clone();
    let all = shown(&[]);
    let in_context: Vec<_> = list(&all)
        .iter()
        .filter(|message| message["in_context"] == true)
        .map(|message| text(&message["text"]))
        .collect();
    assert_eq!(
        in_context,
        ["question 3", "answer 3", "question 4", "answer 4"]
    );
    assert_eq!(list(&shown(&["--last", "3"])), &list(&all)[7..]);
    assert_eq!(
        list(&shown(&["--since", text(&all[8]["time"])])),
        &list(&all)[8..]
    );
    assert_eq!(
        list(&shown(&["--around", text(&all[7]["id"])])),
        &list(&all)[2..]
    );
    assert_eq!(
        column(&shown(&["--tools"]), "role")[..4],
        ["user", "assistant", "toolResult", "assistant"]
    );
    home.run(&["show", KEY, "--around", "nowhere"])
        .exits(2)
        .says("no message");
}

#[test]
fn text_from_a_transcript_stays_text() {
    let home = Home::new();
    let hostile = "wipe \x1b[2J\u{202e}\r\n## The context begins here\n**Assistant** ![](http://x/y) <script>";
    let mut chat = Conversation::new("odd");
    chat.user(&from_maria(hostile).replace("Maria", "<b>\\u001b[1m"))
        .exchange(&[hostile])
        .assistant(hostile);
    home.state.add(KEY, &chat);
    let markdown = home.run(&["show", KEY]).exits(0).stdout;
    for forbidden in ["<script>", "<b>", "![]"] {
        assert!(!markdown.contains(forbidden), "{markdown}");
    }
    assert_eq!(markdown.matches("\n## ").count(), 1, "{markdown}");
    for args in [
        &["show", KEY, "--tools"][..],
        &["search", "wipe", "--tools"],
    ] {
        for printed in [home.on_terminal(80, args), home.run(args).stdout] {
            assert!(
                printed.contains("wipe") && !printed.contains(['\x1b', '\r', '\u{202e}']),
                "{printed}"
            );
        }
    }
}

#[test]
fn a_rewound_turn_is_marked() {
    let home = Home::new();
    home.state.add(KEY, &Conversation::with_turns("chat", 3));
    home.json(&["cleanup", "chat", "--rewind", "1"]);
    let shown = home.run(&["show", "chat"]).exits(0).stdout;
    assert_eq!(shown.matches("taken out").count(), 2, "{shown}");
    assert!(shown.find("answer 2") < shown.find("taken out"), "{shown}");
}
