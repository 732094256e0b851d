//! `report usage`

mod arrangement;

use std::collections::HashSet;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};
use tokenledger_proto::wording::{self, printable};
use tokenledger_query::usage::{Group, Key};
use tokenledger_query::{Amounts, Dimension, Filter, Time, columns};

use self::arrangement::{arrange, split_off_least};
use super::output::{Report, merged};
use super::reporter::Reporter;
use super::sessions::short_id;
use super::{dimensions, filters, listing, periods};
use crate::terminal::cell::{self, Cell, name, percent, text, tokens};
use crate::terminal::table::{ALWAYS, Table};

/// Each name of the row that stands for those that `--limit` leaves out.
const OTHERS: &str = "(others)";
/// Room for every dimension and many attributes, in a query of bounded size.
const MOST_KEYS: usize = 64;

#[derive(clap::Args, serde::Serialize, serde::Deserialize)]
#[group(id = "usage")]
pub struct Args {
    /// What to divide usage by, such as week,project,model
    #[arg(
        long,
        value_name = "DIMENSION[,DIMENSION]",
        default_value = "project",
        value_parser = wanted,
        long_help = format!("What to divide usage by: hour, day, week, month, {}. attribute alone is all of those", Dimension::list())
    )]
    by: Vec<Wanted>,
    /// List only the N rows that are worth most, and add up the rest in one
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    week: periods::Week,
    #[command(flatten)]
    listing: listing::Args,
}

/// What one `--by` names.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Wanted(Vec<Choice>);

#[derive(Clone, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Key(Key),
    EveryAttribute,
}

fn wanted(typed: &str) -> Result<Wanted, String> {
    let choice = |word: &str| match Filter::named(word) {
        Some(Filter::Attribute) => Ok(Choice::EveryAttribute),
        _ => dimensions::key(word).map(Choice::Key),
    };
    let mut words = Vec::from_iter(typed.split(',').filter(|word| !word.trim().is_empty()));
    if words.is_empty() {
        words.push(typed);
    }
    words.into_iter().map(choice).collect::<Result<_, _>>().map(Wanted)
}

impl Args {
    pub async fn run(self, reporter: &Reporter<'_>) -> Result<Report> {
        let keys = self.keys(reporter).await?;
        let mut groups = reporter.reader.usage_by(&keys, self.week.first_day()).await?;
        let totals: Amounts = groups.iter().map(|group| group.amounts).sum();
        let remarks = remarks(reporter, &keys, &groups).await?;
        let rest = split_off_least(&mut groups, self.limit.filter(|limit| *limit > 0));
        arrange(&mut groups, &keys, |usual| self.listing.order(usual));
        let others = (!rest.is_empty()).then(|| Group {
            names: vec![OTHERS.into(); keys.len()],
            amounts: rest.iter().map(|group| group.amounts).sum(),
        });

        let mut table = self.table(&keys, &groups, &totals);
        if let Some(others) = &others {
            let label = format!("{} more", wording::count(rest.len() as u64));
            table = table.subtotal(&label, &others.amounts);
        }
        let title = Vec::from_iter(keys.iter().map(words)).join(", ");
        let mut page = self.listing.page(reporter, &format!("Usage by {title}"), table, &totals);
        remarks.iter().for_each(|remark| page.note(remark));

        let by = Vec::from_iter(keys.iter().map(|key| key.name().to_owned()));
        let row = |group: &Group| {
            let names = by.iter().cloned().zip(group.names.iter().cloned().map(Value::from));
            merged(Map::from_iter(names).into(), json!(group.amounts))
        };
        let rows = groups.iter().chain(&others).map(row).collect();
        let columns = [by.clone(), columns(&Amounts::default())?].concat();
        let report = Report::in_order("usage", page, columns, rows);
        Ok(self.listing.finish(report.with(json!({"by": by, "other_rows": rest.len()})), &totals))
    }

