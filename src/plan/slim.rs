//! Removes the bulk from one message. What the user and the assistant said is never touched.
use std::borrow::Cow;

use super::shorten;
use crate::{
    config::policy::Slim,
    support::json::{self, Object, Scanner, Splices},
    transcript::block::{BlockKind, SCRATCH_FIELDS, is_text},
};

/// `details` up to this size are exit codes and the like, not bulk.
const DETAILS_BYTES: usize = 500;
const DETAIL_BYTES: usize = 120;

pub struct Slimmer<'s, 'a> {
    splices: &'s mut Splices<'a>,
    output_bytes: usize,
    argument_bytes: usize,
    shorten_output: fn(&str, usize) -> String,
}

impl<'s, 'a> Slimmer<'s, 'a> {
    pub fn new(level: Slim, splices: &'s mut Splices<'a>) -> Option<Self> {
        match level {
            Slim::None => None,
            Slim::Normal => Some(Self {
                splices,
                output_bytes: 1000,
                argument_bytes: 8000,
                shorten_output: shorten::head_and_tail,
            }),
            Slim::Aggressive => Some(Self {
                splices,
                output_bytes: 200,
                argument_bytes: 500,
                shorten_output: shorten::one_line,
            }),
        }
    }

    /// Slims what the model reads, and says whether any of that changed.
    pub fn content(&mut self, message: &Object) -> bool {
        let before = self.splices.count();
        let role = message
            .string("role")
            .unwrap_or_default()
            .to_ascii_lowercase();
        match (role.as_str(), message.get("content")) {
            ("toolresult" | "tool" | "function", Some(content)) => self.output(content),
            (_, Some(content)) => json::objects(content).for_each(|block| self.block(&block)),
            _ => {}
        }
        if let Some(output) = message.get("output").filter(|_| role == "bashexecution") {
            self.output(output);
        }
        for call in message
            .get("tool_calls")
            .into_iter()
            .flat_map(json::objects)
        {
            call.object("function")
                .and_then(|function| function.get("arguments"))
                .inspect(|arguments| self.arguments(arguments));
        }
        self.splices.count() > before
    }

    /// Keeps the small fields of `details`, which the model never reads.
    pub fn details(&mut self, message: &Object) {
        let Some(details) = message
            .get("details")
            .filter(|details| details.len() > DETAILS_BYTES)
        else {
            return;
        };
        let mut kept = String::from("{");
        for member in Object::parse(details)
            .map(|details| details.members)
            .unwrap_or_default()
        {
            let bytes = member.key.len() + member.value.len();
            if bytes <= DETAIL_BYTES
                && kept.len() + bytes <= DETAILS_BYTES - DETAIL_BYTES
                && member.name != "ocm"
            {
                kept.extend([member.key, ":", member.value, ","]);
            }
        }
        let marker = json::encode(&shorten::marker(details.len() - kept.len()));
        self.splices
            .replace(details, format!("{kept}\"ocm\":{marker}}}"));
    }

    fn block(&mut self, block: &Object) {
        if is_image(block) {
            self.splices.replace(
                block.text,
                text_block(&shorten::marker_for(block.text.len(), "image")),
            );
        } else if BlockKind::of(block) == BlockKind::Result {
            block.get("content").inspect(|content| self.output(content));
        } else {
            for arguments in ["arguments", "input"]
                .iter()
                .chain(&SCRATCH_FIELDS)
                .filter_map(|name| block.get(name))
            {
                self.arguments(arguments);
            }
        }
    }

    fn output(&mut self, content: &str) {
        if let Some(elements) = json::elements(content) {
            return self.output_blocks(&elements);
        }
        let text = json::string(content).unwrap_or(content.into());
        if text.len() > self.output_bytes {
            self.splices.replace(
                content,
                json::encode(&(self.shorten_output)(&text, self.output_bytes)),
            );
        }
    }

    /// The text and image blocks of one result share one budget, and become one block.
    fn output_blocks(&mut self, elements: &[&str]) {
        let is_bulk = |block: &Object| is_text(block) || is_image(block);
        let bulk: Vec<_> = elements
            .iter()
            .map(|element| Object::parse(element).filter(is_bulk))
            .collect();
        let Some((first_at, first)) = bulk
            .iter()
            .enumerate()
            .find_map(|(at, block)| Some((at, block.as_ref()?)))
        else {
            return;
        };
        let image_bytes: usize = bulk
            .iter()
            .flatten()
            .filter(|block| is_image(block))
            .map(|block| block.text.len())
            .sum();
        let mut texts: Vec<_> = bulk
            .iter()
            .flatten()
            .filter_map(|block| block.string("text"))
            .collect();
        if image_bytes == 0
            && texts.iter().map(|text| text.len()).sum::<usize>() <= self.output_bytes
        {
            return;
        }

        let text = if texts.len() == 1 {
            texts.remove(0)
        } else {
            Cow::Owned(texts.join("\n"))
        };
        let images = if image_bytes > 0 {
            format!(" {}", shorten::marker_for(image_bytes, "image"))
        } else {
            String::new()
        };
        let short = (self.shorten_output)(&text, self.output_bytes - images.len());
        let short = if short.is_empty() {
            images.trim_start().to_owned()
        } else {
            short + &images
        };
        match first.get("text").filter(|_| is_text(first)) {
            Some(text) => self.splices.replace(text, json::encode(&short)),
            None => self.splices.replace(first.text, text_block(&short)),
        }
        self.splices
            .retain_elements(elements, |at| at == first_at || bulk[at].is_none());
    }

    fn arguments(&mut self, arguments: &str) {
        if arguments.len() <= self.argument_bytes {
            return;
        }
        // OpenAI sends the arguments as JSON inside a string, which must stay JSON.
        match json::string(arguments).filter(|inner| json::is_valid(inner)) {
            Some(inner) => {
                let mut splices = Splices::new(&inner);
                shorten_strings(&inner, self.argument_bytes, &mut splices);
                if splices.count() > 0 {
                    self.splices.replace(
                        arguments,
                        json::encode(&String::from_utf8_lossy(&splices.apply(inner.as_bytes()))),
                    );
                }
            }
            None => shorten_strings(arguments, self.argument_bytes, self.splices),
        }
    }
}

/// Goes from quote to quote instead of recursing, so nesting of any depth is safe.
fn shorten_strings(json: &str, limit: usize, splices: &mut Splices) {
    let mut rest = json;
    while let Some(quote) = rest.find('"') {
        let Some(string) = Scanner::new(&rest[quote..]).value() else {
            return;
        };
        rest = &rest[quote + string.len()..];
        let is_value = !rest.trim_ascii_start().starts_with(':');
        let text = (is_value && string.len() > limit)
            .then(|| json::string(string))
            .flatten();
        if let Some(text) = text.filter(|text| text.len() > limit) {
            splices.replace(string, json::encode(&shorten::head_and_tail(&text, limit)));
        }
    }
}

/// An image given by its address is no bulk.
fn is_image(block: &Object) -> bool {
    match BlockKind::of(block) {
        BlockKind::Image => true,
        BlockKind::ImageUrl => block.text.contains("\"data:"),
        _ => false,
    }
}

pub fn text_block(text: &str) -> String {
    format!(r#"{{"type":"text","text":{}}}"#, json::encode(text))
}
