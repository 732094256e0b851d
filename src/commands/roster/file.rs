//! Reads a roster's CSV. It gives every row, or else says which rows are wrong.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::Date;
use tokenledger_access::api::{NO_SEAT, RosterEntry};
use tokenledger_proto::account::is_address;
use tokenledger_proto::wording::{is_unsafe, line};
use unicode_normalization::UnicodeNormalization;

use super::columns::{Columns, Field};
use super::days::{self, DateOrder};

const MAX_ROWS: usize = 200_000;
const MAX_CHARS: usize = 128;
const MAX_ADDRESS_BYTES: usize = 254;
/// Exports put a title and a date above the headings.
const ROWS_BEFORE_HEADINGS: usize = 30;
const FAULTS_LISTED: usize = 20;
const WITHOUT_SEAT: &str = "|-|0|n|no|false|none|n/a|na|null|no seat|unassigned|api|key|api key|api-key|api_key|metered|bedrock|vertex|foundry";
const WITH_SEAT: &str = "1|x|y|yes|true";

#[derive(Debug, Default, PartialEq)]
pub struct Roster {
    pub entries: Vec<RosterEntry>,
    /// Of the seats that are given as a price.
    pub prices: BTreeMap<String, f64>,
    pub has_teams: bool,
    pub ignored_columns: Vec<String>,
}

struct Row {
    line: usize,
    cells: Vec<String>,
}

/// Those that are not blank, with each cell's spaces evened out.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Result<Row>> {
    let mut builder = csv::ReaderBuilder::new();
    let reader =
        builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    // The parser's own count of lines is one short after a CRLF or a blank line.
    let (mut line, mut counted) = (1, 0);
    let row = move |record: csv::Result<csv::StringRecord>| {
        let record = record?;
        let rest = &text[record.position().map_or(0, |it| it.byte() as usize)..];
        let start = text.len() - rest.trim_start_matches(['\r', '\n']).len();
        line += text[counted..start].replace("\r\n", "\n").matches(['\r', '\n']).count();
        counted = start;
        // An open quote takes the rows after it for one cell.
        let has_rows = |cell: &str| {
            cell.lines().skip(1).any(|it| it.contains('@') && it.contains(delimiter as char))
        };
        ensure!(!record.iter().any(has_rows), "line {line} opens a quote that it does not close");
        let tidy = |cell: &str| {
            Vec::from_iter(cell.replace(['\u{feff}', '\u{200b}'], "").split_whitespace()).join(" ")
        };
        // After a space, the parser takes quotes as they are.
        let unquoted = |cell: &str| match cell
            .strip_prefix(" \"")
            .and_then(|it| it.trim_end().strip_suffix('"'))
        {
            Some(inner) => tidy(inner),
            None => tidy(cell),
        };
        Ok(Row { line, cells: record.iter().map(unquoted).collect() })
    };
    let is_blank = |row: &Row| {
        row.cells.iter().all(String::is_empty)
            || ["# ", "```"].iter().any(|mark| row.cells[0].starts_with(mark))
    };
    reader.into_records().map(row).filter(move |row| !row.as_ref().is_ok_and(is_blank))
}

/// What is left of a word when it does not matter how it was typed.
fn keyword(cell: &str) -> String {
    String::from_iter(cell.nfkc()).trim().trim_end_matches('.').to_lowercase()
}

/// Each team gets its commonest spelling, and among equals the plainest.
fn spell_teams_alike(entries: &mut [(usize, RosterEntry)]) {
    let mut counts = HashMap::<String, usize>::new();
    entries.iter().for_each(|(_, entry)| *counts.entry(entry.team.clone()).or_default() += 1);
    let mut spellings = Vec::from_iter(counts);
    spellings.sort_by_cached_key(|(team, count)| {
        let is_mixed = *team != team.to_lowercase() && *team != team.to_uppercase();
        (*count, Reverse(team.len()), is_mixed, Reverse(team.clone()))
    });
    let best =
        HashMap::<_, _>::from_iter(spellings.into_iter().map(|(team, _)| (keyword(&team), team)));
    entries.iter_mut().for_each(|(_, entry)| entry.team = best[&keyword(&entry.team)].clone());
}

