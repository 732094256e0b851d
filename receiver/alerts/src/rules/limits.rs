//! A plan's limits: near, projected to run out, and hit.

use anyhow::{Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::json;
use tokenledger_proto::account::CODEX;
use tokenledger_proto::forecast::Forecast;
use tokenledger_proto::wording::{self, capitalised, usd};
use tokenledger_query::limits::{Hit, LimitStatus};
use tokenledger_query::{Account, Filter, Views};

use super::{Clock, FRESH, Pass, list_percents, percents, second};
use crate::Finding;
use crate::message::Limit;
use crate::settings::RuleSettings;
use crate::wording::{name, place};

/// No forecast takes its pace from less time than this.
const SHORTEST_BURST: SignedDuration = SignedDuration::from_mins(1);

/// An open window whose use is known, as an alert's details have it.
#[derive(Serialize)]
pub(super) struct Window {
    #[serde(skip_serializing)]
    workspace: String,
    account: String,
    window: String,
    window_start: Timestamp,
    resets_at: Timestamp,
    used_percent: f64,
    left_usd: Option<f64>,
    runs_out_at: Option<Timestamp>,
    basis: String,
    basis_time: Option<Timestamp>,
    sender: String,
}

/// The windows in use: those with a recent reading or request. No finding is below `lowest` percent.
/// `points_to_next` says how far such a window is from a new one, if it can have any.
async fn windows(
    pass: &Pass<'_, impl Views>,
    (only, lowest): (Option<&str>, f64),
    points_to_next: impl Fn(&Window, &LimitStatus) -> Option<f64>,
) -> Result<Vec<Window>> {
    let all = pass.limits.get_or_try_init(|| pass.reader.limit_status()).await?;
    let mut in_use = Vec::new();
    pass.fires_after(f64::INFINITY, lowest);
    for limit in all.iter().filter(|limit| only.is_none_or(|only| limit.window == only)) {
        // Only a hit fills one model's limit, and that has an alert of its own.
        if limit.is_of_one_model() && limit.used_percent >= Some(100.0) {
            continue;
        }
        let is_in_use = limit.last_hour_usd > Some(0.0)
            || limit.official_time.is_some_and(|time| time.utc >= pass.now - FRESH);
        let (window, used) = (Window::new(limit).filter(|_| is_in_use), limit.used_percent);
        let points = match &window {
            // The next window starts from nothing.
            Some(window) => points_to_next(window, limit).map_or(lowest, |left| left.min(lowest)),
            None => lowest - used.unwrap_or(0.0),
        };
        // A reading can lift the meter half of the way, and calls do the rest.
        if let Some(limit_usd) = limit.limit_usd {
            pass.fires_after(limit_usd * points / 200.0, used.unwrap_or(0.0) + points / 2.0);
        }
        in_use.extend(window);
    }
    Ok(in_use)
}

impl Window {
    fn new(limit: &LimitStatus) -> Option<Self> {
        Some(Self {
            workspace: limit.account.workspace.clone(),
            account: limit.account.name.clone(),
            window: limit.window.clone(),
            window_start: second(limit.window_start?),
            resets_at: second(limit.resets_at?),
            used_percent: limit.used_percent?,
            left_usd: limit.left_usd,
            runs_out_at: limit.runs_out_at.map(second),
            basis: limit.basis.clone(),
            basis_time: limit.basis_time.map(second),
            sender: limit.sender.clone(),
        })
    }

    /// A forecast does not say whose it is, when its window began, or on what basis it stands.
    pub(super) fn of_forecast(forecast: &Forecast) -> Option<Self> {
        let time = |second| Timestamp::from_second(second).ok();
        let (account, window_start, basis, basis_time, sender) = Default::default();
        let left = (1.0 - forecast.used_percent / 100.0).max(0.0);
        Some(Self {
            workspace: forecast.workspace.clone(),
            window: forecast.window.clone(),
            resets_at: time(forecast.resets_second)?,
            used_percent: forecast.used_percent,
            left_usd: forecast.limit_usd.map(|whole| whole * left),
            runs_out_at: forecast.runs_out_second.and_then(time),
            account,
            window_start,
            basis,
            basis_time,
            sender,
        })
    }

    pub(super) fn used_up(&self, clock: Clock) -> Option<Finding> {
        (self.used_percent >= 100.0).then(|| Finding {
            text: format!("It resets at {}.", clock(self.resets_at)),
            ..self.finding(clock, 0.0, format!("The {} is used up", limit_name(&self.window)))
        })
    }

    fn is(&self, wanted: Option<&str>) -> bool {
        wanted.is_none_or(|wanted| self.window == wanted)
    }

    fn finding(&self, clock: Clock, level: f64, title: String) -> Finding {
        let left = format!("{:.0}% left", 100.0 - self.used_percent.floor());
        let worth = self.left_usd.map(|left| format!(", about {}", usd(left)));
        let reset = clock(self.resets_at);
        let outlook = match self.runs_out_at.map(clock) {
            Some(end) => format!("At this pace it runs out at {end}, before the reset at {reset}."),
            None => format!("It resets at {reset}."),
        };
        let basis = match self.basis.as_str() {
            "official" => "the official meter",
            "calibrated" => "an estimate calibrated on the official meter",
            _ => "an estimate learned from earlier hits",
        };
        let age = self.basis_time.map(|time| format!(", as of {}", clock(time)));
        let (worth, age) = (worth.unwrap_or_default(), age.unwrap_or_default());
        let basis =
            if self.basis.is_empty() { String::new() } else { format!("\nBasis: {basis}{age}.") };
        Finding {
            workspace: self.workspace.clone(),
            subject: self.window.clone(),
            since: self.window_start,
            level,
            title,
            text: format!("{left}{worth}. {outlook}{basis}"),
            details: json!(self),
            limit: Some(Limit {
                account: self.account.clone(),
                is_codex: self.sender == CODEX,
                kind: self.window.clone(),
                resets_at: Some(self.resets_at),
            }),
            ..Finding::default()
        }
    }
}

#[derive(Clone)]
pub(super) struct Near {
    percents: Vec<f64>,
    window: Option<&'static str>,
}

impl Near {
    pub(super) fn new(options: &mut RuleSettings) -> Result<Self> {
        let percents = percents(options.percent.take(), 80.0, 100.0)?;
        Ok(Self { percents, window: window(options)? })
    }

    pub(super) fn describe(&self) -> String {
        format!("{} is at {}", which(self.window), list_percents(&self.percents))
    }

    pub(super) fn includes_the_limit(&self) -> bool {
        self.percents.contains(&100.0)
    }

    pub(super) fn finding(&self, row: &Window, clock: Clock) -> Option<Finding> {
        let level = self.percents.iter().rfind(|percent| row.used_percent >= **percent)?;
        let (limit, used) = (limit_name(&row.window), row.used_percent.floor());
        row.is(self.window)
            .then(|| row.finding(clock, *level, format!("{used}% of the {limit} is used")))
    }

    pub(super) async fn check(&self, pass: &Pass<'_, impl Views>) -> Result<Vec<Finding>> {
        let finding = |row: &Window| self.finding(row, &|time| pass.clock(time, &row.workspace));
        let points_to_next = |row: &Window, _: &LimitStatus| {
            self.percents.iter().map(|percent| percent - row.used_percent).find(|left| *left > 0.0)
        };
        let windows = windows(pass, (self.window, self.percents[0]), points_to_next).await?;
        with_accounts(pass, windows.iter().filter_map(finding).collect()).await
    }
}

#[derive(Clone)]
pub(super) struct Projected {
    /// Before this much is used, a burst says little about the rest of the window.
    from_percent: f64,
    window: Option<&'static str>,
}

impl Projected {
    pub(super) fn new(options: &mut RuleSettings) -> Result<Self> {
        let percents = percents(options.percent.take(), 50.0, 99.0)?;
        ensure!(percents.len() == 1, "`percent` must be one number here");
        Ok(Self { from_percent: percents[0], window: window(options)? })
    }

    pub(super) fn describe(&self) -> String {
        format!("{} is past {}% and set to run out", which(self.window), self.from_percent)
    }

    pub(super) fn finding(&self, row: &Window, clock: Clock) -> Option<Finding> {
        let is_meant = row.is(self.window) && row.used_percent >= self.from_percent;
        let (limit, end) = (limit_name(&row.window), clock(row.runs_out_at.filter(|_| is_meant)?));
        Some(row.finding(clock, 0.0, format!("The {limit} is set to run out at {end}")))
    }

    pub(super) async fn check(&self, pass: &Pass<'_, impl Views>) -> Result<Vec<Finding>> {
        let finding = |row: &Window| self.finding(row, &|time| pass.clock(time, &row.workspace));
        let points_to_next = |row: &Window, limit: &LimitStatus| {
            let growth =
                1.0 + row.resets_at.duration_since(pass.now).div_duration_f64(SHORTEST_BURST);
            let to_run_out = (100.0 - limit.projected_percent.unwrap_or(100.0)) / growth;
            let can_come = row.used_percent < 100.0 && finding(row).is_none();
            can_come.then(|| to_run_out.max(self.from_percent - row.used_percent))
        };
        let windows = windows(pass, (self.window, self.from_percent), points_to_next).await?;
        with_accounts(pass, windows.iter().filter_map(finding).collect()).await
    }
}

pub(super) async fn hits(pass: &Pass<'_, impl Views>) -> Result<Vec<Finding>> {
    let mut fresh = pass.reader.between(pass.now - FRESH, pass.now + FRESH).hits().await?;
    fresh.retain(|hit| hit.resets_at.is_none_or(|reset| reset.utc > pass.now));
    if fresh.is_empty() {
        return Ok(Vec::new());
    }
    fresh.sort_by_key(|hit| hit.resets_at.is_none());
    let reader =
        pass.reader.only(Filter::Workspace, fresh.iter().map(|hit| &hit.account.workspace));
    let all = reader.hits().await?;
    let finding = |hit: Hit| {
        let (time, resets_at) = (second(hit.time), hit.resets_at.map(second));
        let so_far = all.iter().filter(|it| {
            it.account == hit.account && it.kind == hit.kind && it.time.utc <= hit.time.utc
        });
        let last_reset = so_far.filter_map(|it| it.resets_at.map(second)).max();
        let hours = if hit.kind.starts_with("seven_day") { 7 * 24 } else { 5 };
        let length = SignedDuration::from_hours(hours);
        let end = resets_at.filter(|reset| reset.duration_since(time) <= length);
        let clock = |time| pass.clock(time, &hit.account.workspace);
        let reset = resets_at.map(|time| format!(" It resets at {}.", clock(time)));
        let (place, reset) = (place(&hit.project, &hit.machine), reset.unwrap_or_default());
        let earliest = end.unwrap_or(time) - length;
        Finding {
            since: last_reset.filter(|at| (earliest..=time).contains(at)).unwrap_or(earliest),
            level: 0.0,
            title: capitalised(&format!("{} hit", limit_name(&hit.kind))),
            text: format!("It was reached at {}{place}.{reset}", clock(time)),
            details: json!({
                "account": hit.account.name, "kind": hit.kind, "time": time, "resets_at": resets_at,
                "project": hit.project, "machine": hit.machine, "session_id": hit.session_id,
                "sender": hit.sender,
            }),
            limit: Some(Limit {
                account: hit.account.name,
                is_codex: hit.sender == CODEX,
                kind: hit.kind.clone(),
                resets_at,
            }),
            workspace: hit.account.workspace,
            subject: hit.kind,
            machine: hit.machine,
            session_id: hit.session_id,
        }
    };
    with_accounts(pass, fresh.into_iter().map(finding).collect()).await
}

/// Names the account in each subject and title, where it is Codex's or one of several of Claude's.
async fn with_accounts(
    pass: &Pass<'_, impl Views>,
    mut findings: Vec<Finding>,
) -> Result<Vec<Finding>> {
    for Finding { workspace, subject, title, limit, .. } in &mut findings {
        let accounts = pass.accounts().await?;
        if let Some(limit) = limit
            && (limit.is_codex || accounts.are_several_of(workspace, false))
        {
            let account = Account { workspace: workspace.clone(), name: limit.account.clone() };
            *subject = format!("{subject}/{}", account.name);
            *title = format!("{}: {title}", name(&accounts.label(&account)));
        }
    }
    Ok(findings)
}

fn window(options: &mut RuleSettings) -> Result<Option<&'static str>> {
    let Some(given) = options.window.take() else { return Ok(None) };
    match given.trim().to_lowercase().replace(['-', ' '], "_").as_str() {
        "five_hour" | "5h" => Ok(Some("five_hour")),
        "seven_day" | "7d" | "week" | "weekly" => Ok(Some("seven_day")),
        "seven_day_opus" | "opus_weekly" | "weekly_opus" => Ok(Some("seven_day_opus")),
        "seven_day_sonnet" | "sonnet_weekly" | "weekly_sonnet" => Ok(Some("seven_day_sonnet")),
        "seven_day_fable" | "fable_weekly" | "weekly_fable" => Ok(Some("seven_day_fable")),
        _ => bail!("`window` must be five_hour or seven_day, or a model's, such as seven_day_opus"),
    }
}

fn which(window: Option<&str>) -> String {
    window.map_or("a limit".into(), |window| format!("the {}", limit_name(window)))
}

fn limit_name(kind: &str) -> String {
    format!("{} limit", name(&wording::limit_name(kind)))
}
