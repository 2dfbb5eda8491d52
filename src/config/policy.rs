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
    pub fn defaults() -> Vec<Self> {
        let tier = |megabytes: u64, keep, slim| Self {
            over: megabytes * 1_000_000,
            rule: Rule {
                keep: Some(keep),
                max_tokens: None,
                slim,
            },
        };
        vec![
            tier(2, 200, Slim::None),
            tier(5, 100, Slim::Normal),
            tier(10, 50, Slim::Aggressive),
        ]
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let slim = match self.slim {
            Slim::None => None,
            Slim::Normal => Some("slim".to_owned()),
            Slim::Aggressive => Some("slim hard".to_owned()),
        };
        let parts = [
            self.keep.map(|keep| format!("keep {keep}")),
            self.max_tokens.map(|most| format!("keep {most} tokens")),
            slim,
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
