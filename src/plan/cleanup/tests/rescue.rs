//! `--rewind` and `--redact`.
use super::*;

fn rewound(chat: &Conversation, turns: usize) -> Result<Transcript, String> {
    let jsonl = chat.jsonl();
    let before = transcript::Transcript::read(jsonl.as_bytes()).unwrap();
    let branch = Branch::of(&before);
    let rule = Rule {
        rewind: Some(turns),
        ..Rule::default()
    };
    let cleanup = plan(&branch, given(rule)).map_err(|problem| problem.message)?;
    Ok(Transcript::parse(&written(&cleanup.unwrap())))
}

#[test]
fn a_rewind_takes_whole_turns_and_leaves_the_settings_and_earlier_signatures() {
    let mut chat = Conversation::new("chat");
    chat.user("why?").assistant_blocks(vec![
        thinking_block("hmm", "c2lnbmVk"),
        text_block("because"),
    ]);
    fail(chat.turn(&["poison"]).model("other").user("hello?"), "");
    let after = rewound(&chat, 2).unwrap();
    assert_eq!(after.said(), ["why?", "because"]);
    assert_eq!(after.model().unwrap().1, "other");
    assert!(after.lines.concat().contains("c2lnbmVk"));
}

#[test]
fn a_rewind_brings_nothing_back_into_the_context() {
    let mut chat = Conversation::with_turns("chat", 2);
    let first_kept = chat.user("kept").last_id();
    chat.assistant("yes")
        .compaction("summary", Some(&first_kept))
        .turns(1);
    let after = rewound(&chat, 2).unwrap();
    assert_eq!((after.summary(), after.said().len()), (Some("summary"), 0));
    assert!(
        rewound(&chat, 3)
            .unwrap_err()
            .starts_with("2 turns of it can be taken out")
    );
}

#[test]
fn a_rewind_leaves_an_answer() {
    assert!(rewound(&Conversation::with_turns("chat", 3), 3).is_err());
}

fn redacted(chat: &Conversation, rule: Rule, texts: &[&str]) -> Transcript {
    let redaction = Redaction {
        masks_keys: true,
        texts: texts.iter().map(|&text| text.into()).collect(),
    };
    let rule = Rule {
        redact: true,
        ..rule
    };
    cleaned_by(
        chat,
        Request {
            redaction: Some(&redaction),
            ..given(rule)
        },
    )
}

#[test]
fn a_key_is_masked_wherever_it_stands_but_an_image_is_not_damaged() {
    let key = format!("ghp_{}", "a1B2c3".repeat(6));
    let image = image_block(&format!("{}/AIza{}", "QUJD".repeat(60), "a1B2c3".repeat(6)));
    let mut chat = Conversation::new("chat");
    let call = chat.call_block("exec", json!({"id": key, "password": "hunter2hunter2"}));
    chat.user(&key)
        .assistant_blocks(vec![thinking_block(&key, "c2lnbmVk"), call.clone()]);
    chat.result(
        &call,
        vec![text_block(&key), image.clone()],
        json!({"aggregated": key}),
    );
    chat.assistant("done")
        .compaction(&format!("The key is {key}"), None)
        .turns(1);
    let after = redacted(&chat, Rule::default(), &[]);
    let text = after.lines.concat();
    assert!(
        !text.contains(&key) && !text.contains("hunter2") && !text.contains("c2lnbmVk"),
        "{text}"
    );
    assert_eq!(after.messages()[2]["message"]["content"][1], image);
}

#[test]
fn a_text_that_is_also_part_of_the_structure_is_masked_only_in_what_was_said() {
    let mut chat = Conversation::new("chat");
    chat.user("the user said \"red\" to the assistant")
        .assistant("a message");
    let after = redacted(&chat, Rule::default(), &["user", "red", "message", "text"]);
    assert_eq!(
        after.said(),
        [
            "the [redacted] said \"[redacted]\" to the assistant",
            "a [redacted]"
        ]
    );
}

#[test]
fn a_trim_in_the_same_run_lets_no_masked_text_into_the_digest() {
    let mut chat = Conversation::with_turns("chat", 1);
    chat.compaction("Lives in Elm Street.", None)
        .user("I live in Elm Street")
        .assistant("Elm Street it is")
        .turns(1);
    assert!(
        !redacted(&chat, keep(2), &["Elm Street"])
            .lines
            .concat()
            .contains("Elm")
    );
}

#[test]
fn a_text_is_masked_in_the_digest_and_leaves_it_readable_for_the_next_trim() {
    let mut chat = Conversation::new("chat");
    chat.user("the user says red\nfox")
        .assistant("noted")
        .turns(1);
    let trimmed = cleaned(&chat, keep(2));
    continue_from(&mut chat, trimmed);
    let masked = redacted(&chat, Rule::default(), &["red\nfox", "user", "chat", "1"]);
    continue_from(&mut chat, masked);
    let after = cleaned(chat.turns(1), keep(2));
    let summary = after.summary().unwrap();
    assert!(
        summary.contains("\nuser: the [redacted] says [redacted]\n"),
        "{summary}"
    );
    assert_eq!(summary.matches("Earlier in this").count(), 1, "{summary}");
}
