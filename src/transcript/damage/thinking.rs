//! Thinking in the context that a provider refuses. Only the provider can verify
//! a signature, so this goes by its form, and by what the provider last answered.
use super::{Flaw, refusal};
use crate::{
    support::json::Object,
    transcript::{
        Branch,
        block::{blocks, is_thinking},
    },
};

/// Records by their index.
pub fn find(branch: &Branch) -> Vec<(usize, Flaw)> {
    let was_refused = refusal(branch).is_some_and(|said| {
        said.contains("signature")
            || (said.contains("thinking") && said.contains("cannot be modified"))
    });
    let flaw_of = |record: &Object| {
        let message = record.object("message")?;
        let is_claudes = is_claudes(&message);
        blocks(&message)
            .iter()
            .filter(|block| is_thinking(block))
            .find_map(|block| {
                let fields = ["thinkingSignature", "signature", "data"];
                match fields
                    .iter()
                    .find_map(|field| block.string(field).filter(|text| !text.trim().is_empty()))
                {
                    _ if was_refused => Some(Flaw::RefusedThinking),
                    None => is_claudes.then_some(Flaw::UnsignedThinking),
                    Some(signature) => {
                        is_mangled(&signature, is_claudes).then_some(Flaw::MangledSignature)
                    }
                }
            })
    };
    // An aborted or failed message is never sent.
    let sent = branch.context().filter(|&position| {
        let record = branch.record(position);
        record.has_thinking && !record.is_failed
    });
    let indices = sent.map(|position| branch.path[position]);
    indices
        .filter_map(|index| Some((index, branch.transcript.inspect(index, flaw_of)?)))
        .collect()
}

/// Other models behind the same API sign nothing.
fn is_claudes(message: &Object) -> bool {
    let holds = |field, word| {
        message
            .string(field)
            .is_some_and(|text| text.contains(word))
    };
    holds("model", "claude") && (holds("api", "anthropic") || holds("api", "bedrock"))
}

/// Claude's is base64, and OpenAI's a JSON object.
fn is_mangled(signature: &str, is_claudes: bool) -> bool {
    if is_claudes {
        !signature
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+/=-_".contains(&byte))
    } else {
        signature.starts_with('{') && Object::parse(signature).is_none()
    }
}
