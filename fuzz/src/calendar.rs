//! Dates as people type them, and the roster's CSV.

#[path = "../../src/commands/roster/columns.rs"]
mod columns;
#[path = "../../src/commands/roster/days.rs"]
mod days;
#[path = "../../src/commands/roster/file.rs"]
mod file;

use std::sync::LazyLock;

use jiff::tz::TimeZone;
use tokenledger_proto::account::is_address;
use tokenledger_proto::wording::is_unsafe;

use crate::inputs::{NOW, texts};
use crate::{Target, dates};

pub const TARGETS: &[Target] = &[
    Target {
        name: "dates",
        check: date,
        seeds: || {
            let seeds = "2026-08-12|20260812|Aug 2026|12th August 2026|13/08/26|last 3 weeks|7d|\
                2 months ago|this year|2026-03-08 02:30|2026-08-12T09:30:00+02:00|in 2h 5m|\
                1790000000.5|Mon 9am|3pm|46000|12-Aug-26|9999-12-31";
            seeds.split('|').map(Into::into).collect()
        },
        source: "src/dates.rs src/commands/roster/days.rs",
        is_json: false,
    },
    Target {
        name: "roster",
        check: roster,
        seeds: || {
            texts(&[
                "email,name,team,seat,from,until\na@example.com,\"B, A\",Web,$30,2026-01,\n\
                 a@example.com,A,web,no,13/02/2026,46100\n",
                "Staff\n\nWork Email;First Name;Last Name;Dept (optional);x\nA <a@example.com>;É; \"b\";c;\n",
                "mail\tplan\tstart\nmailto:b@example.com\t1,50 usd\t1.2.26 10:00\n",
            ])
        },
        source: "src/commands/roster",
        is_json: false,
    },
];

/// Letter case and spaces around it say nothing, and a day that is read can be read again.
fn date(input: &[u8]) {
    static ZONE: LazyLock<TimeZone> = LazyLock::new(|| TimeZone::get("America/Santiago").unwrap());
    let (text, today) = (String::from_utf8_lossy(input), ZONE.to_datetime(NOW).date());
    let read = |text: &str| {
        let times = [dates::last(text, NOW, &ZONE), dates::next(text, NOW, NOW, &ZONE)];
        let instant = dates::instant(text, NOW, &ZONE).ok();
        (dates::days(text, today).ok(), dates::period(text, NOW, &ZONE).ok(), instant, times)
    };
    let found = read(&text);
    assert_eq!(found, read(&format!(" {} ", text.to_ascii_uppercase())));
    if let Some(day) = found.0.map(|days| *days.start()) {
        assert_eq!(dates::days(&day.to_string(), today).unwrap(), day..=day);
    }
    if let Ok(Some(days)) = days::read(&text, None) {
        assert!(days.start() <= days.end() && (1970..=2099).contains(&days.end().year()));
    }
}

/// The way in which it was saved says nothing, and what is read is fit to store and to show.
fn roster(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let roster = file::read(text, None).ok();
    if !text.contains('\r') {
        assert_eq!(roster, file::read(&text.replace('\n', "\r\n"), None).ok());
    }
    let entries = roster.map(|it| it.entries).unwrap_or_default();
    for entry in &entries {
        assert!(is_address(&entry.address));
        for label in [&entry.name, &entry.team, &entry.seat] {
            assert!(!label.contains(is_unsafe), "{label:?}");
            assert!(!label.split(' ').any(is_address), "{label:?} holds an address");
        }
        assert!(entry.since.zip(entry.until).is_none_or(|(since, until)| since <= until));
    }
    for pair in entries.windows(2).filter(|pair| pair[0].address == pair[1].address) {
        assert!(pair[0].until.unwrap() < pair[1].since.unwrap());
    }
}
