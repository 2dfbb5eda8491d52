//! Seeded text that reads and compresses like an agent's work: talk, logs, code and encoded bytes.
use std::fmt::Write;

use fastrand::Rng;

const SERVICES: &str = "billing gateway search uploads mailer scheduler inventory checkout reports auth webhooks exports";
const THINGS: &str = "queue index cache config migration worker request token invoice session backup certificate \
    schema replica timeout retry payload cursor batch lock snapshot route quota manifest";
const VERBS: &str =
    "check restart reload drain rebuild inspect rotate update verify flush compare trace";
const STATES: &str = "slow healthy stale missing stuck ready full idle behind failing locked fine";

pub struct Prose(pub Rng);

impl Prose {
    fn word(&mut self, words: &'static str) -> &'static str {
        // A word starts after the first space at or past a random byte: far cheaper than splitting.
        let rest = &words[self.0.usize(..words.len())..];
        rest.split(' ')
            .nth(1)
            .unwrap_or_else(|| words.split(' ').next().unwrap())
    }

    fn fill(
        &mut self,
        bytes: usize,
        mut line: impl FnMut(&mut Rng, [&str; 4], &mut String) -> std::fmt::Result,
    ) -> String {
        let mut text = String::with_capacity(bytes + 128);
        while text.len() < bytes.max(1) {
            let words = [SERVICES, THINGS, VERBS, STATES].map(|words| self.word(words));
            line(&mut self.0, words, &mut text).unwrap();
        }
        text.truncate(text.trim_end().len());
        text
    }

    pub fn request(&mut self, bytes: usize) -> String {
        self.fill(bytes, |rng, [service, thing, verb, state], out| {
            match rng.u8(..3) {
                0 => write!(out, "Can you {verb} the {service} {thing}? "),
                1 => write!(
                    out,
                    "The {service} {thing} has looked {state} since {}:00. ",
                    rng.u8(6..23)
                ),
                _ => write!(
                    out,
                    "Please {verb} the {thing} and tell me if {service} is still {state}. "
                ),
            }
        })
    }

    pub fn reply(&mut self, bytes: usize) -> String {
        self.fill(bytes, |rng, [service, thing, verb, state], out| {
            match rng.u8(..4) {
                0 => write!(
                    out,
                    "The {service} {thing} is {state}, so I will {verb} it next. "
                ),
                1 => write!(
                    out,
                    "{} of {} {thing} checks in {service} came back {state}. ",
                    rng.u16(1..90),
                    rng.u16(90..900)
                ),
                2 => write!(
                    out,
                    "It took {} ms to {verb} the {thing}; {service} now looks {state}. ",
                    rng.u16(..9_000)
                ),
                _ => write!(
                    out,
                    "If {service} stays {state}, we should {verb} `{service}/{thing}.ts`. "
                ),
            }
        })
    }

    pub fn log(&mut self, bytes: usize) -> String {
        self.fill(bytes, |rng, [service, thing, verb, state], out| {
            let (minute, second, request, took) = (rng.u8(..60), rng.u8(..60), rng.u16(..), rng.u16(..900));
            writeln!(out, "09:{minute:02}:{second:02} INFO [{service}] {verb} {thing}: status={state} request={request:04x} elapsed={took}ms")
        })
    }

    pub fn code(&mut self, bytes: usize) -> String {
        self.fill(bytes, |rng, [service, thing, verb, state], out| {
            match rng.u8(..4) {
                0 => {
                    writeln!(
                        out,
                        "export async function {verb}_{thing}({service}: Client, limit = {}) {{",
                        rng.u16(..500)
                    )
                }
                1 => writeln!(
                    out,
                    "  const {thing} = await {service}.{verb}({{ state: \"{state}\" }});"
                ),
                2 => writeln!(
                    out,
                    "  if ({thing}.{state}) throw new Error(\"cannot {verb} {service}: E{}\");",
                    rng.u16(..999)
                ),
                _ => writeln!(
                    out,
                    "  return {service}.{thing}.filter((item) => item.{state});\n}}"
                ),
            }
        })
    }

    pub fn path(&mut self) -> String {
        format!("services/{}/{}.ts", self.word(SERVICES), self.word(THINGS))
    }

    pub fn command(&mut self) -> String {
        format!(
            "journalctl -u {} -n {} | grep {}",
            self.word(SERVICES),
            self.0.u16(20..400),
            self.word(THINGS)
        )
    }

    /// Stands for base64: a signature or an image.
    pub fn encoded(&mut self, bytes: usize) -> String {
        (0..bytes.next_multiple_of(4))
            .map(|_| self.0.alphanumeric())
            .collect()
    }
}
