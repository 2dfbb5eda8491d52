//! Removes the bulk from one message. What the user and the assistant said is never touched.
use super::shorten;
use crate::{
    config::policy::Slim,
    support::json::{self, Object, Scanner, Splices},
    transcript::block::{BlockKind, SCRATCH_FIELDS, is_text},
};

/// `details` up to this size are exit codes and the like, not bulk.
const DETAILS_BYTES: usize = 500;
const DETAIL_BYTES: usize = 120;

type Shorten = fn(&str, usize) -> String;

pub struct Slimmer<'s, 'a> {
    splices: &'s mut Splices<'a>,
    output_bytes: usize,
    argument_bytes: usize,
    shorten_output: Shorten,
}

impl<'s, 'a> Slimmer<'s, 'a> {
    pub fn new(level: Slim, splices: &'s mut Splices<'a>) -> Option<Self> {
        let (output_bytes, argument_bytes, shorten_output): (_, _, Shorten) = match level {
            Slim::None => return None,
            Slim::Normal => (1000, 8000, shorten::head_and_tail),
            Slim::Aggressive => (200, 500, shorten::one_line),
        };
        Some(Self {
            splices,
            output_bytes,
            argument_bytes,
            shorten_output,
        })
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
        if role == "bashexecution"
            && let Some(output) = message.get("output")
        {
            self.output(output);
        }
        for call in message
            .get("tool_calls")
            .into_iter()
            .flat_map(json::objects)
        {
            if let Some(function) = call.object("function") {
                self.block(&function);
            }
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
        } else if BlockKind::of(block) == BlockKind::Result
            && let Some(content) = block.get("content")
        {
            self.output(content);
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
        let mut image_bytes = 0;
        let mut texts = Vec::new();
        for block in bulk.iter().flatten() {
            texts.extend(block.string("text"));
            if is_image(block) {
                image_bytes += block.text.len();
            }
        }
        let mut images = String::new();
        if image_bytes > 0 {
            images = format!(" {}", shorten::marker_for(image_bytes, "image"));
        } else if texts.iter().map(|text| text.len()).sum::<usize>() <= self.output_bytes {
            return;
        }
        let mut short = (self.shorten_output)(&texts.join("\n"), self.output_bytes - images.len());
        short += if short.is_empty() {
            images.trim_start()
        } else {
            &images
        };

        let first_at = bulk.iter().position(Option::is_some);
        if let Some(first) = bulk.iter().flatten().next() {
            match first.get("text") {
                Some(text) if is_text(first) => self.splices.replace(text, json::encode(&short)),
                _ => self.splices.replace(first.text, text_block(&short)),
            }
        }
        self.splices
            .retain_elements(elements, |at| Some(at) == first_at || bulk[at].is_none());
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

fn shorten_strings(json: &str, limit: usize, splices: &mut Splices) {
    for string in string_values(json) {
        if string.len() > limit
            && let Some(text) = json::string(string)
            && text.len() > limit
        {
            splices.replace(string, json::encode(&shorten::head_and_tail(&text, limit)));
        }
    }
}

/// In their quotes. It goes from quote to quote instead of recursing, so nesting of any depth is safe.
pub fn string_values(mut json: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        loop {
            let quote = json.find('"')?;
            let string = Scanner::new(&json[quote..]).value()?;
            json = &json[quote + string.len()..];
            if !json.trim_ascii_start().starts_with(':') {
                return Some(string);
            }
        }
    })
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
