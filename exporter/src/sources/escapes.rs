//! Finds the escapes in a JSON string, a block at a time. Source code has one every few dozen bytes,
//! and a search for each took a tenth of an export's time.

use wide::u8x16;

const BLOCK: usize = 64;

/// The length of a string that is written as `text`, with one byte for each escape.
pub(super) fn unescaped_len(text: &[u8]) -> usize {
    let mut saved = 0;
    for (at, starts) in blocks(text) {
        let unicode = starts & bits_of(b'u', &text[at + 1..]);
        saved += (starts.count_ones() + 4 * unicode.count_ones()) as usize;
    }
    text.len().saturating_sub(saved)
}

/// Calls `visit` with what follows each `\n`.
pub(super) fn for_each_later_line(text: &[u8], mut visit: impl FnMut(&[u8])) {
    for (at, starts) in blocks(text) {
        let mut breaks = starts & bits_of(b'n', &text[at + 1..]);
        while breaks != 0 {
            visit(&text[at + breaks.trailing_zeros() as usize + 2..]);
            breaks &= breaks - 1;
        }
    }
}

/// Where each block is, with a bit for each backslash in it that begins an escape.
#[inline(always)]
fn blocks(text: &[u8]) -> impl Iterator<Item = (usize, u64)> {
    let mut is_first_escaped = 0;
    (0..text.len()).step_by(BLOCK).map(move |at| {
        let mut starts = bits_of(b'\\', &text[at..]) & !is_first_escaped;
        while let doubled @ 1.. = starts & (starts << 1) {
            starts ^= 1 << doubled.trailing_zeros();
        }
        is_first_escaped = starts >> (BLOCK - 1);
        (at, starts)
    })
}

/// A bit for each of the first [`BLOCK`] bytes that is `wanted`.
#[inline(always)]
fn bits_of(wanted: u8, text: &[u8]) -> u64 {
    let in_block = |block: &[u8; BLOCK]| {
        block.as_chunks().0.iter().rev().fold(0, |bits, lanes| {
            let found = u8x16::from_array(*lanes).simd_eq(u8x16::splat(wanted));
            bits << 16 | u64::from(found.to_bitmask())
        })
    };
    text.first_chunk().map(in_block).unwrap_or_else(|| {
        let mut padded = [0; BLOCK];
        padded[..text.len()].copy_from_slice(text);
        in_block(&padded)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_agree_with_a_decoder() {
        let mut random = fastrand::Rng::with_seed(7);
        let pieces = ["\\", "\\", "\n", "\"", "\u{1b}", "u", "n", "é", "some text"];
        for _ in 0..2000 {
            let text =
                String::from_iter((0..random.usize(..120)).filter_map(|_| random.choice(pieces)));
            let json = serde_json::to_vec(&text).unwrap();
            let written = &json[1..json.len() - 1];
            assert_eq!(unescaped_len(written), text.len(), "{text:?}");
            let mut rests = Vec::new();
            for_each_later_line(written, |rest| rests.push(unescaped_len(rest)));
            let expected = text.match_indices('\n').map(|(at, _)| text.len() - at - 1);
            assert_eq!(rests, Vec::from_iter(expected), "{text:?}");
        }
    }
}
