//! `report plan`

use anyhow::Result;
use jiff::ToSpan;
use serde_json::json;
use tokenledger_proto::wording::{multiple, usd};
use tokenledger_query::Amounts;
use tokenledger_query::plan::Cycle;

use super::labels::Labels;
use super::listing::explain_value;
use super::output::Report;
use super::reporter::Reporter;
use crate::terminal::cell::{self, Cell, count, or_dash, text, value};
use crate::terminal::page::Fact;
use crate::terminal::table::Table;

pub async fn run(reporter: &Reporter<'_>) -> Result<Report> {
    reporter.require_whole_accounts("a plan")?;
    let (cycles, accounts) =
        tokio::try_join!(reporter.reader.plan_cycles(), reporter.reader.accounts())?;
    let labels = Labels::of(accounts, cycles.iter().map(|cycle| &cycle.account));
    let beyond_plan_usd = cycles.iter().fold(0.0, |sum, cycle| sum + cycle.beyond_plan_usd);
    let totals: Amounts = cycles.iter().map(Cycle::amounts).sum();
    let mut page = reporter.page("Plan value by billing cycle");
    if totals.requests == 0 && beyond_plan_usd == 0.0 {
        page.text(reporter.no_subscription_usage());
    } else {
        let has_price = cycles.iter().any(|cycle| cycle.plan_price_usd.is_some());
        let last_day = |cycle: &Cycle| (cycle.cycle_end - 1.day()).strftime("%m-%d");
        let table = Table::new(&cycles)
            .column("Cycle", |cycle| text(format!("{} to {}", cycle.cycle_start, last_day(cycle))))
            .accounts(&labels, |cycle| &cycle.account)
            .optional(4, "Requests", |cycle| count(cycle.requests))
            .column("Value", |cycle| value(cycle.value_usd, cycle.unpriced_calls))
            .column("Beyond\nplan", |cycle| cell::usd(cycle.beyond_plan_usd))
            .only_if(beyond_plan_usd > 0.0)
            .optional(2, "Price", |cycle| cell::usd(cycle.plan_price_usd))
            .only_if(has_price)
            .column("Multiple", |cycle| Cell::Figure(or_dash(cycle.multiple, multiple)))
            .only_if(has_price)
            .optional(1, "Broke even", |cycle| {
                text(cycle.break_even_day.map_or("-".into(), |day| day.to_string()))
            })
            .only_if(has_price)
            .optional(3, "", |cycle| Cell::Bar(Some(cycle.value_usd)));
        page.table(table);
        explain_value(&mut page, &totals);
        if beyond_plan_usd > 0.0 {
            page.note(
                "Beyond plan is work served while the plan was used up. Value leaves it out.",
            );
        }
        if cycles.iter().any(|cycle| cycle.timezone != reporter.reader.scope.timezone) {
            page.note("Cycles follow each workspace's own time zone, not this report's.");
        }
        page.facts(&outlook(&cycles, &labels));
    }
    let Amounts { requests, value_usd, unpriced_calls, .. } = totals;
    let totals = json!({
        "requests": requests, "value_usd": value_usd, "unpriced_calls": unpriced_calls,
        "beyond_plan_usd": beyond_plan_usd,
    });
    Ok(Report::new("plan", page, &cycles)?.with(json!({"totals": totals})))
}

/// How each account's present cycle stands.
pub fn outlook(cycles: &[Cycle], labels: &Labels) -> Vec<Fact> {
    let current = cycles.iter().filter(|cycle| cycle.is_current && cycle.is_used());
    let fact = |cycle: &Cycle| labels.prefix(&cycle.account) + &describe(cycle);
    current.map(|cycle| ("Plan", fact(cycle))).collect()
}

fn describe(cycle: &Cycle) -> String {
    let so_far = format!("{} since {}", usd(cycle.value_usd), cycle.cycle_start);
    let Some(price) = cycle.plan_price_usd else {
        let account = match &cycle.account.name {
            _ if !cycle.is_codex() => String::new(),
            name if name.contains([' ', '(']) => format!("--account {name:?} "),
            name => format!("--account {name} "),
        };
        return format!(
            "{so_far}. To compare that with your plan, give its price: tokenledger plan set \
             {account}--price USD --renewal-day DAY"
        );
    };
    let broke_even = match cycle.break_even_day {
        None => format!("{} short of breaking even", usd(price - cycle.value_usd)),
        Some(day) => format!("broke even on {day}"),
    };
    format!(
        "{so_far}, {} the {} plan; {broke_even}. On course for {} ({}) by the renewal on {}.",
        or_dash(cycle.multiple, multiple),
        format!("{} {}", usd(price), cycle.plan_name).trim_end(),
        or_dash(cycle.projected_usd, usd),
        or_dash(cycle.projected_multiple, multiple),
        cycle.cycle_end,
    )
}
