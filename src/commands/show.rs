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
        let at = position_of(&messages, &views, id)?;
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

fn position_of(messages: &[Shown], views: &[View], id: &str) -> Result<usize> {
    let mut wanted = views.iter().rev().filter_map(|view| view.find(id));
    let at = wanted.find_map(|wanted| {
        messages
            .iter()
            .position(|shown| std::ptr::eq(shown.message, wanted))
    });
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
