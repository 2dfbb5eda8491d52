//! The other tests trust the oracle, the builders and the generator, so these hold them to real gateways' output.
use crate::common::{
    Conversation, DAY, Home, Transcript, clock, fixture,
    generate::{Generator, Mix},
    home::number,
};

#[test]
fn generated_transcripts_have_the_mix_of_real_ones() {
    let conversation = Generator::new(Conversation::new("mix"), 1).records(4_000);
    Mix::of(&conversation).assert_real();
    assert_eq!(
        Transcript::parse(&conversation.jsonl()).broken_pairs(),
        [""; 0]
    );
}

#[test]
fn the_oracle_finds_the_branch_that_a_real_gateway_stored() {
    let home = Home::with_fixture(fixture::SQLITE);
    home.state.database("main").assert_sound();
    home.state.database("ops").assert_sound();
}

#[test]
fn the_oracle_hides_what_a_compaction_or_a_rewind_left_behind() {
    let mut chat = Conversation::with_turns("chat", 2);
    let first_kept = chat.user("kept").last_id();
    let fork = chat
        .assistant("noted")
        .compaction("so far", Some(&first_kept))
        .last_id();
    chat.turns(1).rewind(&fork).turns(1);
    let transcript = Transcript::parse(&chat.jsonl());
    assert_eq!(transcript.summary(), Some("so far"));
    assert_eq!(
        transcript.said(),
        ["kept", "noted", "question 4", "answer 4"]
    );
}

#[test]
fn a_built_database_holds_its_conversation() {
    let home = Home::new();
    let (database, chat) = (
        home.state.database("main"),
        Conversation::with_turns("chat", 2),
    );
    database.add("agent:main:main", &chat).assert_sound();
    assert_eq!(database.transcript("chat").records[1..], chat.records[1..]);
}

#[test]
fn a_staged_fixture_has_the_age_asked_for() {
    let home = Home::with_fixture_aged(fixture::NEW_FILES, 30 * DAY);
    let session = home.state.session("agent:main:main");
    let began = clock::parse(
        session.transcript().records[0]["timestamp"]
            .as_str()
            .unwrap(),
    )
    .unwrap();
    for time in [began, number(&session.entry()["updatedAt"]) as i64] {
        assert!(
            (clock::ago(31 * DAY)..clock::ago(30 * DAY)).contains(&time),
            "{}",
            clock::iso(time)
        );
    }
}
