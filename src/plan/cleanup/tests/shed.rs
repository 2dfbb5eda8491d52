//! What shedding drops, and what it must leave.
use super::*;

#[test]
fn silent_turns_go_but_for_the_newest() {
    let mut chat = Conversation::with_turns("chat", 1);
    for reply in [
        "HEARTBEAT_OK",
        "NO_REPLY",
        "**HEARTBEAT_OK**",
        "All quiet. HEARTBEAT_OK",
        "HEARTBEAT_OK",
    ] {
        chat.user(HEARTBEAT)
            .exchange(&["nothing new"])
            .assistant(reply);
    }
    let after = cleaned(&chat, shed());
    assert_eq!(
        after.said(),
        ["question 1", "answer 1", HEARTBEAT, "HEARTBEAT_OK"]
    );
    assert_eq!(after.leaf(), parsed(&chat).leaf());
}

#[test]
fn a_turn_stays_that_a_person_began_or_that_told_anyone_anything() {
    let mut chat = Conversation::new("chat");
    chat.user("just chatting with the others")
        .assistant("NO_REPLY");
    chat.message(json!({"role": "user", "content": [image_block("QUJD")]}))
        .assistant("NO_REPLY");
    chat.user(HEARTBEAT).assistant("The disk is full.");
    chat.user(HEARTBEAT).assistant("The disk is full. NO_REPLY");
    chat.user(HEARTBEAT)
        .assistant("A delivered report.")
        .assistant("NO_REPLY");
    for (tool, arguments) in [
        ("message", json!({"text": "hi"})),
        ("exec", json!({"command": "openclaw message send hi"})),
    ] {
        let call = chat.call_block(tool, arguments);
        chat.user("[cron:1 news] Report.")
            .assistant_blocks(vec![call.clone()]);
        chat.result(&call, vec![text_block("sent")], json!({}))
            .assistant("NO_REPLY");
    }
    assert_eq!(clean(&chat.turns(1).jsonl(), given(shed())), None);
}

#[test]
fn of_a_flood_of_failures_the_newest_stays_and_every_question() {
    let mut chat = Conversation::with_turns("chat", 2);
    fail(chat.user("tell me"), "It was a dark and");
    for _ in 0..100 {
        fail(chat.user("Are you there?"), "");
        fail(chat.user(HEARTBEAT), "");
    }
    let after = cleaned(&chat, shed());
    assert_eq!(after.messages().len(), 4 + 2 + 100 + 2);
    assert_eq!(after.said()[5], "It was a dark and");
    assert_eq!(after.leaf(), parsed(&chat).leaf());
}

#[test]
fn the_newest_tokens_stay_whole_the_last_turn_is_slimmed_and_older_ones_harder() {
    let output = log_lines(8_000);
    let mut chat = Conversation::new("chat");
    chat.turn(&[&output]).turn(&[&*output; 4]);
    let after = cleaned(&chat, shed());
    let results = after
        .messages()
        .into_iter()
        .filter(|it| role(it) == "toolResult");
    let hundreds: Vec<_> = results
        .map(|result| text_of(result).len().div_ceil(100))
        .collect();
    assert_eq!(hundreds, [2, 10, 10, 80, 80]);
}

#[test]
fn an_abandoned_branch_stays_and_stays_abandoned() {
    let mut chat = Conversation::with_turns("chat", 1);
    let fork = chat.user(HEARTBEAT).assistant("HEARTBEAT_OK").last_id();
    chat.user("first try")
        .assistant("dropped")
        .rewind(&fork)
        .turns(1);
    let leaf = chat.last_id();
    chat.user("second try").assistant("dropped").rewind(&leaf);
    let after = cleaned(&chat, shed());
    assert_eq!(
        after.said(),
        ["question 1", "answer 1", "question 2", "answer 2"]
    );
    assert_eq!(after.messages().len(), 8);
}

#[test]
fn a_compaction_whose_first_kept_turn_is_shed_names_the_next() {
    let mut chat = Conversation::with_turns("chat", 1);
    let first_kept = chat.user(HEARTBEAT).last_id();
    chat.assistant("HEARTBEAT_OK")
        .turns(1)
        .compaction("summary", Some(&first_kept));
    assert_eq!(cleaned(&chat, shed()).said(), ["question 2", "answer 2"]);
}
