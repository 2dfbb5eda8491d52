//! Thinking in the context whose signature is missing or mangled. Only the provider can verify one that looks sound.
use std::borrow::Cow;

use super::Flaw;
use crate::{
    support::json::{self, Object, Scanner},
    transcript::{Branch, block::BlockKind},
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
        let text = json::readable(branch.transcript.text(index));
        let flaw = Reply::of(&text).and_then(|reply| reply.flaw());
        found.extend(flaw.map(|flaw| (index, flaw)));
    }
    found
}

/// Most replies of a long chat have thinking, so each is read in one pass and not level by level.
#[derive(Default)]
struct Reply<'a> {
    model: &'a str,
    api: &'a str,
    /// One for each block of thinking.
    signatures: Vec<Option<Cow<'a, str>>>,
}

impl<'a> Reply<'a> {
    fn of(record: &'a str) -> Option<Self> {
        let mut reply = Self::default();
        Scanner::new(record).members(|name, scanner| match name {
            "message" => scanner.members(|name, scanner| reply.read_field(name, scanner)),
            _ => scanner.skip(),
        })?;
        Some(reply)
    }

    fn read_field(&mut self, name: &str, scanner: &mut Scanner<'a>) -> Option<()> {
        match name {
            "model" => self.model = scanner.value()?,
            "api" => self.api = scanner.value()?,
            "content" => scanner.elements(|scanner| self.read_block(scanner))?,
            _ => scanner.skip()?,
        }
        Some(())
    }

    fn read_block(&mut self, scanner: &mut Scanner<'a>) -> Option<()> {
        let mut kind = BlockKind::Other;
        let mut signatures = [""; 3];
        scanner.members(|name, scanner| {
            let value = scanner.value()?;
            match name {
                "type" => kind = BlockKind::named(json::unquoted(value)),
                "thinkingSignature" => signatures[0] = value,
                "signature" => signatures[1] = value,
                "data" => signatures[2] = value,
                _ => {}
            }
            Some(())
        })?;
        if matches!(kind, BlockKind::Thinking | BlockKind::RedactedThinking) {
            let mut signatures = signatures.into_iter().filter_map(json::string);
            self.signatures
                .push(signatures.find(|text| !text.trim().is_empty()));
        }
        Some(())
    }

    fn flaw(&self) -> Option<Flaw> {
        // Other models behind the same API sign nothing.
        let is_claudes = self.model.contains("claude")
            && (self.api.contains("anthropic") || self.api.contains("bedrock"));
        self.signatures
            .iter()
            .find_map(|signature| match signature {
                None if is_claudes => Some(Flaw::UnsignedThinking),
                Some(signature) if is_mangled(signature, is_claudes) => {
                    Some(Flaw::MangledSignature)
                }
                _ => None,
            })
    }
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