/// A seat's name, and its price if that is how it is given.
pub fn seat(cell: &str) -> (String, Option<f64>) {
    let name = keyword(cell);
    let number = name
        .trim_start_matches("us")
        .trim_start_matches(['$', 'd', ' '])
        .trim_end_matches(['u', 's', 'd', '$', ' ']);
    let has_cents = number.rsplit_once(',').is_some_and(|(_, cents)| cents.len() <= 2);
    let price = number.replace(',', if has_cents { "." } else { "" }).parse::<f64>().ok();
    match price.filter(|price| price.is_finite() && *price >= 0.0) {
        _ if WITH_SEAT.split('|').any(|word| word == name) => ("seat".into(), None),
        _ if WITHOUT_SEAT.split('|').any(|word| word == name) => (NO_SEAT.into(), None),
        Some(0.0) => (NO_SEAT.into(), None),
        Some(price) => (format!("${price:.2}").replace(".00", ""), Some(price)),
        None => (name, None),
    }
}

/// Also from `Name <address>` and a spreadsheet's `mailto:` link.
fn address(cell: &str) -> Result<String> {
    let lower = keyword(cell);
    let bare =
        lower.strip_suffix('>').and_then(|it| it.split_once('<')).map_or(&*lower, |(_, it)| it);
    let bare = bare.trim_start_matches("mailto:");
    ensure!(!bare.is_empty(), "it has no e-mail address");
    ensure!(
        is_address(bare) && bare.len() <= MAX_ADDRESS_BYTES,
        "{:?} is not one e-mail address",
        line(cell, 60)
    );
    Ok(bare.to_owned())
}

fn holds_address(text: &str) -> bool {
    text.split(|it: char| it.is_whitespace() || "<>,;".contains(it)).any(is_address)
}

fn label(what: &str, text: String) -> Result<String> {
    ensure!(
        !holds_address(&text),
        "its {what} holds an e-mail address, and none is stored; are its cells in the wrong columns?"
    );
    ensure!(text.chars().count() <= MAX_CHARS, "its {what} is over {MAX_CHARS} characters");
    Ok(anstream::adapter::strip_str(&text).to_string().nfc().filter(|it| !is_unsafe(*it)).collect())
}

fn entry(
    cells: &[String],
    columns: &Columns,
    order: Option<DateOrder>,
) -> Result<(RosterEntry, Option<f64>)> {
    let cell = |field| columns.cell(cells, field);
    let days = |field, word| {
        days::read(cell(field), order)
            .with_context(|| format!("{word} {:?}", line(cell(field), 60)))
    };
    let address = address(cell(Field::Address))?;
    let since = days(Field::Since, "from")?.map(|days| *days.start());
    let until = days(Field::Until, "until")?.map(|days| *days.end());
    if let (Some(since), Some(until)) = (since, until) {
        ensure!(since <= until, "it ends on {until}, before it starts on {since}");
    }
    let name = match cell(Field::Name) {
        // Directories give an address as the name of whoever has none.
        name if name.is_empty() || is_address(name) => {
            format!("{} {}", cell(Field::FirstName), cell(Field::LastName)).trim().to_owned()
        }
        name => name.to_owned(),
    };
    let (seat, price) =
        if columns.has(Field::Seat) { seat(cell(Field::Seat)) } else { Default::default() };
    let (name, team, seat) =
        (label("name", name)?, label("team", cell(Field::Team).into())?, label("seat", seat)?);
    Ok((RosterEntry { address, name, team, seat, since, until }, price))
}

/// As the file's own dates show it.
fn date_order(rows: &[Row], columns: &Columns) -> Result<Option<DateOrder>> {
    let cells = rows.iter().flat_map(|row| {
        [Field::Since, Field::Until].map(|it| (row.line, columns.cell(&row.cells, it)))
    });
    let mut shown = cells.filter_map(|(line, cell)| Some((DateOrder::shown_by(cell)?, line, cell)));
    let Some((order, line, cell)) = shown.next() else { return Ok(None) };
    if let Some((_, other_line, other)) = shown.find(|(other, ..)| *other != order) {
        bail!(
            "line {line} has {cell:?} and line {other_line} has {other:?}, so the order of day and month is ambiguous"
        );
    }
    Ok(Some(order))
}

