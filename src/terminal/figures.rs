//! Numbers as people read them.

use indicatif::HumanCount;
use jiff::SignedDuration;

pub fn count(number: f64) -> String {
    HumanCount(number.round() as u64).to_string()
}

/// As in `1 request` and `1,200 requests`.
pub fn counted(number: f64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1.0 { "" } else { "s" })
}

/// Three figures at most, as in `1.2M`.
pub fn short_count(number: f64) -> String {
    let mut scaled = number;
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
            format!("{sign}${}.{:02}", HumanCount(cents / 100), cents % 100)
        }
    }
}

/// An estimate, without the cents that it cannot know.
pub fn about_usd(dollars: f64) -> String {
    if dollars < 9.95 {
        usd((dollars * 10.0).round() / 10.0)
    } else {
        format!("${}", count(dollars))
    }
}

/// Never rounds a part to none or to all.
pub fn percent(fraction: f64) -> String {
    match fraction * 100.0 {
        share if share > 0.0 && share < 1.0 => "<1%".into(),
        share if share > 99.0 && share < 100.0 - 1e-9 => "99%".into(),
        share => format!("{}%", count(share)),
    }
}

pub fn multiple(times: f64) -> String {
    format!("{times:.1}x")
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

/// `fraction` of `width` columns, to an eighth of a column. Anything above zero shows.
pub fn bar(fraction: f64, width: usize) -> String {
    let eighths = (fraction.clamp(0.0, 1.0) * width as f64 * 8.0).ceil() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// A character a value, scaled from zero to the largest. Zero is a dot.
pub fn sparkline(values: &[f64]) -> String {
    const LEVELS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let top = values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    values.iter().map(|value| LEVELS[(value / top * 8.0).ceil() as usize]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_misleads() {
        let short = [999.0, 1000.0, 99_960.0, 999_600.0, 2.5e9].map(short_count);
        assert_eq!(short, ["999", "1.0K", "100K", "1.0M", "2.5B"]);
        assert_eq!(
            [0.0, 0.001, 1234.567, -2.0].map(usd),
            ["$0.00", "<$0.01", "$1,234.57", "-$2.00"]
        );
        assert_eq!([0.0, 0.001, 0.999, 1.0].map(percent), ["0%", "<1%", "99%", "100%"]);
        assert_eq!([2.5, 125.0, 3900.0, 90_000.0].map(duration), ["2.5s", "2m", "1h 05m", "1d 1h"]);
        assert_eq!([0.0, 57.0, 2500.0, 119e3].map(elapsed), ["0s", "57ms", "2.5s", "1m 59s"]);
        assert_eq!((bar(0.5, 3), sparkline(&[0.0, 0.1, 8.0])), ("█▌".into(), "·▁█".into()));
        assert_eq!(sparkline(&[0.0, 0.0]), "··");
    }
}
