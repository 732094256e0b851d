//! Which rows of `report usage` are listed, and in what order.

use std::cmp::Ordering;

use jiff::Timestamp;
use tokenledger_query::usage::{Group, Key};
use tokenledger_query::{Amounts, Order};

/// What has no known price is worth least. Tokens decide a tie.
fn by_worth(one: &Amounts, other: &Amounts) -> Ordering {
    // Sums differ in their last digits from one query to the next.
    let worth =
        |it: &Amounts| (it.value_usd.map(|usd| (usd * 1e9).round() as i64), it.total_tokens);
    worth(one).cmp(&worth(other))
}

/// Leaves the `kept` that are worth most, and gives the rest.
pub fn split_off_least(groups: &mut Vec<Group>, kept: Option<usize>) -> Vec<Group> {
    let Some(kept) = kept.filter(|kept| *kept < groups.len()) else { return Vec::new() };
    groups.sort_by(|one, other| {
        by_worth(&other.amounts, &one.amounts).then_with(|| one.names.cmp(&other.names))
    });
    groups.split_off(kept)
}

/// Rows with the same first name stay together, and so on within them. `order` is given what is
/// usual for a key: periods oldest first, and other names by their total, highest first.
pub fn arrange(groups: &mut Vec<Group>, keys: &[Key], order: impl Fn(Order) -> Order + Copy) {
    *groups = arranged(std::mem::take(groups), keys, 0, order);
}

fn arranged(
    mut groups: Vec<Group>,
    keys: &[Key],
    place: usize,
    order: impl Fn(Order) -> Order + Copy,
) -> Vec<Group> {
    let Some(key) = keys.get(place).filter(|_| groups.len() > 1) else { return groups };
    groups.sort_by(|one, other| one.names[place].cmp(&other.names[place]));
    let parts = groups.chunk_by(|one, next| one.names[place] == next.names[place]);
    let total = |part: &[Group]| part.iter().map(|group| group.amounts).sum::<Amounts>();
    let mut parts = Vec::from_iter(parts.map(|part| (total(part), part)));
    if *key == Key::Hour {
        // When summer time ends, the later hour has the smaller offset.
        parts.sort_by_cached_key(|(_, part)| part[0].names[place].parse::<Timestamp>().ok());
    }
    match (key.dimension(), order(if key.dimension().is_some() { Order::Desc } else { Order::Asc }))
    {
        (None, Order::Asc) => {}
        (None, Order::Desc) => parts.reverse(),
        (Some(_), Order::Asc) => parts.sort_by(|one, other| by_worth(&one.0, &other.0)),
        (Some(_), Order::Desc) => parts.sort_by(|one, other| by_worth(&other.0, &one.0)),
    }
    parts
        .into_iter()
        .flat_map(|(_, part)| arranged(part.to_vec(), keys, place + 1, order))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn groups() -> Vec<Group> {
        let group = |(names, value_usd): (&str, Option<f64>)| Group {
            names: names.split(' ').map(String::from).collect(),
            amounts: Amounts { value_usd, ..Amounts::default() },
        };
        let rows = [("a 02", Some(3.0)), ("b 01", Some(4.0)), ("c 01", None), ("a 01", Some(2.0))];
        rows.map(group).into()
    }

    fn names(groups: &[Group]) -> String {
        Vec::from_iter(groups.iter().map(|group| group.names.join(" "))).join(", ")
    }

    #[test]
    fn names_go_by_their_totals_and_periods_by_time() {
        let (mut rows, keys) = (groups(), [Key::named("project").unwrap(), Key::Day]);
        arrange(&mut rows, &keys, |usual| usual);
        assert_eq!(names(&rows), "a 01, a 02, b 01, c 01");
        arrange(&mut rows, &keys, |_| Order::Desc);
        assert_eq!(names(&rows), "a 02, a 01, b 01, c 01");
        arrange(&mut rows, &keys, |_| Order::Asc);
        assert_eq!(names(&rows), "c 01, b 01, a 01, a 02");
    }

    #[test]
    fn a_limit_keeps_the_rows_that_are_worth_most() {
        let mut rows = groups();
        assert!(split_off_least(&mut rows, Some(4)).is_empty());
        assert_eq!(names(&split_off_least(&mut rows, Some(2))), "a 01, c 01");
        assert_eq!(names(&rows), "b 01, a 02");
    }
}
