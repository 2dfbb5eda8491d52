//! Makes every line one record, and the first a header.
use std::io;

use super::{Patch, Subject, records};
use crate::{
    plan::draft::{Layout, Step},
    transcript::{
        self, Form, Kind, Role, Transcript,
        damage::{self, lines::Piece},
    },
};

/// Half an instruction can mean the opposite of the whole, so the model is told.
const CUT_MARKER: &str = " [ocm: the rest of this message was lost]";

pub fn mend(old: &Transcript, subject: Subject, out: &mut dyn io::Write) -> io::Result<()> {
    let mut patch = Patch::of(old);
    let mut added = Vec::new();
    for line in &old.unreadable {
        let before = old
            .records
            .partition_point(|it| it.span().start < line.start);
        for piece in damage::lines::pieces(&old.bytes[line.clone()]) {
            added.extend(salvaged(old, before, piece).map(|step| (before, step)));
        }
    }
    let is_for_openclaw = damage::is_for_openclaw(old, subject.is_indexed);
    if is_for_openclaw {
        let whole = old
            .records
            .iter()
            .position(|record| record.kind == Kind::Header);
        let torn = added.iter().position(|(before, step)| {
            whole.is_none_or(|whole| *before <= whole)
                && transcript::outline(&step.text).is_some_and(|it| it.kind == Kind::Header)
        });
        let header = match (torn, whole) {
            (Some(at), _) => added.remove(at).1,
            (None, Some(index)) => patch.take(index),
            (None, None) => records::header(old, subject.id),
        };
        patch.add_before(0, header);
    }
    for (before, step) in added {
        patch.add_before(before, step);
    }
    if !is_for_openclaw || old.form == Form::Lines {
        return patch.write_to(out);
    }
    Layout::LINES.write(patch.into_steps().map(on_one_line), out)
}

fn on_one_line(step: Step) -> Step {
    let lines = step.text.split(|&byte| byte == b'\n');
    Step::new(lines.flat_map(<[u8]>::trim_ascii).copied().collect())
}

fn salvaged<'t>(old: &Transcript, before: usize, piece: Piece<'t>) -> Option<Step<'t>> {
    let (closed, is_text_cut) = match piece {
        Piece::Whole(record) => return Some(Step::new(record.to_vec())),
        Piece::Torn {
            closed,
            is_text_cut,
        } => (closed, is_text_cut),
    };
    let torn = Transcript::read(&closed).ok()?;
    let record = torn.records.first()?;
    let said = torn.said(0) + if is_text_cut { CUT_MARKER } else { "" };
    let message = if record.is(Role::User) {
        records::user(&said, record.at)
    } else {
        records::assistant(&said, old, before, record.at)
    };
    let [id, parent] = ["id", "parentId"].map(|name| torn.field(0, name));
    Some(records::message(
        &message,
        id.as_deref().zip(parent.as_deref()),
        record.at,
    ))
}
