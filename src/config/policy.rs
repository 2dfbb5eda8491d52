//! How much of a session a cleanup keeps.
use serde::Serialize;

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Slim {
    #[default]
    #[value(skip)]
    None,
    /// Tool output to about 1,000 bytes, strings in tool arguments to 8,000
    Normal,
    /// Tool output to one line, strings in tool arguments to 500 bytes
    Aggressive,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Rule {
    pub keep: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u64>,
    pub slim: Slim,
}

#[derive(Debug, Clone, Copy)]
pub struct Tier {
    pub over: u64,
    pub rule: Rule,
}

impl Tier {
    pub fn new(over: u64, keep: Option<usize>, slim: Slim) -> Self {
        Self {
            over,
            rule: Rule {
                keep,
                max_tokens: None,
                slim,
            },
        }
    }

    pub fn defaults() -> Vec<Self> {
        [
            (2, 200, Slim::None),
            (5, 100, Slim::Normal),
            (10, 50, Slim::Aggressive),
        ]
        .map(|(megabytes, keep, slim)| Self::new(megabytes * 1_000_000, Some(keep), slim))
        .into()
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut parts = Vec::from_iter(self.keep.map(|keep| format!("keep {keep}")));
        parts.extend(self.max_tokens.map(|most| format!("keep {most} tokens")));
        match self.slim {
            Slim::None => {}
            Slim::Normal => parts.push("slim".into()),
            Slim::Aggressive => parts.push("slim hard".into()),
        }
        f.write_str(&parts.join(", "))
    }
}
