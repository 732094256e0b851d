use fastrand::Rng;
use prost::encoding::encode_varint;

use super::*;

/// A column built from the format's description, with none of the walker's code.
struct Column {
    type_name: String,
    prefix: Vec<u8>,
    data: Vec<u8>,
}

fn string(text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_varint(text.len() as u64, &mut bytes);
    [&bytes, text].concat()
}

fn words(numbers: impl IntoIterator<Item = usize>) -> Vec<u8> {
    numbers.into_iter().flat_map(|number| (number as u64).to_le_bytes()).collect()
}

fn noise(random: &mut Rng, length: usize) -> Vec<u8> {
    (0..length).map(|_| random.u8(..)).collect()
}

fn strings(random: &mut Rng, count: usize) -> Vec<u8> {
    let lengths: Vec<usize> = (0..count).map(|_| [0, 3, 130][random.usize(..3)]).collect();
    lengths.into_iter().flat_map(|length| string(&noise(random, length))).collect()
}

fn column(random: &mut Rng, rows: usize, depth: u8) -> Column {
    let leaf = |type_name: &str, data| Column { type_name: type_name.into(), prefix: vec![], data };
    match random.u8(..if depth == 0 { 3 } else { 7 }) {
        0 => {
            let (name, width) = random
                .choice([
                    ("Decimal(19, 2)", 16),
                    ("DateTime64(3, 'UTC')", 8),
                    (r"Enum8('a, \'(' = 1, 'é' = 2)", 1),
                    ("FixedString(3)", 3),
                    ("Nullable(Int16)", 3),
                    ("SimpleAggregateFunction(max, UInt32)", 4),
                    ("Tuple()", 1),
                ])
                .unwrap();
            leaf(name, noise(random, rows * width))
        }
        1 => leaf("String", strings(random, rows)),
        2 => {
            let (size, entries) = (random.usize(..4), random.usize(1..4));
            let (keys, indexes) = (strings(random, entries), vec![0; rows << size]);
            let data = [words([0x600 | size, entries]), keys, words([rows]), indexes].concat();
            let data = if rows == 0 { Vec::new() } else { data };
            Column { prefix: words([1]), ..leaf("LowCardinality(Nullable(String))", data) }
        }
        3 | 4 => {
            let mut total = 0;
            let offsets = words((0..rows).map(|_| {
                total += random.usize(..3);
                total
            }));
            let Column { type_name, prefix, data } = column(random, total, depth - 1);
            Column { prefix, ..leaf(&format!("Array({type_name})"), [offsets, data].concat()) }
        }
        5 => {
            let [a, b] = [rows; 2].map(|rows| column(random, rows, depth - 1));
            Column {
                type_name: format!(
                    "Tuple(\n    `a, \\` (b` {},\n    c {})",
                    a.type_name, b.type_name
                ),
                prefix: [a.prefix, b.prefix].concat(),
                data: [a.data, b.data].concat(),
            }
        }
        _ => {
            let choices: Vec<u8> = (0..rows).map(|_| [0, 1, 255][random.usize(..3)]).collect();
            let counts = [0, 1].map(|n| choices.iter().filter(|choice| **choice == n).count());
            let [a, b] = counts.map(|rows| column(random, rows, depth - 1));
            Column {
                type_name: format!("Variant({}, {})", a.type_name, b.type_name),
                prefix: [words([0]), a.prefix, b.prefix].concat(),
                data: [choices, a.data, b.data].concat(),
            }
        }
    }
}

/// The same blocks at revisions 0, 54405 and 54460.
fn blocks(random: &mut Rng) -> [Vec<u8>; 3] {
    let mut streams = [Vec::new(), Vec::new(), Vec::new()];
    for _ in 0..random.usize(1..3) {
        let (columns, rows) = (random.u8(1..4), random.u8(..5));
        streams[0].extend([columns, rows]);
        for stream in &mut streams[1..] {
            stream.extend([1, 0, 2, 255, 255, 255, 255, 0, columns, rows]);
        }
        for _ in 0..columns {
            let Column { type_name, prefix, data } = column(random, rows.into(), 3);
            let body = if rows == 0 { Vec::new() } else { [prefix, data].concat() };
            for (stream, flag) in streams.iter_mut().zip([&[][..], &[], &[0]]) {
                stream.extend(
                    [&string(b"name"), &string(type_name.as_bytes()), flag, &body].concat(),
                );
            }
        }
    }
    streams
}

/// `TOKENLEDGER_FUZZ_ROUNDS` makes it longer.
#[test]
fn random_blocks_are_reframed_and_damaged_ones_never_panic() {
    let rounds =
        std::env::var("TOKENLEDGER_FUZZ_ROUNDS").map_or(2000, |rounds| rounds.parse().unwrap());
    let mut random = Rng::with_seed(1);
    let mut refused = 0;
    for round in 0..rounds {
        let [mut original, older, newer] = blocks(&mut random);
        assert_eq!(reframe(&original, 54405), Ok(older), "round {round}");
        assert_eq!(reframe(&original, 54460), Ok(newer), "round {round}");

        assert_eq!(reframe(&original[..original.len() - 1], 54460), Err(Damaged));
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..original.len());
            original[at] = random.choice(*b"\x00\xff\x80()', \\`").unwrap();
        }
        refused += usize::from(reframe(&original, 54460).is_err());
    }
    assert!(refused > 0 && refused < rounds, "{refused} of {rounds} were refused");
}

#[test]
fn a_type_of_unknown_layout_is_refused_by_name() {
    let deep = format!("{}UInt8{}", "Array(".repeat(5000), ")".repeat(5000));
    for name in ["Dynamic", "Array(JSON)", "AggregateFunction(sum, UInt8)", "FixedString(0)", &deep]
    {
        let block = [vec![1, 1], string(b"x"), string(name.as_bytes()), vec![0; 64]].concat();
        assert_eq!(reframe(&block, 54460), Err(Unframeable::Type(name.into())));
    }
}
