//! A JSON scanner that checks structure and skips text without decoding it.
//!
//! Nearly all of a transcript is text that we must not keep, and some of it is not valid
//! Unicode. So strings are only searched for their end, and decoded when a caller asks.

use std::borrow::Cow;
use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::Date;
use wide::u8x16;

/// Far deeper than any tool's input; it bounds the memory that one line can claim.
const MAX_DEPTH: usize = 100_000;
/// The bytes in one vector.
const LANES: usize = 16;

/// The bytes at the scanner's position are not JSON.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Malformed;

pub(crate) type Scan<T = ()> = Result<T, Malformed>;

pub(crate) struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
    /// Where each list or object that `value` is inside began.
    open: Vec<usize>,
    last_closed: Range<usize>,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(bytes: &'a [u8], at: usize) -> Self {
        Self { bytes, at, open: Vec::new(), last_closed: 0..0 }
    }

    /// Runs `read`, which must consume one value, on `bytes` that must be just one object.
    pub(crate) fn whole<T>(bytes: &'a [u8], read: impl FnOnce(&mut Self) -> Scan<T>) -> Scan<T> {
        let mut scanner = Self::new(bytes, 0);
        if scanner.peek() != Some(b'{') {
            return Err(Malformed);
        }
        let read = read(&mut scanner)?;
        scanner.peek().map_or(Ok(read), |_| Err(Malformed))
    }

    /// Consumes a value, and gives the fields of these names if it is an object.
    #[inline]
    pub(crate) fn pick<const N: usize>(&mut self, names: [&str; N]) -> Scan<[Raw<'a>; N]> {
        let mut picked = [Raw::default(); N];
        self.object(|scanner, key| match names.iter().position(|name| name.as_bytes() == key) {
            Some(place) => scanner.keep(&mut picked[place]),
            None => scanner.skip(),
        })?;
        Ok(picked)
    }

    pub(crate) fn position(&self) -> usize {
        self.at
    }

    /// Runs `read`, which must consume one value, and returns that value.
    #[inline]
    pub(crate) fn spanned(&mut self, read: impl FnOnce(&mut Self) -> Scan) -> Scan<Raw<'a>> {
        self.peek();
        let start = self.at;
        read(self)?;
        Ok(Raw(&self.bytes[start..self.at]))
    }

    /// The last list or object that `value` saw the end of.
    pub(crate) fn last_closed(&self) -> Range<usize> {
        self.last_closed.clone()
    }

    /// Calls `field` with each key; it must consume the value. Anything but an object is skipped.
    #[inline]
    pub(crate) fn object(&mut self, mut field: impl FnMut(&mut Self, &[u8]) -> Scan) -> Scan {
        if !self.eat(b'{') {
            return self.skip();
        }
        if self.eat(b'}') {
            return Ok(());
        }
        loop {
            let (key, is_plain) = self.key()?;
            let unescaped;
            let key = if is_plain || !key.contains(&b'\\') {
                key
            } else {
                unescaped = unescape(key);
                unescaped.as_bytes()
            };
            field(self, key)?;
            if !self.eat(b',') {
                return self.expect(b'}');
            }
        }
    }

    /// Calls `item` at each element; it must consume it. Anything but a list is skipped.
    pub(crate) fn list(&mut self, mut item: impl FnMut(&mut Self) -> Scan) -> Scan {
        if !self.eat(b'[') {
            return self.skip();
        }
        if self.eat(b']') {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.eat(b',') {
                return self.expect(b']');
            }
        }
    }

    #[inline]
    pub(crate) fn keep(&mut self, slot: &mut Raw<'a>) -> Scan {
        *slot = self.value()?;
        Ok(())
    }

    #[inline]
    pub(crate) fn skip(&mut self) -> Scan {
        self.value().map(drop)
    }

    #[inline(always)]
    pub(crate) fn value(&mut self) -> Scan<Raw<'a>> {
        let first = self.peek();
        let start = self.at;
        match first {
            Some(b'"') => {
                self.at += 1;
                self.rest_of_string()?;
            }
            Some(b'{' | b'[') => self.container()?,
            _ => self.scalar()?,
        }
        Ok(Raw(&self.bytes[start..self.at]))
    }

    /// The next byte that is not white space.
    #[inline]
    pub(crate) fn peek(&mut self) -> Option<u8> {
        loop {
            let byte = *self.bytes.get(self.at)?;
            if byte > b' ' || !byte.is_ascii_whitespace() {
                return Some(byte);
            }
            self.at += 1;
        }
    }

    fn container(&mut self) -> Scan {
        loop {
            if let Some(opening @ (b'{' | b'[')) = self.peek() {
                if self.open.len() == MAX_DEPTH {
                    return Err(Malformed);
                }
                self.open.push(self.at);
                self.at += 1;
                if self.peek() != Some(closing(opening)) {
                    if opening == b'{' {
                        self.key()?;
                    }
                    continue;
                }
            } else {
                self.scalar()?;
            }
            loop {
                let Some(&start) = self.open.last() else { return Ok(()) };
                let opening = self.bytes[start];
                if self.eat(b',') {
                    if opening == b'{' {
                        self.key()?;
                    }
                    break;
                }
                self.expect(closing(opening))?;
                self.open.pop();
                self.last_closed = start..self.at;
            }
        }
    }

    #[inline]
    fn scalar(&mut self) -> Scan {
        if self.eat(b'"') {
            return self.rest_of_string().map(drop);
        }
        let rest = &self.bytes[self.at..];
        self.at += match rest {
            [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => 4,
            [b'f', b'a', b'l', b's', b'e', ..] => 5,
            [b'-' | b'0'..=b'9', ..] => rest
                .iter()
                .take_while(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E'))
                .count(),
            _ => return Err(Malformed),
        };
        Ok(())
    }

    /// The key as it is written, and whether it is known to have no escapes.
    #[inline(always)]
    fn key(&mut self) -> Scan<(&'a [u8], bool)> {
        if let Some(([b'"'], rest)) = self.bytes[self.at..].split_first_chunk()
            && let Some(length) = plain_length::<32>(rest)
            && rest.get(length + 1) == Some(&b':')
        {
            self.at += length + 3;
            return Ok((&rest[..length], true));
        }
        self.unusual_key().map(|key| (key, false))
    }

    #[cold]
    fn unusual_key(&mut self) -> Scan<&'a [u8]> {
        self.expect(b'"')?;
        let key = self.rest_of_string()?;
        self.expect(b':')?;
        Ok(key)
    }

    #[inline(always)]
    fn rest_of_string(&mut self) -> Scan<&'a [u8]> {
        let rest = &self.bytes[self.at..];
        if let Some(length) = plain_length::<48>(rest) {
            self.at += length + 1;
            return Ok(&rest[..length]);
        }
        let Some(length) = closing_quote(rest) else {
            self.at = self.bytes.len();
            return Err(Malformed);
        };
        self.at += length + 1;
        Ok(&rest[..length])
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        if self.bytes.get(self.at) == Some(&byte) {
            self.at += 1;
            return true;
        }
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Scan {
        if self.eat(byte) { Ok(()) } else { Err(Malformed) }
    }
}

