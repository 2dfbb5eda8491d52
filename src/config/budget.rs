//! `daily_budget`: the most that a day should take, in dollars or in tokens.
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Budget {
    Dollars(f64),
    Tokens(u64),
}

impl Budget {
    /// `5`, `$2.50`, `5 USD`, `2M tokens`, `500k`
    fn parse(text: &str) -> Option<Self> {
        let text = text.to_lowercase().replace([' ', '_'], "");
        let end = text.rfind(|c: char| c.is_ascii_digit())? + 1;
        let (number, unit) = text.split_at(end);
        let has_sign = number.starts_with('$');
        let number = number.trim_start_matches('$');
        // `2,50` is a price in much of the world, and `2,500` a count.
        if number
            .split(',')
            .skip(1)
            .any(|group| group.split('.').next().is_some_and(|it| it.len() != 3))
        {
            return None;
        }
        let amount: f64 = number
            .replace(',', "")
            .parse()
            .ok()
            .filter(|&it: &f64| it > 0.0 && it.is_finite())?;
        let factor = match unit.trim_end_matches("tokens") {
            _ if matches!(unit, "$" | "usd" | "dollar" | "dollars") => {
                return Some(Self::Dollars(amount));
            }
            // Whoever writes a bare 2000000 hardly means dollars.
            _ if unit.is_empty() => {
                return (has_sign || amount < 10_000.0).then_some(Self::Dollars(amount));
            }
            _ if has_sign => return None,
            "" => 1.0,
            "k" => 1e3,
            "m" => 1e6,
            "b" => 1e9,
            _ => return None,
        };
        Some(Self::Tokens((amount * factor) as u64))
    }
}

impl<'de> Deserialize<'de> for Budget {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        Self::parse(&text).ok_or_else(|| {
            de::Error::custom(format!(
                "{value} is no budget: expected \"$5\" or \"2M tokens\""
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Budget;

    #[test]
    fn a_budget_is_dollars_or_tokens_and_never_a_guess() {
        for text in ["2.5", "$2.50", "2.5 USD", "2.5$"] {
            assert_eq!(Budget::parse(text), Some(Budget::Dollars(2.5)), "{text}");
        }
        for text in ["2M tokens", "2000k", "2,000,000 tokens"] {
            assert_eq!(
                Budget::parse(text),
                Some(Budget::Tokens(2_000_000)),
                "{text}"
            );
        }
        for text in ["2000000", "$2M", "2,50", "-1", "0", "5 euros", ""] {
            assert_eq!(Budget::parse(text), None, "{text}");
        }
    }
}