    /// Each once, in the order given.
    async fn keys(&self, reporter: &Reporter<'_>) -> Result<Vec<Key>> {
        let (reader, mut keys) = (&reporter.reader, Vec::new());
        for choice in self.by.iter().flat_map(|wanted| &wanted.0).cloned() {
            match choice {
                Choice::Key(Key::Dimension(typed)) => {
                    keys.push(Key::Dimension(reader.resolve_dimension(typed).await?));
                }
                Choice::Key(period) => keys.push(period),
                Choice::EveryAttribute => {
                    let all = reader.attribute_keys().await?;
                    ensure!(!all.is_empty(), dimensions::NO_ATTRIBUTES);
                    keys.extend(all.iter().map(|key| Key::Dimension(Dimension::of_attribute(key))));
                }
            }
        }
        let mut seen = HashSet::new();
        keys.retain(|key| seen.insert(key.name().to_owned()));
        ensure!(
            (1..=MOST_KEYS).contains(&keys.len()),
            "--by takes 1 to {MOST_KEYS} dimensions, each custom attribute being one"
        );
        Ok(keys)
    }

    fn table<'a>(
        &self,
        keys: &[Key],
        groups: &'a [Group],
        totals: &Amounts,
    ) -> Table<'a, Group, Amounts> {
        let mut table = Table::summing(groups, |group| &group.amounts);
        for (place, key) in keys.iter().enumerate() {
            let cell = cell_of(key, groups.iter().map(|group| &group.names[place]));
            table = table.column(&heading(key), |group| cell(&group.names[place]));
        }
        table
            .requests(2)
            .summed(5, "Output", |sum| tokens(sum.output_tokens))
            .tokens(if self.listing.shows_value() { 1 } else { ALWAYS })
            .value()
            .optional(3, "Share", |group| percent(group.amounts.share_of(totals)))
            .optional(4, "", |group| self.listing.bar(&group.amounts))
    }
}

/// What explains a column that has no names, or some missing.
async fn remarks(reporter: &Reporter<'_>, keys: &[Key], groups: &[Group]) -> Result<Vec<String>> {
    let mut remarks = Vec::new();
    for (place, key) in keys.iter().enumerate() {
        let Some(dimension) = key.dimension() else { continue };
        let unnamed = groups.iter().filter(|group| group.names[place].is_empty()).count();
        if unnamed > 0 && dimension.filter() == Some(Filter::Agent) {
            remarks.push(dimensions::UNNAMED_AGENT.into());
        } else if let Some(key) = dimension.attribute()
            && unnamed > 0
            && unnamed == groups.len()
        {
            let attribute = format!("the attribute {key}");
            remarks.push(dimensions::no_such_attribute(reporter, &attribute).await?);
        }
    }
    Ok(remarks)
}

fn words(key: &Key) -> String {
    match key.dimension().map(|dimension| (dimension.filter(), dimension.attribute())) {
        Some((Some(filter), _)) => filters::words(filter),
        Some((_, Some(attribute))) => printable(attribute),
        _ => key.name().into(),
    }
}

fn heading(key: &Key) -> String {
    let words = if *key == Key::Week { "week of".into() } else { words(key) };
    wording::capitalised(&words)
}

/// How to show each of a key's `names`.
fn cell_of<'a>(key: &Key, names: impl Iterator<Item = &'a String>) -> fn(&str) -> Cell {
    match key.dimension().map(Dimension::filter) {
        None if *key == Key::Hour => |start| cell::time(Time::try_from(start.to_owned()).ok()),
        None => |period| text(period),
        Some(Some(Filter::Model)) => cell::model,
        Some(Some(Filter::Session)) if differ_when_short(names) => |id| name(&short_id(id)),
        Some(_) => name,
    }
}

fn differ_when_short<'a>(ids: impl Iterator<Item = &'a String>) -> bool {
    let ids = HashSet::<_>::from_iter(ids);
    HashSet::<_>::from_iter(ids.iter().map(|id| short_id(id))).len() == ids.len()
}
