//! Numbers and other people's text, as every message and report shows them.

use jiff::SignedDuration;

/// Whether a character could drive a terminal, or reorder or break the line around it.
pub fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn printable(text: &str) -> String {
    text.replace(is_unsafe, "\u{fffd}")
}

/// `text` on one safe line of at most `limit` characters.
pub fn line(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => text[..end].replace(is_unsafe, " ") + "…",
        None => text.replace(is_unsafe, " "),
    }
}

pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// As in `1 request` and `1,200 requests`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// Three figures at most, as in `1.2M`.
pub fn short_count(number: u64) -> String {
    let mut scaled = number as f64;
    for unit in ["", "K", "M", "B"] {
        if scaled < 999.5 {
            let decimals = usize::from(!unit.is_empty() && scaled < 99.95);
            return format!("{scaled:.decimals$}{unit}");
        }
        scaled /= 1000.0;
    }
    format!("{scaled:.1}T")
}

pub fn usd(dollars: f64) -> String {
    let cents = (dollars.abs() * 100.0).round() as u64;
    match cents {
        0 if dollars > 1e-9 => "<$0.01".into(),
        _ => {
            let sign = if dollars < 0.0 && cents > 0 { "-" } else { "" };
            format!("{sign}${}.{:02}", count(cents / 100), cents % 100)
        }
    }
}

/// An estimate, without the cents that it cannot know.
pub fn about_usd(dollars: f64) -> String {
    if dollars < 9.95 {
        usd((dollars * 10.0).round() / 10.0)
    } else {
        format!("${}", count(dollars.round() as u64))
    }
}

/// Never rounds a part to none or to all.
pub fn percent(fraction: f64) -> String {
    match fraction * 100.0 {
        share if share > 0.0 && share < 1.0 => "<1%".into(),
        share if share > 99.0 && share < 100.0 - 1e-9 => "99%".into(),
        share => format!("{}%", count(share.round() as u64)),
    }
}

pub fn multiple(times: f64) -> String {
    format!("{times:.1}x")
}

/// A kind of limit, to go before the word "limit".
pub fn limit_name(kind: &str) -> String {
    let model = kind.strip_prefix("seven_day_").filter(|model| !model.is_empty());
    if let Some(model) = kind.strip_prefix("five_hour_") {
        return format!("{} five-hour", capitalised(&model.replace('_', " ")));
    }
    match (kind, model) {
        ("five_hour", _) => "five-hour".into(),
        ("seven_day", _) => "weekly".into(),
        ("overage", _) => "extra usage".into(),
        ("unknown" | "", _) => "usage".into(),
        (_, Some(model)) => format!("{} weekly", capitalised(&model.replace('_', " "))),
        (other, None) => other.replace('_', " "),
    }
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// In its two largest units.
pub fn duration(seconds: f64) -> String {
    match seconds as u64 {
        0..60 => format!("{seconds:.1}s"),
        whole @ 60..3600 => format!("{}m", whole / 60),
        whole @ 3600..86400 => format!("{}h {:02}m", whole / 3600, whole % 3600 / 60),
        whole => format!("{}d {}h", whole / 86400, whole % 86400 / 3600),
    }
}

/// As in `2h10m`, and never less than a minute.
pub fn short_duration(duration: SignedDuration) -> String {
    match duration.as_mins() {
        minutes @ ..60 => format!("{}m", minutes.max(1)),
        minutes @ ..1440 => format!("{}h{:02}m", minutes / 60, minutes % 60),
        minutes => format!("{}d{}h", minutes / 1440, minutes % 1440 / 60),
    }
}

/// As [`duration`], but with seconds up to an hour and milliseconds below a second.
pub fn elapsed(milliseconds: f64) -> String {
    match milliseconds as u64 {
        0 => "0s".into(),
        whole @ 1..1000 => format!("{whole}ms"),
        whole @ 60_000..3_600_000 => format!("{}m {:02}s", whole / 60_000, whole / 1000 % 60),
        _ => duration(milliseconds / 1000.0),
    }
}

/// In words, as in `3 hours`.
pub fn long_duration(hours: f64) -> String {
    match hours {
        ..2.0 => counted((hours * 60.0).round() as u64, "minute"),
        ..48.0 => counted(hours as u64, "hour"),
        _ => counted((hours / 24.0) as u64, "day"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_shown_never_misleads() {
        let short = [999, 1000, 99_960, 999_600, 2_500_000_000].map(short_count);
        assert_eq!(short, ["999", "1.0K", "100K", "1.0M", "2.5B"]);
        assert_eq!(
            [0.0, 0.001, 1234.567, -2.0].map(usd),
            ["$0.00", "<$0.01", "$1,234.57", "-$2.00"]
        );
        assert_eq!([0.0, 0.001, 0.999, 1.0].map(percent), ["0%", "<1%", "99%", "100%"]);
        assert_eq!([2.5, 125.0, 3900.0, 90_000.0].map(duration), ["2.5s", "2m", "1h 05m", "1d 1h"]);
        assert_eq!([0.0, 57.0, 2500.0, 119e3].map(elapsed), ["0s", "57ms", "2.5s", "1m 59s"]);
        assert_eq!(printable("a\x1b[2J\u{202e}\n"), "a\u{fffd}[2J\u{fffd}\u{fffd}");
    }
}
