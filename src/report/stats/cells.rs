//! Figures, as short as a table's cell needs them.
use crate::{
    report::table::Cell,
    stats::usage::{Spent, dollars},
};

pub fn or_dash(text: Option<String>) -> Cell {
    text.unwrap_or_else(|| "-".into()).into()
}

/// `950`, `12.8k`, `128k`, `1.5M`
pub fn tokens(amount: u64) -> String {
    for (unit, name) in [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")] {
        let scaled = amount as f64 / unit;
        if scaled >= 0.9995 {
            return format!("{scaled:.*}{name}", usize::from(scaled < 99.95));
        }
    }
    amount.to_string()
}

/// `$3.40+` lacks the calls that have no price.
pub fn price(spent: &Spent) -> String {
    match spent.unpriced_calls {
        _ if spent.calls == 0 => "-".into(),
        0 => dollars(spent.cost.dollars()),
        all if all == spent.calls => "no price".into(),
        _ => dollars(spent.cost.dollars()) + "+",
    }
}

pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.005 {
        "<1%".into()
    } else {
        format!("{:.0}%", share * 100.0)
    }
}
