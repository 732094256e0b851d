//! `report people`

use anyhow::{Result, ensure};
use serde_json::json;
use tokenledger_proto::wording::{self, counted, limit_name};
use tokenledger_query::people::{Charge, Costs, EnrolledMachine, Person, SeatLimit};
use tokenledger_query::{Amounts, Filter, Order, midnight};

use super::chargeback;
use super::output::Report;
use super::reporter::Reporter;
use crate::dates::Unit;
use crate::terminal::cell::{Cell, count, name, percent, shown_name, text, time, usd, value};
use crate::terminal::page::Page;
use crate::terminal::table::Table;

const USUAL_DAYS: u32 = 30;
/// Rows in each table. The JSON and the CSV have all.
const TOP: usize = 10;
const NO_TEAM: &str = "Only a team's workspace has a view by person. Make one with `tokenledger \
    workspace create NAME --kind team`.";

#[derive(clap::Args, serde::Serialize, serde::Deserialize)]
#[group(id = "people")]
pub struct Args {
    /// List everyone, not only the first ten of each table
    #[arg(long)]
    all: bool,
}

fn person(owner: &str) -> Cell {
    if owner.is_empty() { text("(nobody known)") } else { name(owner) }
}

impl Args {
    pub async fn run(self, reporter: &mut Reporter<'_>) -> Result<Report> {
        reporter.require_whole_people()?;
        let teams = reporter.reader.team_zones().await?;
        reporter.follow_zone(&teams)?;
        let scope = &mut reporter.reader.scope;
        ensure!(
            scope.first_day() <= Some(scope.today()),
            "this report ends today, and --since is later"
        );
        let last = scope.last_day().unwrap_or(scope.today()).min(scope.today());
        scope.since =
            scope.since.or(Some(midnight(Unit::Day.start(last, USUAL_DAYS - 1)?, &scope.zone())?));
        // A seat's days to come are not spent yet.
        let tomorrow = midnight(scope.today().tomorrow()?, &scope.zone())?;
        scope.until = Some(scope.until.map_or(tomorrow, |until| until.min(tomorrow)));

        let mut page = reporter.page("People");
        let reader = reporter.reader.only(Filter::Workspace, teams.iter().map(|(name, _)| name));
        let (people, by_team, by_project, limits, machines) = match teams.is_empty() {
            true => Default::default(),
            false => tokio::try_join!(
                reader.people(Order::Desc),
                reader.chargeback("team"),
                reader.chargeback("project"),
                reader.seat_limits(),
                reader.silent_machines(),
            )?,
        };
        let (amounts, costs) =
            (people.iter().map(|it| it.amounts).sum::<Amounts>(), Costs::total(&by_team));
        if teams.is_empty() {
            page.text(NO_TEAM);
        } else if people.is_empty()
            && reporter.reader.scope.filters.keys().any(|it| *it != Filter::Workspace)
        {
            page.text("Nobody matches. Give an owner or a team by its name, as `tokenledger roster list` has it.");
        } else if people.is_empty() {
            page.text("Nobody has reported in this range, or is on the roster. Name people with `tokenledger roster import`.");
        } else {
            self.spend(&mut page, &people, [&by_team, &by_project]);
            self.limits(&mut page, &limits);
            self.silence(&mut page, &people, &machines);
            self.advice(&mut page, &people);
            page.note("Spend is seats, by the day, and what is billed by the token, after discounts. Value is what all the work would cost on a key.");
            chargeback::explain_gaps(&mut page, &costs);
            if !self.all && people.len().max(by_project.len()).max(machines.len()) > TOP {
                page.note("Each table shows its first ten rows; --all shows every one.");
            }
        }
        let mut totals = json!(amounts);
        for (key, usd) in [
            ("seat_usd", costs.seat_usd),
            ("metered_usd", costs.metered_usd),
            ("beyond_plan_usd", costs.beyond_plan_usd),
            ("spend_usd", costs.total_usd),
        ] {
            totals[key] = usd.into();
        }
        Ok(Report::new("people", page, &people)?.with(json!({
            "totals": totals,
            "teams": by_team,
            "projects": by_project,
            "limits": limits,
            "silent_machines": machines,
        })))
    }