fn closing(opening: u8) -> u8 {
    if opening == b'{' { b'}' } else { b']' }
}

/// The length of a string that ends within `N` bytes and has no escapes. Most are keys and ids,
/// which end before a call to memchr would pay for itself.
#[inline(always)]
fn plain_length<const N: usize>(text: &[u8]) -> Option<usize> {
    let block = text.first_chunk::<N>()?;
    let mut stops = 0;
    for index in 0..N / LANES {
        let at = index * LANES;
        let found = matches_at(block, at, b'"') | matches_at(block, at, b'\\');
        stops |= u64::from(found.to_bitmask()) << at;
    }
    let length = stops.trailing_zeros() as usize;
    (block.get(length) == Some(&b'"')).then_some(length)
}

/// Which of the [`LANES`] bytes from `at` are `wanted`.
#[inline(always)]
fn matches_at(block: &[u8], at: usize, wanted: u8) -> u8x16 {
    let lanes = block[at..].first_chunk().expect("callers stay within their block");
    u8x16::from_array(*lanes).simd_eq(u8x16::splat(wanted))
}

/// The position of the first quote that is not escaped.
#[inline(never)]
fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut quote = memchr::memchr(b'"', text)?;
    loop {
        let backslashes = text[..quote].iter().rev().take_while(|byte| **byte == b'\\').count();
        if backslashes % 2 == 0 {
            return Some(quote);
        }
        quote = next_unsure_quote(text, quote + 1)?;
    }
}

/// The first quote from `from` that does not follow exactly one backslash, or any quote near the
/// end. Source code is full of `\"`, and stopping at each one would cost more than reading the file.
fn next_unsure_quote(text: &[u8], mut from: usize) -> Option<usize> {
    const BLOCK: usize = 64;
    while let Some(window) = text[from - 2..].first_chunk::<{ BLOCK + 2 }>() {
        let unsure: [u8x16; BLOCK / LANES] = std::array::from_fn(|index| {
            let at = index * LANES;
            let escaped = matches_at(window, at + 1, b'\\') & !matches_at(window, at, b'\\');
            matches_at(window, at + 2, b'"') & !escaped
        });
        if (unsure[0] | unsure[1] | unsure[2] | unsure[3]).to_bitmask() != 0 {
            let masks = unsure.iter().rev().map(|lanes| u64::from(lanes.to_bitmask()));
            return Some(
                from + masks.fold(0, |all, mask| all << LANES | mask).trailing_zeros() as usize,
            );
        }
        from += BLOCK;
    }
    Some(from + memchr::memchr(b'"', &text[from..])?)
}

