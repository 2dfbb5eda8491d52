//! What in a history the provider has refused. Providers differ in what they accept, so none of this is a flaw
//! until the newest request has failed over it.
use foldhash::HashSet;

use super::{
    Flaw,
    class::{ErrorText, FailureClass},
    failure::failed_turns,
};
use crate::{
    support::json::{self, Object},
    transcript::{
        Branch, Role,
        block::{self, BlockKind},
    },
};

/// Gemini signs calls and text, and OpenAI ties a text to its reasoning.
pub const SIGNATURE_FIELDS: [&str; 3] = ["thoughtSignature", "thought_signature", "textSignature"];
/// In place of a signature, it names the field in which DeepSeek, Kimi and others want their reasoning back.
pub const PLAIN_REASONING: &str = "reasoning_content";
const LONGEST_ID: usize = 40;
const LONGEST_NAME: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Pairs,
    Ids,
    Names,
    Blank,
    Reasoning,
    Images,
    Surrogates,
    /// What was said breaks the provider's rules, which no repair changes.
    Policy,
}

#[rustfmt::skip]
const TOPICS: &[(Topic, &[&str])] = &[
    (Topic::Pairs, &[
        "tool use", "tool result", "toolresult", "tooluse", "tool call", "tool calls", "function call", "function calls",
        "function response", "tool output", "role tool", "tool id",
    ]),
    (Topic::Ids, &["duplicate", "duplicated", "unique", "tool use id string", "call id", "tooluseid", "id string", "item", "an id"]),
    (Topic::Names, &["name"]),
    (Topic::Blank, &["blank", "empty", "whitespace", "text field required", "text parameter"]),
    (Topic::Reasoning, &["signature", "thinking", "thought", "reasoning", "encrypted", "rs", "msg"]),
    (Topic::Images, &["image", "images"]),
    (Topic::Surrogates, &["surrogate"]),
    (Topic::Policy, &["content filter", "policy", "safety", "refusal", "sensitive", "flagged", "prohibited", "inappropriate"]),
];

pub struct Refusal(ErrorText);

impl Refusal {
    /// `None` unless the provider refused the newest request over its content.
    pub fn of(branch: &Branch) -> Option<Self> {
        let error = failed_turns(branch, None)?.error;
        (error.class() == FailureClass::Content).then_some(Self(error))
    }

    pub fn names(&self, topic: Topic) -> bool {
        TOPICS
            .iter()
            .any(|(known, words)| *known == topic && self.0.says(words))
    }

    /// A refusal that names nothing may be about anything.
    fn may_mean(&self, topic: Topic) -> bool {
        self.names(topic) || !TOPICS.iter().any(|(_, words)| self.0.says(words))
    }

    fn misses_reasoning(&self) -> bool {
        self.0.says(&["reasoning content"]) && self.0.says(&["missing", "passed back", "required"])
    }

    /// Whether this block is reasoning that has to go.
    pub fn rejects_thinking(&self, block: &Object) -> bool {
        let is_plain = block
            .string("thinkingSignature")
            .is_some_and(|it| it == PLAIN_REASONING);
        block::is_thinking(block) && (!is_plain || self.0.says(&["reasoning content"]))
    }

    /// Each flaw with the position of its message.
    pub fn find(&self, branch: &Branch) -> Vec<(usize, Flaw)> {
        let mut found = Vec::new();
        let mut ids = HashSet::default();
        for position in branch
            .context()
            .filter(|&at| branch.record(at).is_message())
        {
            let flaws = branch.transcript.inspect(branch.path[position], |record| {
                Some(self.flaws_of(branch, position, &record.object("message")?, &mut ids))
            });
            found.extend(flaws.into_iter().flatten().map(|flaw| (position, flaw)));
        }
        found
    }

    fn flaws_of(
        &self,
        branch: &Branch,
        position: usize,
        message: &Object,
        ids: &mut HashSet<String>,
    ) -> Vec<Flaw> {
        let record = branch.record(position);
        let blocks = block::blocks(message);
        let calls: Vec<_> = blocks.iter().filter(|it| block::is_call(it)).collect();
        let mut flaws = Vec::new();
        if record.is_failed {
            if !calls.is_empty() && self.may_mean(Topic::Pairs) {
                flaws.push(Flaw::AbortedCall);
            } else if blocks.is_empty()
                && self
                    .0
                    .says(&["content field", "empty content", "not be empty"])
            {
                flaws.push(Flaw::BlankText);
            }
            return flaws;
        }
        if self.rejects_an_id(&calls, ids) {
            flaws.push(Flaw::RefusedId);
        }
        let names = calls.iter().filter_map(|call| call.string("name"));
        let mut names = names.chain(message.string("toolName"));
        if self.may_mean(Topic::Names) && names.any(|name| plain_name(&name) != name) {
            flaws.push(Flaw::RefusedName);
        }
        if self.may_mean(Topic::Blank) && (is_empty(message) || blocks.iter().any(is_blank)) {
            flaws.push(Flaw::BlankText);
        }
        if self.names(Topic::Images) && blocks.iter().any(is_image) {
            flaws.push(Flaw::RefusedImage);
        }
        if self.misses_reasoning() {
            if record.is(Role::Assistant) && !calls.is_empty() && !record.has_thinking {
                flaws.push(Flaw::MissingReasoning);
            }
        } else if self.may_mean(Topic::Reasoning)
            && blocks
                .iter()
                .any(|it| self.rejects_thinking(it) || is_signed(it))
        {
            flaws.push(Flaw::RefusedThinking);
        }
        flaws
    }

    /// `earlier` are the ids of the calls before these. Some providers use theirs again in each turn.
    fn rejects_an_id(&self, calls: &[&Object], earlier: &mut HashSet<String>) -> bool {
        let is_named = self.names(Topic::Ids);
        let is_about_twins = self.0.says(&["duplicate", "duplicated", "unique"]);
        let mut own = HashSet::default();
        let mut is_rejected = false;
        for id in calls.iter().filter_map(|call| call.string("id")) {
            let is_odd = !is_about_twins && !self.accepts_the_form_of(&id);
            is_rejected |= is_named && (is_odd || earlier.contains(&*id));
            is_rejected |= !own.insert(id.into_owned());
        }
        earlier.extend(own);
        is_rejected
    }

    fn accepts_the_form_of(&self, id: &str) -> bool {
        // Mistral's rule.
        if self.0.says(&["length of 9"]) {
            return id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
        }
        id.len() <= LONGEST_ID && id.chars().all(is_plain)
    }
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// A tool's name as every provider accepts it.
pub fn plain_name(name: &str) -> String {
    let characters = name.chars().take(LONGEST_NAME);
    let plain: String = characters
        .map(|c| if is_plain(c) { c } else { '_' })
        .collect();
    if plain.is_empty() {
        "unknown".into()
    } else {
        plain
    }
}

/// The content is a blank string, or a list of nothing.
pub fn is_empty(message: &Object) -> bool {
    message.get("content").is_some_and(|content| {
        json::string(content).is_some_and(|text| text.trim().is_empty())
            || json::elements(content).is_some_and(|blocks| blocks.is_empty())
    })
}

pub fn is_blank(block: &Object) -> bool {
    block::is_text(block)
        && block
            .string("text")
            .is_none_or(|text| text.trim().is_empty())
}

pub fn is_image(block: &Object) -> bool {
    matches!(BlockKind::of(block), BlockKind::Image | BlockKind::ImageUrl)
}

fn is_signed(block: &Object) -> bool {
    SIGNATURE_FIELDS
        .iter()
        .any(|field| block.get(field).is_some())
}