/// A row with no end lasts until the person's next begins. Gives the rows that still overlap.
fn join_periods(entries: &mut [(usize, RosterEntry)]) -> Vec<(usize, String)> {
    entries.sort_by(|(_, a), (_, b)| (&a.address, a.since).cmp(&(&b.address, b.since)));
    let mut faults = Vec::new();
    for index in 1..entries.len() {
        let [(line, first), (next_line, next)] = &mut entries[index - 1..=index] else { continue };
        if first.address != next.address {
            continue;
        }
        let day_before =
            next.since.filter(|_| first.since != next.since).and_then(|day| day.yesterday().ok());
        let is_apart = |last: Date| first.until.is_none_or(|until| until <= last);
        if day_before.is_some_and(is_apart) {
            first.until = first.until.or(day_before);
        } else {
            let (earlier, later) = (*line.min(next_line), *line.max(next_line));
            let what = if first == next {
                "is a duplicate of"
            } else {
                "has the address, and some of the days, of"
            };
            faults.push((later, format!("it {what} line {earlier} ({})", next.address)));
        }
    }
    faults
}

/// `order` is for dates that leave it open.
pub fn read(text: &str, order: Option<DateOrder>) -> Result<Roster> {
    let headed = b",;\t|".iter().filter_map(|&delimiter| {
        let mut rows = rows(text, delimiter);
        let mut first = rows.by_ref().take(ROWS_BEFORE_HEADINGS).flatten();
        let (columns, headings) =
            first.find_map(|row| Some((Columns::of(&row.cells)?, row.cells)))?;
        Some((columns, headings, rows))
    });
    let (columns, headings, rows) =
        headed.min_by_key(|(_, headings, _)| Reverse(headings.len())).context(
            "it has no column headed \"email\"; start it with a line such as email,name,team",
        )?;
    let (columns, mut rows) = (columns?, rows.take(MAX_ROWS + 1).collect::<Result<Vec<_>>>()?);
    ensure!(rows.len() <= MAX_ROWS, "it has over {MAX_ROWS} rows");
    // As where two exports were joined.
    rows.retain(|row| row.cells != headings);
    ensure!(!rows.is_empty(), "it has headings, but no people");
    let order = match order {
        None => date_order(&rows, &columns)?,
        chosen => chosen,
    };

    let (mut entries, mut faults, mut prices) = (Vec::new(), Vec::new(), BTreeMap::new());
    for Row { line, cells } in rows {
        match entry(&cells, &columns, order) {
            _ if cells.iter().skip(headings.len()).any(|cell| !cell.is_empty()) => {
                faults.push((
                    line,
                    "it has more cells than there are headings; put a name with a comma in quotes"
                        .into(),
                ));
            }
            Ok((entry, price)) => {
                prices.extend(price.map(|price| (entry.seat.clone(), price)));
                entries.push((line, entry));
            }
            Err(error) => faults.push((line, format!("{error:#}"))),
        }
    }
    spell_teams_alike(&mut entries);
    faults.extend(join_periods(&mut entries));
    faults.sort();
    let listed =
        faults.iter().take(FAULTS_LISTED).map(|(line, fault)| format!("\n  line {line}: {fault}"));
    let more = faults.len().saturating_sub(FAULTS_LISTED);
    let more = if more > 0 { format!("\n  and {more} more") } else { String::new() };
    ensure!(faults.is_empty(), "some rows cannot be used{}{more}", String::from_iter(listed));
    let entries = entries.into_iter().map(|(_, entry)| entry).collect();
    Ok(Roster {
        entries,
        prices,
        has_teams: columns.has(Field::Team),
        ignored_columns: columns.ignored,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "email,name,team,seat,from,until\n\
        a@example.com,Person A,Web,premium,2026-03-25,\n\
        b@example.com,Person B,Web,,,2026-04-03\n";

    fn fault(text: &str) -> String {
        format!("{:#}", read(text, None).unwrap_err())
    }

    #[test]
    fn a_file_as_people_save_it_is_the_clean_one() {
        for text in [
            "sep=;\r\nStaff on 1 May\r\n\r\nFirst name;Last name;Work E-mail;Department;Licence;Hire date;Termination date;Floor\r\n\
             Person;B;B@Example.com ;Web;no;;03.04.2026;2\r\n;;;\r\nPerson;A;mailto:a@example.com;WEB;Premium;25.03.2026;31.12.9999;1\r\n",
            "Email\tName\tTeam\tSeat\tFrom\tUntil (optional)\ra@example.com\tPerson  A\tＷｅｂ.\tpremium\t3/25/26 12:00:00 AM\tN/A\r\
             b@example.com\tPerson B\tWeb\tAPI key\t\t4/3/26",
            "email, name, team, seat, from, until\nA <a@example.com>, \"Person A\", Web, premium, 46106\n\
             email, name, team, seat, from, until\nb@example.com, Person B, Web, -, , 03-Apr-26,,\n",
            "email,name,team,seat,from,until\na@example.com,Person A,Web,premium,2026-03-25T00:00:00Z,\n\
             b@example.com,Person B,Web,,1900-01-01,\"April 3, 2026\"",
        ] {
            assert_eq!(
                read(text, None).unwrap().entries,
                read(CLEAN, None).unwrap().entries,
                "{text}"
            );
        }
    }

    #[test]
    fn a_move_ends_the_row_before_it() {
        let text = "email,team,from\na@example.com,Web,2026-03\na@example.com,Data,\n";
        let entries = read(text, None).unwrap().entries;
        let days = entries.iter().map(|it| format!("{} {:?} {:?}", it.team, it.since, it.until));
        assert_eq!(
            Vec::from_iter(days),
            ["Data None Some(2026-02-28)", "Web Some(2026-03-01) None"]
        );
        assert_eq!(entries[0].seat, "");
    }

    #[test]
    fn a_seat_can_be_its_price() {
        for cell in ["150", "$150.00", "150,00", "USD 150", "150 usd"] {
            assert_eq!(seat(cell), ("$150".into(), Some(150.0)), "{cell}");
        }
        assert_eq!(
            [seat("Standard").0, seat("Yes").0, seat("$0").0],
            ["standard", "seat", NO_SEAT]
        );
    }

    #[test]
    fn a_wrong_row_is_named() {
        let start = "email,name,team,from,until\r\n\r\na@example.com,A,Web,,2026-05-01\r\n";
        for (row, expected) in [
            (
                "A@example.com,A,Web,,2026-05-01",
                "line 4: it is a duplicate of line 3 (a@example.com)",
            ),
            (
                "a@example.com,A,Data,2026-05-01,",
                "line 4: it has the address, and some of the days, of line 3",
            ),
            ("b@example.com,B,Web,03/04/2026,", "line 4: from \"03/04/2026\": that is ambiguous"),
            ("b@example.com,B,Web,13/04/2026,04/14/2026", "line 4 has \"13/04/2026\" and line 4"),
            ("b@example.com,B,Web,today,", "line 4: from \"today\": that is not a fixed date"),
            (
                "b@example.com,B,Web,2026-02-30,",
                "line 4: from \"2026-02-30\": there is no such date",
            ),
            ("b@example.com,B,Web,2026-05,2026-04", "line 4: it ends on 2026-04-30, before"),
            ("b@example.com,B,web@example.com,,", "line 4: its team holds an e-mail address"),
            ("b@example.com,B, Person,Web,,2026-05-01", "line 4: it has more cells"),
            ("b@example.com,\"B,Web,,\r\nc@example.com,C,Web,,", "line 4 opens a quote"),
            (",B,Web,,", "line 4: it has no e-mail address"),
        ] {
            let fault = fault(&format!("{start}{row}\r\n"));
            assert!(fault.contains(expected), "{fault}");
        }
        assert!(fault("email,Team,team\na@example.com,A,B").contains("columns 2 and 3"));
        assert!(fault("a@example.com,A,Web").contains("no column headed"));
    }
}