/// One well-formed JSON value, not yet decoded. The default stands for a missing one.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Raw<'a>(&'a [u8]);

impl<'a> Raw<'a> {
    pub(crate) const TRUE: Self = Self(b"true");

    /// The one object that `bytes` are.
    pub(crate) fn whole(bytes: &'a [u8]) -> Scan<Self> {
        let mut whole = Self::default();
        Scanner::whole(bytes, |scanner| scanner.keep(&mut whole))?;
        Ok(whole)
    }

    /// Some fields of an object, in one scan.
    pub(crate) fn pick<const N: usize>(self, names: [&str; N]) -> [Self; N] {
        Scanner::new(self.0, 0).pick(names).unwrap_or([Self::default(); N])
    }

    /// Neither missing nor null.
    pub(crate) fn is_set(self) -> bool {
        !matches!(self.0, b"" | b"null")
    }

    pub(crate) fn bytes(self) -> &'a [u8] {
        self.0
    }

    pub(crate) fn is_true(self) -> bool {
        self.0 == b"true"
    }

    /// The string, or nothing for any other value. Bad text becomes U+FFFD.
    #[inline]
    pub(crate) fn text(self) -> Cow<'a, str> {
        let [b'"', inner @ .., b'"'] = self.0 else { return Cow::Borrowed("") };
        if inner.iter().fold(true, |plain, byte| plain & byte.is_ascii() & (*byte != b'\\')) {
            // SAFETY: ASCII is UTF-8. Checking that again took 2.5% of an export's time.
            #[allow(unsafe_code)]
            return Cow::Borrowed(unsafe { std::str::from_utf8_unchecked(inner) });
        }
        Cow::Owned(unescape(inner))
    }

    /// A finite number that is not negative, quoted or not.
    pub(crate) fn number(self) -> Option<f64> {
        let number: f64 = std::str::from_utf8(self.0).ok()?.trim_matches('"').parse().ok()?;
        (number.is_finite() && number >= 0.0).then_some(number)
    }

    pub(crate) fn count(self) -> Option<u64> {
        if (1..16).contains(&self.0.len()) && self.0.iter().all(u8::is_ascii_digit) {
            return Some(self.0.iter().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0')));
        }
        self.is_set().then(|| self.number())?.map(|number| number as u64)
    }

    pub(crate) fn time_ms(self) -> Option<i64> {
        usual_time_ms(self.0).or_else(|| self.time().map(Timestamp::as_millisecond))
    }

    /// An ISO time, in UTC unless it says otherwise, or seconds or milliseconds since 1970.
    pub(crate) fn time(self) -> Option<Timestamp> {
        if let Some(time_ms) = usual_time_ms(self.0) {
            return Timestamp::from_millisecond(time_ms).ok();
        }
        self.count().map_or_else(
            || {
                let text = self.text();
                let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
                text.parse().ok().or_else(in_utc)
            },
            epoch_time,
        )
    }

    /// A field of an object. Each call scans the object again.
    pub(crate) fn get(self, name: &str) -> Self {
        self.pick([name])[0]
    }

    pub(crate) fn fields(self) -> Vec<(Vec<u8>, Self)> {
        let mut fields = Vec::new();
        // Only a missing value fails to scan, and it has no fields.
        let _ = Scanner::new(self.0, 0).object(|scanner, key| {
            fields.push((key.to_vec(), scanner.value()?));
            Ok(())
        });
        fields
    }

    pub(crate) fn items(self) -> Vec<Self> {
        let mut items = Vec::new();
        let _ = Scanner::new(self.0, 0).list(|scanner| scanner.value().map(|raw| items.push(raw)));
        items
    }
}

/// Reads seconds or milliseconds: the two ranges do not meet between 1973 and the year 5138.
pub(crate) fn epoch_time(number: u64) -> Option<Timestamp> {
    let milliseconds = if number < 100_000_000_000 { number * 1000 } else { number };
    Timestamp::from_millisecond(milliseconds.try_into().ok()?).ok()
}