    fn first<'a, T: 'a>(&self, rows: impl IntoIterator<Item = &'a T>) -> Table<'a, T> {
        Table::new(rows.into_iter().take(if self.all { usize::MAX } else { TOP }))
    }

    fn spend(&self, page: &mut Page, people: &[Person], groups: [&[Charge]; 2]) {
        let active = people.iter().filter(|it| it.amounts.requests > 0 && !it.state.is_empty());
        let listed = people.iter().filter(|it| !it.state.is_empty());
        page.text(format!(
            "{} of {} people made requests, and {} was spent.",
            wording::count(active.count() as u64),
            wording::count(listed.count() as u64),
            wording::usd(Costs::total(groups[0]).total_usd),
        ));
        let table = self
            .first(people)
            .column("Person", |it| person(&it.owner))
            .workspaces(people, |it| &it.workspace)
            .optional(1, "Team", |it| name(&it.team))
            .optional(5, "Most in", |it| {
                text(it.projects.first().map_or("-".into(), |it| shown_name(it)))
            })
            .optional(4, "Requests", |it| count(it.amounts.requests))
            .optional(3, "Value", |it| value(it.amounts.value_usd, it.amounts.unpriced_calls))
            .optional(2, "Seat", |it| usd(it.seat_usd.filter(|_| !it.seat.is_empty())))
            .optional(2, "By the\ntoken", |it| usd(it.metered_usd + it.beyond_plan_usd))
            .column("Spend", |it| usd(it.spend_usd));
        page.table(table);
        for (heading, charges) in ["Team", "Repository"].into_iter().zip(groups) {
            let table = self
                .first(charges)
                .column(heading, |it| name(&it.name))
                .workspaces(charges, |it| &it.workspace)
                .optional(3, "Requests", |it| count(it.costs.requests))
                .optional(1, "Seats", |it| usd(it.costs.seat_usd))
                .optional(1, "By the\ntoken", |it| {
                    usd(it.costs.metered_usd + it.costs.beyond_plan_usd)
                })
                .column("Spend", |it| usd(it.costs.total_usd));
            if !charges.is_empty() {
                page.table(table);
            }
        }
    }

    fn limits(&self, page: &mut Page, limits: &[SeatLimit]) {
        if limits.is_empty() {
            return;
        }
        page.heading("Seats nearest their limit");
        let table = self
            .first(limits)
            .column("Person", |it| name(if it.owner.is_empty() { &it.account } else { &it.owner }))
            .optional(2, "Team", |it| name(&it.team))
            .column("Limit", |it| text(limit_name(&it.window)))
            .column("Used", |it| percent(it.used_percent / 100.0))
            .optional(1, "Resets", |it| time(it.resets_at))
            .optional(3, "Runs out", |it| time(it.runs_out_at));
        page.table(table);
    }

    fn silence(&self, page: &mut Page, people: &[Person], machines: &[EnrolledMachine]) {
        let is_silent = |it: &&Person| matches!(&*it.state, "never_reported" | "stopped");
        let state = |state: &str| text(state.replace('_', " "));
        let silent = Vec::from_iter(people.iter().filter(is_silent));
        if silent.is_empty() && machines.is_empty() {
            return page
                .text("Everyone, and every enrolled machine, has reported in the last week.");
        }
        page.heading(format!(
            "Not reporting: {} on the roster or seen before, and {}",
            wording::count(silent.len() as u64),
            counted(machines.len() as u64, "enrolled machine")
        ));
        if !silent.is_empty() {
            let table = self
                .first(silent)
                .column("Person", |it| name(&it.owner))
                .optional(2, "Team", |it| name(&it.team))
                .column("State", |it| state(&it.state))
                .optional(1, "Last seen", |it| time(it.last_seen));
            page.table(table);
        }
        if !machines.is_empty() {
            let table = self
                .first(machines)
                .column("Machine", |it| name(&it.machine))
                .optional(2, "Person", |it| name(&it.owner))
                .column("State", |it| state(&it.state))
                .optional(1, "Last seen", |it| time(it.last_seen));
            page.table(table);
        }
    }

    fn advice(&self, page: &mut Page, people: &[Person]) {
        let mut advised = Vec::from_iter(people.iter().filter(|it| !it.advice.is_empty()));
        if advised.is_empty() {
            return;
        }
        advised
            .sort_by(|a, b| b.savings_usd.unwrap_or(0.0).total_cmp(&a.savings_usd.unwrap_or(0.0)));
        let savings =
            advised.iter().filter_map(|it| it.savings_usd).fold(0.0, |sum, usd| sum + usd);
        page.heading(format!("What would have saved {}", wording::usd(savings)));
        let table = self
            .first(advised)
            .column("Person", |it| name(&it.owner))
            .optional(1, "Team", |it| name(&it.team))
            .column("Finding", |it| match &*it.advice {
                "idle_seat" => text(format!("idle seat ({})", it.seat)),
                "cheaper_on_key" => text("cheaper on a key"),
                _ => text(format!("cheaper on a seat ({})", it.advised_seat)),
            })
            .column("Saves", |it| usd(it.savings_usd));
        page.table(table);
    }
}
