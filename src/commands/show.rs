use super::Call;
use crate::{
    cli::search::ShowArgs,
    report::show::{ShowReport, Shown},
    search::{choose, message::Detail, view::View},
    support::{
        error::{Problem, Result},
        exit::Exit,
    },
};

/// Messages on either side of `--around`.
const AROUND: usize = 5;

pub fn run(call: &Call, flags: &ShowArgs) -> Result<Exit> {
    let reading = &flags.reading;
    let is_for_an_agent = choose::is_called_by_an_agent(&call.env);
    let mut errors = Vec::new();
    let inventories = call.inventories(std::slice::from_ref(&flags.session))?;
    let stored = call.stored(&inventories, reading.backup_dir.as_deref(), &mut errors);
    let all = call.conversations(&stored, true);
    let chosen = call.readable(&all, Some(&flags.session), reading)?;
    let mut views = Vec::new();
    for conversation in &chosen {
        let mut view = View::of(
            conversation,
            if reading.tools {
                Detail::Full
            } else {
                Detail::Folded
            },
        )?;
        if is_for_an_agent {
            view.leave_out_what_was_reset();
        }
        errors.append(&mut view.problems);
        views.push(view);
    }
    errors.dedup_by(|a, b| (&a.path, &a.message) == (&b.path, &b.message));

    let mut messages = Shown::all(&chosen, &views, reading);
    if let Some(id) = &flags.around {
        let at = position_of(&messages, id)?;
        messages[at].is_wanted = true;
        messages.truncate(at + 1 + reach(messages[at + 1..].iter(), AROUND));
        messages.drain(..at - reach(messages[..at].iter().rev(), AROUND));
    }
    if let Some(since) = reading.since {
        messages.retain(|shown| shown.message.time >= since);
    }
    if let Some(last) = flags.last {
        messages.drain(..messages.len() - reach(messages.iter().rev(), last as usize));
    }
    let newest = chosen.last();
    let title = newest
        .and_then(|one| one.live()?.title())
        .or(newest.and_then(|one| one.key()));
    Ok(call.show(&ShowReport {
        title: title.unwrap_or(&flags.session),
        is_for_an_agent,
        messages,
        errors,
    }))
}

fn position_of(messages: &[Shown], id: &str) -> Result<usize> {
    let mut at = None;
    let mut start = 0;
    for of_one in messages.chunk_by(|a, b| a.session == b.session) {
        let wanted = of_one[0].view.find(id).map(|message| message.number);
        let found = of_one
            .iter()
            .position(|shown| Some(shown.message.number) == wanted);
        at = found.map(|found| start + found).or(at);
        start += of_one.len();
    }
    at.ok_or_else(|| {
        Problem::wrong_call(format!("that session has no message {id:?}"))
            .hint("`ocm search` prints the id of each message that it finds")
    })
}

/// How many entries it takes to get `count` messages. Folded tool traffic is no message.
fn reach<'s, 'a: 's>(entries: impl ExactSizeIterator<Item = &'s Shown<'a>>, count: usize) -> usize {
    let all = entries.len();
    let mut counted = entries
        .enumerate()
        .filter(|(_, shown)| shown.is_a_message());
    counted.nth(count - 1).map_or(all, |(at, _)| at + 1)
}
