//! `tokenledger prices`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use tokenledger_proto::wording::{count, counted, printable};
use tokenledger_store::notice;
use tokenledger_store::prices::{
    ALWAYS, Change, Discount, Origin, Price, PriceBook, RATE_NAMES, Rates, Update, canonical_model,
    is_fast_id, price_on,
};

use crate::config::Context;
use crate::ledger::open;
use crate::terminal::data;
use crate::terminal::listing::listing;
use crate::{catalogue, runtime};

/// An update names this many of its new models.
const NAMED: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show today's price of every model, and the discounts [default]
    List {
        /// Only the models with this in their names
        text: Option<String>,
    },
    /// Show which price a model id gets on each day, and from where
    Show {
        /// The id, in any spelling
        model: String,
    },
    /// Take new models and changed prices from LiteLLM's public catalogue
    Update {
        /// A file or address that has the catalogue [default: the setting price_catalogue]
        #[arg(long, value_name = "PLACE")]
        from: Option<String>,
        /// Show what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

/// For programs, and for people.
type Output = (Value, String);

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let context = Context::load()?;
        let read = || open::price_files(&context.home).read().map(|prices| prices.book);
        let (json, text) = match self.action.unwrap_or(Action::List { text: None }) {
            Action::List { text } => list(&read()?, &text.unwrap_or_default().to_lowercase()),
            Action::Show { model } => show(&read()?, &model)?,
            Action::Update { from, dry_run } => {
                let place = from.as_ref().unwrap_or(&context.settings.price_catalogue);
                let update = runtime::block_on(catalogue::update(&context, place, !dry_run))?;
                describe(&update, dry_run)
            }
        };
        if open::is_on_server(&context.settings) || context.client().login()?.is_some() {
            notice("these are this home's prices; a ledger has those of its receiver's home");
        }
        let text = if self.json { data::json(json)? } else { text + "\n" };
        io::stdout().write_all(text.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}

fn list(book: &PriceBook, text: &str) -> Output {
    let (today, canonical) =
        (Timestamp::now().to_zoned(TimeZone::UTC).date(), canonical_model(text));
    let models =
        book.models().iter().filter(|(model, _)| model.contains(text) || **model == canonical);
    let prices = models.filter_map(|(model, periods)| Some((model, price_on(periods, today)?)));
    let rows = prices.clone().map(|(model, (_, price))| row(model.clone(), price));
    let mut page = format!("US dollars per million tokens, today.\n\n{}", table("Model", rows));
    page += &discounts(book.discounts().iter());
    let prices = Vec::from_iter(prices.map(|(model, (from, price))| to_json(model, *from, price)));
    (json!({"prices": prices, "discounts": book.discounts()}), page)
}

fn show(book: &PriceBook, id: &str) -> Result<Output> {
    let (model, is_fast) = (canonical_model(id), is_fast_id(id));
    let Some(periods) = book.models().get(&model) else {
        bail!(
            "{} has no price; try `tokenledger prices update`, or add it to prices.toml",
            printable(&model)
        );
    };
    let day = |from: Date| if from == ALWAYS { "the start".into() } else { from.to_string() };
    let mut page = format!(
        "{} is priced as {}{}, in US dollars per million tokens.",
        printable(id),
        printable(&model),
        if is_fast { " in fast mode" } else { "" }
    );
    for (from, price) in periods {
        let long = price.tiers.iter().map(|(above, rates)| {
            row(format!("over {}", count(*above)), &Price { rates: *rates, ..price.clone() })
        });
        let rows = [row("any".into(), price)].into_iter().chain(long);
        page += &format!("\n\nFrom {}\n{}", day(*from), table("Prompt", rows));
        let terms = price.terms.iter().filter(|(_, it)| !it.is_nan() && **it != 1.0);
        let terms = Vec::from_iter(terms.map(|(name, it)| format!("{name} = {}", figure(*it))));
        page += &format!("\n{}", terms.join(", "));
        if price.has_off_peak() {
            page += &format!("\nweekday_peak_hours_utc = {:?}", price.weekday_peak_hours_utc);
        }
        if !price.source.is_empty() {
            page += &format!("\nSource: {}", printable(&price.source));
        }
    }
    let its =
        book.discounts().iter().filter(|it| it.models.is_empty() || it.models.contains(&model));
    page += &discounts(its.clone());
    let prices = Vec::from_iter(periods.iter().map(|(from, price)| to_json(&model, *from, price)));
    let its = Vec::from_iter(its);
    Ok((json!({"model": model, "is_fast": is_fast, "prices": prices, "discounts": its}), page))
}

fn describe(update: &Update, dry_run: bool) -> Output {
    let Update { added, changed, unchanged, kept, left_out } = update;
    let mut page = format!(
        "{} {} and {}; {} as before.",
        if dry_run { "This would take in" } else { "Took in" },
        counted(added.len() as u64, "new model"),
        counted(changed.len() as u64, "changed price"),
        count(*unchanged as u64)
    );
    if *left_out > 0 {
        let models = counted(*left_out as u64, "model");
        page += &format!(" Left out {models} with no one price for each token.");
    }
    if !added.is_empty() {
        let more = if added.len() > NAMED { ", and more" } else { "" };
        page += &format!("\n\nNew: {}{more}.", added[..added.len().min(NAMED)].join(", "));
    }
    if !kept.is_empty() {
        page += &format!("\n\nLeft as prices.toml has them: {}.", kept.join(", "));
    }
    if !changed.is_empty() {
        let rates = |rates: Rates| rates.map(figure).join(" / ");
        let rows = changed.iter().map(|it| {
            let note = if it.before == it.after { "a factor or a tier" } else { "" };
            [it.model.clone(), it.from.to_string(), rates(it.before), rates(it.after), note.into()]
        });
        page += &format!("\n\n{}", listing(["Changed", "From", "Before", "After", ""], rows));
    }
    let change = |it: &Change| json!({"model": it.model, "from": it.from, "before": named(it.before), "after": named(it.after)});
    let changed = Vec::from_iter(changed.iter().map(change));
    (
        json!({"added": added, "changed": changed, "unchanged": unchanged, "kept": kept, "left_out": left_out}),
        page,
    )
}

fn table(first: &str, rows: impl Iterator<Item = [String; 7]>) -> String {
    listing([first, "Input", "Output", "Cache read", "Write 5m", "Write 1h", "Given by"], rows)
}

fn row(first: String, price: &Price) -> [String; 7] {
    let [input, output, read, write_5m, write_1h] = price.rates.map(figure);
    let origin = match price.origin {
        Origin::BuiltIn => "the built-in book",
        Origin::Catalogue => "the catalogue",
        Origin::User => "prices.toml",
    };
    [first, input, output, read, write_5m, write_1h, origin.into()]
}

fn discounts<'a>(discounts: impl Iterator<Item = &'a Discount>) -> String {
    let or_any = |text: String| if text.is_empty() { "any".into() } else { text };
    let day = |day: Option<Date>| day.map_or("-".into(), |day| day.to_string());
    let rows = Vec::from_iter(discounts.map(|it| {
        let scope = [it.workspace.clone(), it.provider.clone(), it.models.join(", ")];
        let [workspace, provider, models] = scope.map(or_any);
        [format!("{}%", it.percent), workspace, provider, models, day(it.from), day(it.until)]
    }));
    if rows.is_empty() {
        return String::new();
    }
    let table = listing(["Discount", "Workspace", "Provider", "Models", "From", "Until"], rows);
    format!("\n\nA metered call gets the first of these that fits it.\n{table}")
}

fn figure(figure: f64) -> String {
    if figure.is_nan() { "-".into() } else { ((figure * 1e6).round() / 1e6).to_string() }
}

fn named(rates: Rates) -> Value {
    RATE_NAMES.into_iter().zip(rates).collect()
}

fn to_json(model: &str, from: Date, price: &Price) -> Value {
    let tier = |(above, rates): &(u64, Rates)| json!({"above": above, "rates": named(*rates)});
    let mut json = json!({
        "model": model, "from": (from != ALWAYS).then_some(from), "rates": named(price.rates),
        "long_prompts": Vec::from_iter(price.tiers.iter().map(tier)),
        "weekday_peak_hours_utc": price.weekday_peak_hours_utc,
        "origin": price.origin, "source": price.source,
    });
    price.terms.iter().for_each(|(name, figure)| json[name] = json!(figure));
    json
}
