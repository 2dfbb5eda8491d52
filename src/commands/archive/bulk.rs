//! Takes the tool output and images of idle chats whose words have to stay.
use indicatif::ProgressBar;

use crate::{
    apply::{
        rewrite::{self, Proposal},
        run::Run,
    },
    config::policy::{Rule, Slim},
    openclaw::select::Selected,
    plan::{
        cleanup::{self, Request},
        entry::EntryEdit,
    },
    support::error::Result,
    transcript::Branch,
};

/// The bytes that each has lost. They are in its backup.
pub fn take(run: &Run, sessions: &[Selected]) -> Vec<Result<u64>> {
    let request = Request {
        rule: Rule {
            slim: Slim::Aggressive,
            ..Rule::default()
        },
        ..Request::default()
    };
    let outcomes = rewrite::rewrite(
        run,
        sessions,
        |_| 0,
        &ProgressBar::hidden(),
        |_, transcript, sink| {
            let branch = Branch::of(transcript);
            let Some(cleanup) = cleanup::plan(&branch, request)? else {
                return Ok(());
            };
            sink.propose(Proposal {
                write: &|out| cleanup.write_to(out),
                check: &|written| cleanup.check(&Branch::of(written)),
                entries: EntryEdit::ClearCounters,
                old_rows: Vec::new(),
            })
        },
    );
    let freed = outcomes.into_iter().map(|outcome| {
        let (_, changed) = outcome.result?;
        Ok(outcome.before.zip(changed).map_or(0, |(before, changed)| {
            before.bytes.saturating_sub(changed.after.bytes)
        }))
    });
    freed.collect()
}
