//! The rules. Each reads the views and says what holds now; none knows what was sent.

mod budget;
mod limits;
mod owners;
mod runaway;
mod silence;
mod sql;

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use tokenledger_proto::forecast::Forecast;
use tokenledger_query::limits::LimitStatus;
use tokenledger_query::{Accounts, Reader, Time, Views};
use tokenledger_store::DEFAULT_WORKSPACE;
use tokio::sync::OnceCell;

use super::settings::{List, RuleSettings};
use super::{Audience, Finding, Rise, digest, wording};

/// The first five are also rules, of these names, unless they are turned off.
const KINDS: [&str; 7] = [
    "limit_near",
    "limit_projected",
    "limit_hit",
    "runaway_session",
    "silent_machine",
    "budget",
    "sql",
];
const BUILT_IN: usize = 5;
/// What happened longer ago than this is history, and raises nothing when it arrives.
const FRESH: SignedDuration = SignedDuration::from_hours(1);

/// Writes a time as its reader's clock shows it.
type Clock<'a> = &'a dyn Fn(Timestamp) -> String;

#[derive(Clone)]
pub struct Rule {
    pub name: String,
    pub kind: &'static str,
    pub audience: Audience,
    /// The settings do not mention it.
    pub(super) is_built_in: bool,
    /// If any, only what is theirs raises it.
    teams: Vec<String>,
    condition: Condition,
}

#[derive(Clone)]
enum Condition {
    Near(limits::Near),
    Projected(limits::Projected),
    Hit,
    Runaway(runaway::Runaway),
    Silence(silence::Silence),
    Budget(budget::Budget),
    Sql(sql::Sql),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    Limits,
    Others,
    Sql(String),
}

/// One moment's evaluation, with what its rules share.
pub struct Pass<'a, V> {
    pub(super) reader: Reader<'a, V>,
    pub now: Timestamp,
    /// Since when machines could have been heard.
    pub(super) listening_since: Timestamp,
    zones: BTreeMap<String, String>,
    limits: OnceCell<Vec<LimitStatus>>,
    accounts: OnceCell<Accounts>,
    /// The least that must arrive before any rule that was checked can find something new.
    headroom: Mutex<Rise>,
}

impl<'a, V: Views> Pass<'a, V> {
    pub async fn begin(views: &'a V) -> Result<Self> {
        let reader = Reader::new(views);
        let zones = reader.time_zones().await?.into_iter().collect();
        let (now, limits, accounts) = (reader.scope.now, OnceCell::new(), OnceCell::new());
        let headroom = Rise { usd: f64::INFINITY, percent: f64::INFINITY }.into();
        Ok(Self {
            reader,
            now,
            listening_since: Timestamp::UNIX_EPOCH,
            zones,
            limits,
            accounts,
            headroom,
        })
    }

    pub(super) async fn accounts(&self) -> Result<&Accounts> {
        self.accounts.get_or_try_init(|| self.reader.accounts()).await
    }

    pub(super) fn headroom(&self) -> Rise {
        *self.headroom.lock().expect("no panic while locked")
    }

    /// Says that so many more dollars, or a reading of this percentage, could make a rule fire.
    fn fires_after(&self, usd: f64, percent: f64) {
        let mut headroom = self.headroom.lock().expect("no panic while locked");
        *headroom = Rise { usd: headroom.usd.min(usd), percent: headroom.percent.min(percent) };
    }

    pub fn workspaces(&self) -> impl Iterator<Item = &str> {
        self.zones.keys().map(String::as_str)
    }

    pub fn check_workspaces(&self, names: &[String]) -> Result<()> {
        for name in names {
            ensure!(self.zones.contains_key(name), "there is no workspace {name:?}");
        }
        Ok(())
    }

    /// What belongs to no workspace keeps the default one's time.
    pub(super) fn zone_name(&self, workspace: &str) -> &str {
        self.zones
            .get(workspace)
            .or(self.zones.get(DEFAULT_WORKSPACE))
            .map_or("UTC", String::as_str)
    }

    pub(super) fn zone(&self, workspace: &str) -> TimeZone {
        tokenledger_query::zone(self.zone_name(workspace))
    }

    fn clock(&self, time: Timestamp, workspace: &str) -> String {
        wording::clock(time, self.now, &self.zone(workspace))
    }
}

impl Rule {
    pub async fn check(&self, pass: &Pass<'_, impl Views>) -> Result<Vec<Finding>> {
        match self.condition {
            Condition::Hit => pass.fires_after(f64::INFINITY, 100.0),
            Condition::Budget(_) | Condition::Sql(_) => pass.fires_after(0.0, 0.0),
            _ => {}
        }
        let mut findings = match &self.condition {
            Condition::Near(near) => near.check(pass).await?,
            Condition::Projected(projected) => projected.check(pass).await?,
            Condition::Hit => limits::hits(pass).await?,
            Condition::Runaway(runaway) => runaway.check(pass).await?,
            Condition::Silence(silence) => silence.check(pass).await?,
            Condition::Budget(budget) => budget.check(pass, &self.audience).await?,
            Condition::Sql(sql) => sql.check(pass, &self.audience).await?,
        };
        findings.retain(|finding| self.audience.covers(&finding.workspace));
        match self.condition {
            Condition::Budget(_) | Condition::Sql(_) => Ok(findings),
            _ => owners::name_owners(pass, findings, &self.teams).await,
        }
    }

