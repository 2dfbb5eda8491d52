//! Any bytes: reading never panics or hangs, a cleanup keeps its promises and is final, and undoing it loses nothing.
#![no_main]

use std::collections::HashSet;

use ocm::{
    config::policy::{Rule, Slim},
    plan::{cleanup, restore::merge},
    transcript::{Branch, Form, Id, Kind, Record, Transcript, count_records},
};

fn rendered(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    bytes
}

fn has_doubtful_ids(transcript: &Transcript) -> bool {
    let mut ids = HashSet::new();
    let has_duplicate = transcript
        .records
        .iter()
        .any(|record| record.id.is_set() && !ids.insert(record.id));
    let body = || {
        transcript
            .records
            .iter()
            .filter(|record| record.kind != Kind::Header)
    };
    let is_mixed = |has: fn(&Record) -> bool| body().any(has) && !body().all(has);
    has_duplicate
        || is_mixed(|record| record.id.is_set())
        || is_mixed(|record| record.parent != Id::ABSENT)
}

// The first byte picks the rule, and the rest is the transcript.
libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&choice, bytes)) = data.split_first() else {
        return;
    };
    let rule = Rule {
        keep: Some(usize::from(choice & 7)).filter(|&keep| keep > 0),
        max_tokens: (choice & 8 != 0).then_some(40),
        slim: [Slim::None, Slim::Normal, Slim::Aggressive][usize::from(choice >> 4) % 3],
        shed: choice & 64 != 0,
        ..Rule::default()
    };
    let request = cleanup::Request {
        rule,
        digest_for: Some("fuzz").filter(|_| choice & 128 != 0),
        ..cleanup::Request::default()
    };
    let _ = count_records(bytes);
    let Ok(old) = Transcript::read(bytes) else {
        return;
    };
    old.opening();
    let branch = Branch::of(&old);
    let Ok(Some(plan)) = cleanup::plan(&branch, request) else {
        return;
    };

    let cleaned = rendered(|out| plan.patch.write_to(out));
    let written = Transcript::read(&cleaned).unwrap();
    if let Err(refusal) = plan.check(&Branch::of(&written)) {
        // A refusal changes nothing. It is only right where the tree itself is in doubt.
        assert!(has_doubtful_ids(&old), "{refusal}");
        return;
    }
    assert!(
        cleanup::plan(&Branch::of(&written), request)
            .unwrap()
            .is_none(),
        "a second cleanup changes it"
    );

    if written.form == Form::Lines {
        let arrival = br#"{"type":"message","id":"arrived later","timestamp":"2999-01-01T00:00:00.001Z","message":{"role":"user"}}"#;
        let grown = [&cleaned[..], arrival].concat();
        let current = Transcript::read(&grown).unwrap();
        let arrivals = merge::arrivals(&current, &merge::marks_of(&written)).unwrap();
        let restored = rendered(|out| merge::write_merged(&old, &current, arrivals, out));
        assert_eq!(
            Transcript::read(&restored).unwrap().message_count(),
            old.message_count() + 1
        );
    }
});
