//! The plan that the user pays for, as `setup` asks for it.

use std::str::FromStr;

use anyhow::Result;

use crate::terminal::question;

/// Names, and US dollars a month.
const PLANS: [(&str, f64); 3] = [("Pro", 20.0), ("Max 5x", 100.0), ("Max 20x", 200.0)];
const HINT: &str = "Write pro, max5x, max20x, or the dollars a month";

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Subscription {
    pub(super) name: Option<&'static str>,
    pub(super) price: f64,
}

impl FromStr for Subscription {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let stem = |text: &str| text.to_lowercase().replace([' ', '-', '_', 'x'], "");
        let named = PLANS.iter().find(|(name, _)| stem(name) == stem(text));
        let price = || text.trim().trim_start_matches('$').parse::<f64>().ok();
        match named {
            Some(&(name, price)) => Ok(Self { name: Some(name), price }),
            None => price()
                .filter(|price| price.is_finite() && *price > 0.0)
                .map(|price| Self { name: None, price })
                .ok_or(HINT.into()),
        }
    }
}

pub(super) fn ask() -> Result<Option<Subscription>> {
    let question = format!(
        "\nWhich plan do you pay for? Reports compare your usage with its price.\n{HINT}; Enter skips:"
    );
    let read = |text: &str| (!text.is_empty()).then(|| text.parse()).transpose();
    Ok(question::ask(&question, read)?.flatten())
}

pub(super) fn ask_renewal_day() -> Result<Option<u8>> {
    let read = |text: &str| match text.trim_end_matches(char::is_alphabetic).parse() {
        _ if text.is_empty() => Ok(None),
        Ok(day @ 1..=31) => Ok(Some(day)),
        _ => Err("Write a day from 1 to 31".into()),
    };
    Ok(question::ask("On which day of the month does it renew? Enter skips:", read)?.flatten())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_is_read_however_it_is_spelt() {
        for (text, price) in [("PRO", 20.0), ("Max 5x", 100.0), ("max-20", 200.0), (" $30 ", 30.0)]
        {
            assert_eq!(text.parse::<Subscription>().unwrap().price, price, "{text}");
        }
        assert!(["max", "-1", "nan"].iter().all(|text| text.parse::<Subscription>().is_err()));
    }
}