    /// What a limit rule finds in a forecast alone, which names no team.
    pub(super) fn check_forecast(&self, forecast: &Forecast, clock: Clock) -> Option<Finding> {
        let window = limits::Window::of_forecast(forecast).filter(|_| self.teams.is_empty())?;
        match &self.condition {
            Condition::Hit => window.used_up(clock),
            // One notification says enough of a limit that is used up.
            _ if forecast.used_percent >= 100.0 && !self.fires_at_the_limit() => None,
            Condition::Near(near) => near.finding(&window, clock),
            Condition::Projected(projected) => projected.finding(&window, clock),
            _ => None,
        }
    }

    fn fires_at_the_limit(&self) -> bool {
        matches!(&self.condition, Condition::Near(near) if near.includes_the_limit())
    }

    /// When it fires, in a few words.
    pub fn describe(&self) -> String {
        let condition = match &self.condition {
            Condition::Near(near) => near.describe(),
            Condition::Projected(projected) => projected.describe(),
            Condition::Hit => "a limit is hit".into(),
            Condition::Runaway(runaway) => runaway.describe(),
            Condition::Silence(silence) => silence.describe(),
            Condition::Budget(budget) => budget.describe(),
            Condition::Sql(sql) => sql.describe(),
        };
        match self.teams.is_empty() {
            true => condition,
            false => format!("{condition}, in team {}", wording::name(&self.teams.join(" or "))),
        }
    }

    pub(super) fn lane(&self) -> Lane {
        match self.condition {
            Condition::Near(_) | Condition::Projected(_) => Lane::Limits,
            Condition::Sql(_) => Lane::Sql(self.name.clone()),
            _ => Lane::Others,
        }
    }

    pub(super) fn is_about_silence(&self) -> bool {
        matches!(self.condition, Condition::Silence(_))
    }

    fn new(name: &str, mut options: RuleSettings, is_built_in: bool) -> Result<Self> {
        ensure!(name != digest::NAME, "that name is the digest's; choose another");
        let kind = kind(name, &mut options)?;
        let audience = Audience {
            workspaces: options.workspaces.take().unwrap_or_default().0,
            channels: options.channels.take().unwrap_or_default().0,
        };
        let condition = match kind {
            "limit_near" => Condition::Near(limits::Near::new(&mut options)?),
            "limit_projected" => Condition::Projected(limits::Projected::new(&mut options)?),
            "limit_hit" => Condition::Hit,
            "runaway_session" => Condition::Runaway(runaway::Runaway::new(&mut options)?),
            "silent_machine" => Condition::Silence(silence::Silence::new(&mut options)?),
            "budget" => Condition::Budget(budget::Budget::new(&mut options)?),
            _ => Condition::Sql(sql::Sql::new(name, &mut options)?),
        };
        let teams =
            options.teams.take_if(|_| KINDS[..BUILT_IN].contains(&kind)).unwrap_or_default().0;
        let left = serde_json::to_value(options)?;
        let mut left = left.as_object().into_iter().flatten();
        if let Some((option, _)) = left.find(|(_, value)| !value.is_null()) {
            bail!("a {kind} rule has no option `{option}`");
        }
        Ok(Self { name: name.into(), kind, audience, is_built_in, teams, condition })
    }
}

pub(super) fn configured(settings: &BTreeMap<String, RuleSettings>) -> Result<Vec<Rule>> {
    let built_in = KINDS[..BUILT_IN].iter().copied().filter(|name| !settings.contains_key(*name));
    let mut rules = Vec::new();
    for name in built_in.chain(settings.keys().map(String::as_str)) {
        let mut options = settings.get(name).cloned().unwrap_or_default();
        if options.enabled.take() != Some(false) {
            let rule = Rule::new(name, options, !settings.contains_key(name));
            rules.push(rule.with_context(|| format!("alerts.rules.{name}"))?);
        }
    }
    Ok(rules)
}

/// The kind that a rule gives, or that its name or options leave no doubt of.
fn kind(name: &str, options: &mut RuleSettings) -> Result<&'static str> {
    let named = |text: &str| {
        let text = text.trim().to_lowercase().replace(['-', ' '], "_");
        KINDS.into_iter().find(|kind| *kind == text)
    };
    let kind = match options.kind.take() {
        Some(given) => named(&given),
        None if options.sql.is_some() => Some("sql"),
        None if options.usd.is_some() && options.period.is_some() => Some("budget"),
        None => KINDS.into_iter().find(|kind| *kind == name),
    };
    kind.with_context(|| format!("`kind` must be one of {}", KINDS.join(", ")))
}

/// The thresholds of `percent`, lowest first.
fn percents(given: Option<List>, default: f64, highest: f64) -> Result<Vec<f64>> {
    let Some(List(given)) = given else { return Ok(vec![default]) };
    let number = |text: &String| text.trim_end_matches(['%', ' ']).parse().ok();
    let percents: Option<Vec<f64>> = given.iter().map(number).collect();
    let is_sound = |all: &Vec<f64>| {
        !all.is_empty() && all.iter().all(|percent| (1.0..=highest).contains(percent))
    };
    let mut percents = percents
        .filter(is_sound)
        .with_context(|| format!("`percent` must be from 1 to {highest}, as in 80 or [80, 95]"))?;
    percents.sort_by(f64::total_cmp);
    Ok(percents)
}

fn list_percents(percents: &[f64]) -> String {
    percents.iter().map(|percent| format!("{percent}%")).collect::<Vec<_>>().join(", ")
}

fn dollars_above_zero(usd: f64) -> Result<f64> {
    ensure!(usd.is_finite() && usd > 0.0, "`usd` must be a number of US dollars above zero");
    Ok(usd)
}

/// An alert's times are whole seconds.
fn second(time: Time) -> Timestamp {
    time.utc - SignedDuration::from_nanos(time.utc.subsec_nanosecond().into())
}
