//! `tokenledger roster`

mod columns;
mod days;
mod file;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use jiff::civil::Date;
use tokenledger_access::api::{AdminRequest, Imported, Listed, PeopleRequest, SeatPrice};
use tokenledger_proto::wording::{count, printable, usd};

use self::days::DateOrder;
use crate::admin::{self, AdminClient};
use crate::terminal::listing::listing;
use crate::{dates, input};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Needed when there are several teams' workspaces
    #[arg(long, global = true, value_name = "NAME")]
    workspace: Option<String>,
    #[command(flatten)]
    flags: admin::Flags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Name people and teams from a CSV of email, name and team, and if you like seat, from and until
    Import(Import),
    /// List the people, with their teams, seats and dates
    List,
    /// Say what a kind of seat costs, or list the prices
    Seat(Seat),
}

#[derive(clap::Args)]
struct Import {
    /// The CSV, or - to read it from standard input
    file: PathBuf,
    /// Take everyone who is not in the file off the roster, for the past too
    #[arg(long)]
    replace: bool,
    /// How to read a date such as 03/04/2026 [default: as the file's other dates show]
    #[arg(long, value_name = "ORDER", ignore_case = true)]
    dates: Option<DateOrder>,
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
struct Seat {
    /// As the roster's seat column has it
    #[arg(requires = "price")]
    name: Option<String>,
    /// US dollars a month
    #[arg(long, value_name = "USD", requires = "name")]
    price: Option<f64>,
    /// From this day on [default: it has always cost that]
    #[arg(long, value_name = "DAY", requires = "name")]
    since: Option<String>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let Self { action, workspace, flags } = self;
        match action {
            Action::Import(import) => import.run(workspace, flags),
            Action::Seat(seat) => flags.run(async |owner, _| seat.run(owner, workspace).await),
            Action::List => flags.run(async |owner, _| {
                let mut people: Vec<Listed> =
                    owner.request(AdminRequest::People(PeopleRequest::ListRoster)).await?;
                people.retain(|it| workspace.as_ref().is_none_or(|name| it.workspace == *name));
                let rows = people.iter().map(|it| {
                    let [place, name, team, seat] =
                        [&it.workspace, &it.owner, &it.team, &it.seat].map(String::clone);
                    [place, name, team, seat, day(it.since), day(it.until)]
                });
                owner.show(
                    &people,
                    listing(["Workspace", "Person", "Team", "Seat", "From", "Until"], rows),
                )
            }),
        }
    }
}

fn day(day: Option<Date>) -> String {
    day.map(|day| day.to_string()).unwrap_or_default()
}

impl Import {
    fn run(self, workspace: Option<String>, flags: admin::Flags) -> Result<ExitCode> {
        let Self { file, replace, dates, dry_run } = self;
        let roster = file::read(&input::text(&file)?, dates)
            .with_context(|| format!("nothing was changed: {}", file.display()))?;
        if !roster.ignored_columns.is_empty() {
            eprintln!("Left out the columns {}.", printable(&roster.ignored_columns.join(", ")));
        }
        let file::Roster { entries, prices, has_teams, .. } = roster;
        let request =
            PeopleRequest::ImportRoster { workspace, entries, prices, replace, has_teams, dry_run };
        flags.run(async |owner, _| {
            let imported: Imported = owner.request(AdminRequest::People(request)).await?;
            owner.show(&imported, describe(&imported, dry_run))
        })
    }
}

fn describe(imported: &Imported, dry_run: bool) -> String {
    let Imported { workspace, added, changed, unchanged, removed, deleted, .. } = imported;
    let [added, changed, unchanged, removed] =
        [added, changed, unchanged, removed].map(|it| count(*it as u64));
    let start =
        if dry_run { "Nothing was changed. The roster would have" } else { "The roster has" };
    let mut lines = vec![format!(
        "{start}, in {workspace}: {added} added, {changed} changed, {unchanged} as before, {removed} removed."
    )];
    if *deleted > 0 {
        lines.push(format!("Left out {deleted} whom `tokenledger delete --owner` has deleted."));
    }
    if !imported.namesakes.is_empty() {
        lines.push(format!(
            "Some share a name, and are shown as: {}.",
            imported.namesakes.join(", ")
        ));
    }
    if !imported.unpriced_seats.is_empty() {
        lines.push(format!(
            "These seats have no price of their own yet: {}. Give each one with `tokenledger roster seat NAME --price USD`.",
            imported.unpriced_seats.join(", ")
        ));
    }
    Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n")
}

impl Seat {
    async fn run(self, owner: &AdminClient, workspace: Option<String>) -> Result<()> {
        let request = match self.name.zip(self.price) {
            Some((name, price_usd)) => {
                let today = jiff::Zoned::now().date();
                let since = self.since.map(|text| {
                    dates::days(&text, today).with_context(|| format!("--since {text:?}"))
                });
                let since = since.transpose()?.map(|days| *days.start());
                let (seat, _) = file::seat(&name);
                PeopleRequest::PriceSeat { workspace: workspace.clone(), seat, since, price_usd }
            }
            None => PeopleRequest::ListSeats,
        };
        let mut prices: Vec<SeatPrice> = owner.request(AdminRequest::People(request)).await?;
        prices.retain(|it| workspace.as_ref().is_none_or(|name| it.workspace == *name));
        let rows = prices.iter().map(|it| {
            let since = it.since.map_or("the start".into(), |day| day.to_string());
            [it.workspace.clone(), it.seat.clone(), since, usd(it.price_usd)]
        });
        owner.show(&prices, listing(["Workspace", "Seat", "Since", "A month"], rows))
    }
}
