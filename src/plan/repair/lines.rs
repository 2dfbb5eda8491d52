//! Makes every line one record, and the first a header.
use std::borrow::Cow;

use super::{Subject, records};
use crate::{
    damage::{self, lines::Piece},
    plan::draft::{Draft, Step},
    transcript::{self, Form, Kind, Role, Transcript},
};

/// Half an instruction can mean the opposite of the whole, so the model is told.
const CUT_MARKER: &str = " [ocm: the rest of this message was lost]";

pub fn mend<'t>(old: &Transcript<'t>, subject: Subject) -> Draft<'t> {
    let mut steps = Vec::with_capacity(old.records.len());
    let mut unreadable = old.unreadable.iter().peekable();
    for index in 0..=old.records.len() {
        let start = old.records.get(index).map_or(usize::MAX, |record| record.span().start);
        while let Some(line) = unreadable.next_if(|line| line.start < start) {
            let pieces = damage::lines::pieces(&old.bytes[line.clone()]);
            steps.extend(pieces.into_iter().filter_map(|piece| salvaged(old, index, piece)));
        }
        steps.extend((index < old.records.len()).then(|| Step::copy(old, index)));
    }
    if !damage::is_for_openclaw(old, subject.is_indexed) {
        return Draft::like(old, steps);
    }

    let is_header = |step: &Step| transcript::outline(&step.text).is_some_and(|record| record.kind == Kind::Header);
    match steps.iter().position(is_header) {
        Some(at) => steps[..=at].rotate_right(1),
        None => steps.insert(0, records::header(old, subject.id)),
    }
    if old.form == Form::Lines {
        return Draft::like(old, steps);
    }
    for step in &mut steps {
        step.text = Cow::Owned(step.text.split(|&byte| byte == b'\n').flat_map(<[u8]>::trim_ascii).copied().collect());
    }
    Draft::lines(steps)
}

fn salvaged<'t>(old: &Transcript, before: usize, piece: Piece<'t>) -> Option<Step<'t>> {
    let (closed, is_text_cut) = match piece {
        Piece::Whole(record) => return Some(Step { text: record.into(), edit: Default::default() }),
        Piece::Torn { closed, is_text_cut } => (closed, is_text_cut),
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
    Some(records::message(&message, id.as_deref().zip(parent.as_deref()), record.at))
}
