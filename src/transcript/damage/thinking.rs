//! Thinking in the context whose signature is missing or mangled. Only the provider can verify one that looks sound.
use super::Flaw;
use crate::{
    support::json::Object,
    transcript::{
        Branch,
        block::{blocks, is_thinking},
    },
};

/// Records by their index.
pub fn find(branch: &Branch) -> Vec<(usize, Flaw)> {
    let mut found = Vec::new();
    for position in branch.context() {
        let record = branch.record(position);
        let index = branch.path[position];
        // An aborted or failed message is never sent.
        if !record.has_thinking || record.is_failed {
            continue;
        }
        let flaw = branch.transcript.inspect(index, flaw_of);
        found.extend(flaw.map(|flaw| (index, flaw)));
    }
    found
}

fn flaw_of(record: &Object) -> Option<Flaw> {
    let message = record.object("message")?;
    let is_claudes = is_claudes(&message);
    for block in blocks(&message).iter().filter(|block| is_thinking(block)) {
        let mut signatures = ["thinkingSignature", "signature", "data"]
            .iter()
            .filter_map(|field| block.string(field));
        match signatures.find(|text| !text.trim().is_empty()) {
            None if is_claudes => return Some(Flaw::UnsignedThinking),
            Some(signature) if is_mangled(&signature, is_claudes) => {
                return Some(Flaw::MangledSignature);
            }
            _ => {}
        }
    }
    None
}

/// Other models behind the same API sign nothing.
fn is_claudes(message: &Object) -> bool {
    let [model, api] = ["model", "api"].map(|field| message.string(field).unwrap_or_default());
    model.contains("claude") && (api.contains("anthropic") || api.contains("bedrock"))
}

/// Claude's is base64, and OpenAI's a JSON object.
fn is_mangled(signature: &str, is_claudes: bool) -> bool {
    if is_claudes {
        // Without an early exit, the compiler makes vector code of it.
        signature
            .bytes()
            .fold(false, |is_odd, byte| is_odd | !is_base64(byte))
    } else {
        // Some versions have stored the encrypted reasoning with its middle left out.
        signature.starts_with('{')
            && Object::parse(signature).is_none_or(|item| {
                item.string("encrypted_content")
                    .is_some_and(|it| !it.is_ascii())
            })
    }
}

fn is_base64(byte: u8) -> bool {
    let is_sign =
        (byte == b'+') | (byte == b'/') | (byte == b'=') | (byte == b'-') | (byte == b'_');
    byte.is_ascii_alphanumeric() | is_sign
}
