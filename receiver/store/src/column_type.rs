//! Reads a ClickHouse type name, as far as it decides how a Native column is laid out.

/// Far above any type that a person writes. It bounds the recursion here and in whatever walks a [`Layout`].
const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Layout {
    /// So many bytes a value, never zero.
    Fixed(u64),
    String,
    Nullable(Box<Layout>),
    Array(Box<Layout>),
    Tuple(Vec<Layout>),
    /// The dictionary's layout, which is never nullable.
    LowCardinality(Box<Layout>),
    Variant(Vec<Layout>),
}

impl Layout {
    /// `None` for a type whose layout is not known here.
    pub fn of(type_name: &str) -> Option<Self> {
        parse(type_name, MAX_DEPTH)
    }

    fn array(self) -> Self {
        Self::Array(Box::new(self))
    }
}

fn parse(text: &str, depth: usize) -> Option<Layout> {
    let depth = depth.checked_sub(1)?;
    let (name, arguments) = match text.trim().split_once('(') {
        Some((name, rest)) => (name, split_outside_brackets(rest.strip_suffix(')')?, b',')),
        None => (text.trim(), Vec::new()),
    };
    let elements = || -> Option<Vec<Layout>> {
        // An element may have a name before its type.
        let element = |text: &&str| parse(split_outside_brackets(text, b' ').last()?, depth);
        arguments.iter().map(element).collect()
    };
    let point = Layout::Tuple(vec![Layout::Fixed(8); 2]);
    Some(match (name, arguments.as_slice()) {
        ("String", []) => Layout::String,
        ("Nullable", [inner]) => Layout::Nullable(Box::new(parse(inner, depth)?)),
        ("Array", [inner]) => parse(inner, depth)?.array(),
        ("Tuple", []) => Layout::Fixed(1),
        ("Tuple", _) => Layout::Tuple(elements()?),
        ("Map" | "Nested", [_, ..]) => Layout::Tuple(elements()?).array(),
        ("Variant", [_, ..]) => Layout::Variant(elements()?),
        ("LowCardinality", [inner]) => Layout::LowCardinality(match parse(inner, depth)? {
            Layout::Nullable(values) => values,
            values => Box::new(values),
        }),
        ("SimpleAggregateFunction", [_, inner]) => parse(inner, depth)?,
        ("Point", []) => point,
        ("Ring" | "LineString", []) => point.array(),
        ("Polygon" | "MultiLineString", []) => point.array().array(),
        ("MultiPolygon", []) => point.array().array().array(),
        _ => Layout::Fixed(width(name, &arguments)?),
    })
}

fn width(name: &str, arguments: &[&str]) -> Option<u64> {
    let first_number = || arguments.first()?.parse::<u64>().ok();
    Some(match name {
        "UInt8" | "Int8" | "Bool" | "Enum8" | "Nothing" => 1,
        "UInt16" | "Int16" | "Enum16" | "Date" | "BFloat16" => 2,
        "UInt32" | "Int32" | "Float32" | "Date32" | "DateTime" | "Time" | "IPv4" => 4,
        "UInt64" | "Int64" | "Float64" | "DateTime64" | "Time64" => 8,
        "UInt128" | "Int128" | "UUID" | "IPv6" => 16,
        "UInt256" | "Int256" => 32,
        "FixedString" => first_number().filter(|bytes| *bytes > 0)?,
        "Decimal" => match first_number()? {
            ..=9 => 4,
            10..=18 => 8,
            19..=38 => 16,
            _ => 32,
        },
        _ if name.starts_with("Interval") => 8,
        _ => return None,
    })
}

/// The non-empty pieces between those separators that no bracket or quote encloses.
fn split_outside_brackets(text: &str, separator: u8) -> Vec<&str> {
    let (mut pieces, mut start, mut depth, mut quote) = (Vec::new(), 0, 0_usize, None);
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match (quote, byte) {
            (Some(_), b'\\') => drop(bytes.next()),
            (Some(open), _) => quote = (byte != open).then_some(open),
            (None, b'\'' | b'`' | b'"') => quote = Some(byte),
            (None, b'(') => depth += 1,
            (None, b')') => depth = depth.saturating_sub(1),
            (None, _) if byte == separator && depth == 0 => {
                pieces.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    pieces.push(&text[start..]);
    pieces.into_iter().map(str::trim).filter(|piece| !piece.is_empty()).collect()
}