/// `"2026-08-12T09:00:00.000Z"`, as every agent writes it. The general parser took 5% of an export.
fn usual_time_ms(json: &[u8]) -> Option<i64> {
    const FORM: &[u8; 26] = b"\"0000-00-00T00:00:00.000Z\"";
    let json: &[u8; 26] = json.try_into().ok()?;
    let fits =
        |(byte, form): (&u8, &u8)| if *form == b'0' { byte.is_ascii_digit() } else { byte == form };
    if !json.iter().zip(FORM).fold(true, |all, pair| all & fits(pair)) {
        return None;
    }
    let number =
        |at: Range<usize>| json[at].iter().fold(0, |sum, digit| sum * 10 + i16::from(digit - b'0'));
    let day = Date::new(number(1..5), number(6..8) as i8, number(9..11) as i8).ok()?;
    let [hour, minute, second, ms] =
        [12..14, 15..17, 18..20, 21..24].map(|at| i64::from(number(at)));
    let seconds = day.duration_since(Date::constant(1970, 1, 1)).as_secs()
        + (hour * 60 + minute) * 60
        + second;
    let is_time = hour < 24 && minute < 60 && second < 60;
    (is_time && seconds < Timestamp::MAX.as_second()).then_some(seconds * 1000 + ms)
}

fn unescape(escaped: &[u8]) -> String {
    let (mut text, mut rest) = (Vec::with_capacity(escaped.len()), escaped);
    while let Some(escape) = memchr::memchr(b'\\', rest) {
        text.extend_from_slice(&rest[..escape]);
        rest = &rest[escape..];
        // The two halves of a surrogate pair are decoded together.
        let mut units = Vec::new();
        while let [b'\\', b'u', after @ ..] = rest {
            let (digits, after) = after.split_at(after.len().min(4));
            units.push(u16::from_str_radix(&String::from_utf8_lossy(digits), 16).unwrap_or(0xfffd));
            rest = after;
        }
        if !units.is_empty() {
            text.extend_from_slice(String::from_utf16_lossy(&units).as_bytes());
            continue;
        }
        text.extend(rest.get(1).map(|code| match code {
            b'b' => 0x08,
            b't' => b'\t',
            b'n' => b'\n',
            b'f' => 0x0c,
            b'r' => b'\r',
            other => *other,
        }));
        rest = rest.get(2..).unwrap_or_default();
    }
    text.extend_from_slice(rest);
    String::from_utf8(text)
        .unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn raw(json: &[u8]) -> Raw<'_> {
        Scanner::new(json, 0).value().unwrap()
    }

    #[test]
    fn strings_end_and_decode_as_serde_json_has_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let pieces = ["\"", "\\", "\n", "é", "😀", "a", "a longer run of plain text"];
            let text: String =
                (0..random.usize(..60)).map(|_| random.choice(pieces).unwrap()).collect();
            let json = serde_json::to_vec(&[text.as_str(), &"after".repeat(20)]).unwrap();
            assert_eq!(raw(&json).items()[0].text(), text);
        }
    }

    #[test]
    fn no_cut_of_a_value_passes_for_a_whole_one() {
        let json = br#"{ "a" : [1, -2.5e3, {"b": [[], {}]}, "x\"}"], "c": null, "d": true }"#;
        assert_eq!(raw(json).fields().len(), 3);
        for end in 0..json.len() {
            assert!(Scanner::new(&json[..end], 0).value().is_err(), "cut at {end}");
        }
    }

    #[test]
    fn the_usual_time_is_read_as_jiff_reads_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let time = Timestamp::from_millisecond(random.i64(0..4_000_000_000_000)).unwrap();
            let mut json = format!("\"{time:.3}\"").into_bytes();
            assert_eq!(usual_time_ms(&json), Some(time.as_millisecond()));
            json[random.usize(1..25)] = random.choice(*b"0123456789 ").unwrap();
            let parsed = Raw(&json).text().parse::<Timestamp>().ok().map(Timestamp::as_millisecond);
            assert!(usual_time_ms(&json).is_none_or(|quick| Some(quick) == parsed));
        }
        assert_eq!(raw(br#""\ud83d\ude00\u00e9\/""#).text(), "😀é/");
    }

    #[test]
    fn a_time_that_no_record_can_hold_is_no_time() {
        for json in [br#""9999-12-31T23:59:59.999Z""#, br#""9999-12-30T22:00:01.000Z""#] {
            assert_eq!((raw(json).time(), raw(json).time_ms()), (None, None));
        }
    }

    #[test]
    fn odd_spellings_are_read() {
        let object = raw(b"{\"\\u0061\":1e3,\"b\":\"x\\ud83d\xff\",\"c\":-1,\"d\":\"7\"}");
        assert_eq!(object.get("a").count(), Some(1000));
        assert_eq!(object.get("b").text(), "x\u{fffd}\u{fffd}");
        assert_eq!(object.get("c").count(), None);
        assert_eq!(object.get("d").count(), Some(7));
        let times =
            br#"["2026-01-01T01:00:00+01:00", "2026-01-01 00:00:00", 1767225600, 1767225600000]"#;
        for time in raw(times).items() {
            assert_eq!(time.time().unwrap().to_string(), "2026-01-01T00:00:00Z");
        }
    }
}
