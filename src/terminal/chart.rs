//! Bars and sparklines.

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
    fn anything_above_zero_shows() {
        assert_eq!((bar(0.5, 3), sparkline(&[0.0, 0.1, 8.0])), ("█▌".into(), "·▁█".into()));
        assert_eq!(sparkline(&[0.0, 0.0]), "··");
    }
}
