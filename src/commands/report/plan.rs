//! `report plan`

use anyhow::Result;
use jiff::civil::Date;
use serde_json::{Value, json};
use tokenledger_store::DEFAULT_WORKSPACE;

use super::listing::{REQUESTS, VALUE, VALUE_BAR, explain_value};
use super::output::{Report, merged};
use super::rankings::{name_workspaces, spans_workspaces};
use super::source::{Fields, Rows, Source, sum};
use crate::terminal::figures::{multiple, usd};
use crate::terminal::table::{Column, Format, Table};

pub async fn run(source: &Source<'_>) -> Result<Report> {
    source.scope.require_whole_workspaces("a plan")?;
    let rows = cycles(source, &source.scope.range()?).await?;
    let totals = sum(&rows.list, &["requests", "value_usd", "unpriced_calls"]);
    let mut page = source.page("Plan value by billing cycle");
    if totals.number("requests") == 0.0 {
        page.text(source.no_subscription_usage());
    } else {
        let mut columns =
            vec![Column::new("Cycle", "cycle", Format::Text), REQUESTS.optional(4), VALUE];
        if rows.list.iter().any(|cycle| !cycle["plan_price_usd"].is_null()) {
            columns.extend([
                Column::new("Price", "plan_price_usd", Format::Usd).optional(2),
                Column::new("Multiple", "multiple", Format::Multiple),
                Column::new("Broke even", "break_even_day", Format::Text).optional(1),
            ]);
        }
        columns.push(VALUE_BAR.optional(3));
        name_workspaces(&mut columns, &rows);
        let shown = rows.list.iter().map(labelled).collect::<Result<Vec<_>>>()?;
        page.table(&Table::new(&columns, &shown));
        explain_value(&mut page, &totals);
        if rows.list.iter().any(|cycle| cycle["timezone"] != source.scope.zone.name()) {
            page.note("Cycles follow each workspace's own time zone, not this report's.");
        }
        page.facts(&outlook(source, &rows));
    }
    Ok(Report { name: "plan", page, rows, extra: json!({"totals": totals}) })
}

/// `range` is the view's arguments.
pub async fn cycles(source: &Source<'_>, range: &str) -> Result<Rows> {
    let wanted = source.scope.matching(&["workspace"]);
    // Where people have workspaces of their own, the default one often has neither use nor price.
    let is_unused = format!(
        "workspace = '{DEFAULT_WORKSPACE}' AND requests = 0 AND plan_price_usd IS NULL \
         AND uniqExact(workspace) OVER () > 1"
    );
    let cycles = format!("SELECT * FROM plan_cycles_between({range}) WHERE {wanted}");
    source.rows(format!("{cycles} QUALIFY NOT ({is_unused}) ORDER BY workspace, cycle_start")).await
}

fn labelled(cycle: &Value) -> Result<Value> {
    let last_day = cycle.text("cycle_end").parse::<Date>()?.yesterday()?;
    let days = format!("{} to {}", cycle.text("cycle_start"), last_day.strftime("%m-%d"));
    Ok(merged(cycle.clone(), json!({"cycle": days})))
}

/// How each workspace's present cycle stands, as labelled sentences.
pub fn outlook(source: &Source<'_>, cycles: &Rows) -> Vec<(&'static str, String)> {
    let is_used = |cycle: &&Value| cycle["requests"] != 0 || !cycle["plan_price_usd"].is_null();
    let current = cycles.list.iter().filter(|cycle| cycle["is_current"] == true).filter(is_used);
    let fact = |cycle: &Value| {
        let whose = if spans_workspaces(cycles) {
            format!("{}: ", cycle.text("workspace"))
        } else {
            String::new()
        };
        ("Plan", whose + &describe(source, cycle))
    };
    current.map(fact).collect()
}

fn describe(source: &Source<'_>, cycle: &Value) -> String {
    let so_far = format!("{} since {}", usd(cycle.number("value_usd")), cycle.text("cycle_start"));
    let Some(price) = cycle["plan_price_usd"].as_f64() else {
        if cycle["workspace"] != DEFAULT_WORKSPACE {
            return format!("{so_far}. This workspace has no plan price to compare that with.");
        }
        let file = source.context.home.config.join("config.toml");
        return format!(
            "{so_far}. To compare that with your plan, set plan_price (dollars a month) and \
             renewal_day in {}, and restart any running receiver.",
            file.display()
        );
    };
    let plan = [&usd(price), cycle.text("plan_name")].join(" ");
    let broke_even = match cycle.text("break_even_day") {
        "" => format!("{} short of breaking even", usd(price - cycle.number("value_usd"))),
        day => format!("broke even on {day}"),
    };
    format!(
        "{so_far}, {} the {} plan; {broke_even}. On course for {} ({}) by the renewal on {}.",
        multiple(cycle.number("multiple")),
        plan.trim_end(),
        usd(cycle.number("projected_usd")),
        multiple(cycle.number("projected_multiple")),
        cycle.text("cycle_end"),
    )
}
