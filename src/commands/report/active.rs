//! `report active`, which `top` draws too.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::json;
use tokenledger_proto::wording::{count, counted, usd};
use tokenledger_query::Time;
use tokenledger_query::active::{MOST_SESSIONS, NamedLimit, PACE_MINUTES, Pace, State, Thread};

use super::forecast;
use super::labels::Labels;
use super::output::Report;
use super::reporter::Reporter;
use super::sessions::short_id;
use crate::commands::top::age;
use crate::terminal::cell::{self, Cell, model, name, or_dash, text, tokens, value};
use crate::terminal::page::Fact;
use crate::terminal::table::Table;

#[derive(clap::Args, serde::Serialize, serde::Deserialize)]
#[group(id = "active")]
pub struct Args {
    /// A session or subagent is active if it made a request in this many minutes
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..=1440))]
    minutes: u16,
}

impl Args {
    pub async fn run(self, reporter: &Reporter<'_>) -> Result<Report> {
        let (reader, minutes) = (&reporter.reader, self.minutes);
        let scope = &reader.scope;
        ensure!(
            scope.since.is_none() && scope.until.is_none(),
            "--since and --until do not apply: this report is about now. --minutes looks further back"
        );
        let ((pace, mut rows), status, accounts) =
            tokio::try_join!(reader.active(minutes), reader.limit_status(), reader.accounts())?;
        for row in &mut rows {
            if !row.is_subagent {
                row.name = short_id(&row.session_id);
            } else if row.name.is_empty() {
                row.name = "subagent".into();
            }
        }
        let labels = Labels::of(accounts, status.iter().map(|limit| &limit.account));

        let mut page = reporter.page("Active now");
        let mut facts = Vec::from_iter(status.iter().map(|limit| forecast::brief(limit, &labels)));
        facts.extend(pace_facts(&pace));
        page.facts(&facts);
        if rows.is_empty() {
            let span = counted(minutes.into(), "minute");
            page.text(format!("No session has made a request in the last {span}."));
        } else {
            page.table(table(&rows, scope.now));
            page.note(
                "A session's figures include its subagents'. Context is the prompt of the last \
                 request. `tokenledger top` keeps this live.",
            );
        }
        if pace.active_sessions > MOST_SESSIONS as u64 {
            let all = count(pace.active_sessions);
            page.note(format!("These are the latest {MOST_SESSIONS} of {all} sessions."));
        }
        let limits = Vec::from_iter(status.into_iter().map(|status| {
            let prefix = labels.prefix(&status.account);
            NamedLimit { label: prefix.strip_suffix(": ").unwrap_or_default().into(), status }
        }));
        let now = Time::from(scope.now.to_zoned(scope.zone()));
        let extra = json!({"now": now, "minutes": minutes, "pace": pace, "limits": limits});
        Ok(Report::new("active", page, &rows)?.with(extra))
    }
}

fn pace_facts(pace: &Pace) -> [Fact; 2] {
    let requests = counted(pace.today_requests, "request");
    let unpriced = match pace.today_unpriced_calls {
        0 => String::new(),
        calls => format!(", without {} with no price", counted(calls, "call")),
    };
    let [today, hour, rate] =
        [pace.today_usd, pace.last_hour_usd, pace.usd_per_hour].map(|it| or_dash(it, usd));
    [
        ("Today", format!("{today} in {requests}{unpriced}.")),
        (
            "Pace",
            format!(
                "{rate} an hour over the last {PACE_MINUTES} minutes; {hour} in the last hour."
            ),
        ),
    ]
}

fn table(rows: &[Thread], now: Timestamp) -> Table<'_, Thread> {
    let of_session =
        |row: &Thread, shown: &str| if row.is_subagent { name(" ") } else { name(shown) };
    let has_several = |of: fn(&Thread) -> &String| rows.iter().any(|row| of(row) != of(&rows[0]));
    Table::new(rows)
        .column("Session", |row| match row.is_subagent {
            true => name(&format!("└ {}", row.name)),
            false => name(&row.name),
        })
        .workspaces(rows, |row| &row.workspace)
        .column("Project", |row| of_session(row, &row.project))
        .optional(6, "Title", |row| name(if row.title.is_empty() { " " } else { &row.title }))
        .only_if(rows.iter().any(|row| !row.title.is_empty()))
        .optional(3, "Machine", |row| of_session(row, &row.machine))
        .only_if(has_several(|row| &row.machine))
        .optional(5, "Model", |row| model(&row.model))
        .optional(2, "State", |row| match row.state {
            State::Working => text("working"),
            State::Idle => text("idle"),
            State::Done => text("done"),
        })
        .optional(4, "Last", |row| Cell::Figure(age(row.last_request.utc, now)))
        .column("Context", |row| tokens(row.context_tokens))
        .optional(1, "An hour", |row| cell::usd(row.usd_per_hour))
        .column("Value", |row| value(row.value_usd, row.unpriced_calls))
}
