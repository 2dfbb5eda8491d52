//! Makes every line one record, and the first a header.
use std::{io, ops::Range};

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
    let salvage = |line: &Range<usize>| {
        let before = old
            .records
            .partition_point(|record| record.span().start < line.start);
        let pieces = damage::lines::pieces(&old.bytes[line.clone()]).into_iter();
        pieces.filter_map(move |piece| Some((before, salvaged(old, before, piece)?)))
    };
    let (mut patch, mut added): (_, Vec<_>) = (
        Patch::of(old),
        old.unreadable.iter().flat_map(salvage).collect(),
    );
    let is_for_openclaw = damage::is_for_openclaw(old, subject.is_indexed);
    if is_for_openclaw {
        let whole = old
            .records
            .iter()
            .position(|record| record.kind == Kind::Header);
        let is_first_header = |(before, step): &(usize, Step)| {
            whole.is_none_or(|whole| *before <= whole)
                && transcript::outline(&step.text).is_some_and(|record| record.kind == Kind::Header)
        };
        let header = match (added.iter().position(is_first_header), whole) {
            (Some(at), _) => added.remove(at).1,
            (None, Some(index)) => patch.take(index),
            (None, None) => records::header(old, subject.id),
        };
        patch.add_before(0, header);
    }
    added
        .into_iter()
        .for_each(|(before, step)| patch.add_before(before, step));
    if !is_for_openclaw || old.form == Form::Lines {
        return patch.write_to(out);
    }
    let on_one_line = |step: Step| {
        Step::new(
            step.text
                .split(|&byte| byte == b'\n')
                .flat_map(<[u8]>::trim_ascii)
                .copied()
                .collect(),
        )
    };
    Layout::LINES.write(patch.into_steps().map(on_one_line), out)
}

fn salvaged<'t>(old: &Transcript, before: usize, piece: Piece<'t>) -> Option<Step<'t>> {
    let (closed, is_text_cut) = match piece {
        Piece::Whole(record) => {
            return Some(Step {
                text: record.into(),
                edit: Default::default(),
            });
        }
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
    let (id, parent) = (torn.field(0, "id"), torn.field(0, "parentId"));
    Some(records::message(
        &message,
        id.as_deref().zip(parent.as_deref()),
        record.at,
    ))
}
