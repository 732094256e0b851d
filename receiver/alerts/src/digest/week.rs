//! A week's aggregates, and the digest's text.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use serde::Serialize;
use serde_json::json;
use tokenledger_proto::wording::{count, counted, usd};
use tokenledger_query::accounts::Accounts;
use tokenledger_query::summary::Leader;
use tokenledger_query::totals::AccountUsage;
use tokenledger_query::{Amounts, Order, Reader, Views, midnight, sum_of_known};

use crate::wording::name;
use crate::{Finding, Message};

const MODELS_SHOWN: usize = 5;
const ACCOUNTS_SHOWN: usize = 10;

/// What is serialised here leaves the ledger. So its only text is dates, the ids of models in the
/// price book, and the names of our own insight rules.
#[derive(Serialize)]
pub struct Week {
    #[serde(skip)]
    pub workspace: String,
    first_day: Date,
    last_day: Date,
    this_week: Totals,
    week_before: Totals,
    #[serde(skip)]
    change: Option<f64>,
    days: Vec<Day>,
    models: Vec<Model>,
    insights: Vec<Insight>,
    /// Each one's name and week in words, if there are several.
    #[serde(skip)]
    accounts: Vec<String>,
    /// Likewise.
    #[serde(skip)]
    agents: Vec<String>,
}

#[derive(Serialize)]
struct Totals {
    value_usd: Option<f64>,
    metered_usd: f64,
    beyond_plan_usd: f64,
    subagent_usd: f64,
    cache_savings_usd: f64,
    cache_hit_percent: Option<f64>,
    requests: u64,
    unpriced_calls: u64,
    tokens: u64,
    sessions: u64,
    projects: u64,
    machines: u64,
    limits_hit: usize,
}

#[derive(Serialize)]
struct Day {
    day: Date,
    value_usd: Option<f64>,
}

#[derive(Serialize)]
struct Model {
    model: String,
    requests: u64,
    value_usd: f64,
}

#[derive(Serialize)]
struct Insight {
    rule: String,
    findings: usize,
    value_usd: Option<f64>,
}

impl Totals {
    async fn read(reader: &Reader<'_, impl Views>, amounts: Amounts) -> Result<Self> {
        let activity = reader.activity().await?;
        Ok(Self {
            value_usd: amounts.value_usd.map(cents),
            metered_usd: cents(activity.metered_usd),
            beyond_plan_usd: cents(activity.beyond_plan_usd),
            subagent_usd: cents(activity.subagent_usd),
            cache_savings_usd: cents(activity.cache_savings_usd),
            cache_hit_percent: amounts.cache_hit_rate().map(|rate| (rate * 100.0 + 1e-9).floor()),
            requests: amounts.requests,
            unpriced_calls: amounts.unpriced_calls,
            tokens: amounts.total_tokens,
            sessions: activity.sessions,
            projects: activity.projects,
            machines: activity.machines,
            limits_hit: reader.hits().await?.len(),
        })
    }
}

async fn describe_accounts(
    reader: &Reader<'_, impl Views>,
    accounts: &Accounts,
) -> Result<Vec<String>> {
    let (usage, hits) = (reader.usage_by_account().await?, reader.hits().await?);
    let describe = |AccountUsage { account, value_usd }: &AccountUsage| {
        let hits = hits.iter().filter(|hit| hit.account == *account).count() as u64;
        let hits = (hits > 0).then(|| format!(" ({} hit)", counted(hits, "limit")));
        let value = value_usd.map_or("not known".into(), usd);
        format!("{} {value}{}", name(&accounts.label(account)), hits.unwrap_or_default())
    };
    let more = usage.len().checked_sub(ACCOUNTS_SHOWN).filter(|more| *more > 0);
    let shown = usage.iter().take(ACCOUNTS_SHOWN).map(describe);
    Ok(shown.chain(more.map(|more| format!("and {more} more"))).collect())
}

fn cents(usd: f64) -> f64 {
    (usd * 100.0).round() / 100.0
}

impl Week {
    /// The seven days before the scope's today.
    pub(super) async fn read(reader: &Reader<'_, impl Views>, workspace: &str) -> Result<Self> {
        let (today, zone) = (reader.scope.today(), reader.scope.zone());
        let [before, start, end] = [14, 7, 0].map(|days| midnight(today - days.days(), &zone));
        let (before, start, end) = (before?, start?, end?);
        let (first_day, last_day) = (today - 7.days(), today - 1.day());
        let days = reader.between(before, end).days().await?;
        let (this, earlier) = (days.total(last_day, 7), days.total(first_day - 1.day(), 7));
        let mut week = Self {
            workspace: workspace.into(),
            first_day,
            last_day,
            this_week: Totals::read(&reader.between(start, end), this).await?,
            week_before: Totals::read(&reader.between(before, start), earlier).await?,
            change: this.change_from(&earlier),
            days: Vec::new(),
            models: Vec::new(),
            insights: Vec::new(),
            accounts: Vec::new(),
            agents: Vec::new(),
        };
        if week.is_idle() {
            return Ok(week);
        }
        let all = first_day.series(1.day()).take(7).map(|day| (day, days.total(day, 1)));
        let used = all.filter(|(_, sum)| sum.requests + sum.total_tokens > 0);
        week.days =
            used.map(|(day, sum)| Day { day, value_usd: sum.value_usd.map(cents) }).collect();
        // A model with no price has whatever name its sender chose.
        let models = reader.between(start, end).models(Order::Desc).await?;
        let priced = models.into_iter().filter_map(|row| {
            let value_usd = cents(row.amounts.value_usd?);
            Some(Model { model: row.model, requests: row.amounts.requests, value_usd })
        });
        week.models = priced.take(MODELS_SHOWN).collect();
        if let senders @ [_, _, ..] = &days.senders(last_day, 7)[..] {
            let value = |it: &Leader| it.value_usd.map_or("not known".into(), usd);
            week.agents =
                senders.iter().map(|it| format!("{} {}", name(&it.name), value(it))).collect();
        }
        let accounts = reader.accounts().await?;
        if accounts.are_several_in(workspace) {
            week.accounts = describe_accounts(&reader.between(start, end), &accounts).await?;
        }
        let mut rules = BTreeMap::<_, Vec<_>>::new();
        for insight in reader.insights().await? {
            rules.entry(insight.rule).or_default().push(insight.value_usd);
        }
        for (rule, values) in rules {
            let (findings, value_usd) = (values.len(), sum_of_known(values).map(cents));
            week.insights.push(Insight { rule, findings, value_usd });
        }
        week.insights.sort_by(|a, b| b.value_usd.partial_cmp(&a.value_usd).expect("no NaN"));
        Ok(week)
    }

    /// Nothing was used in it, nor in the week before.
    pub fn is_idle(&self) -> bool {
        self.this_week.requests + self.week_before.requests == 0
    }

    /// As it is sent by hand.
    pub fn message(&self, summary: Option<String>) -> Message {
        Message::new(super::NAME, super::NAME, self.finding(summary), Timestamp::now())
    }

    pub(crate) fn finding(&self, summary: Option<String>) -> Finding {
        let day = |day: Date| day.strftime("%-d %b");
        let summary = summary.map(|text| format!("Claude's summary: {text}\n\n"));
        Finding {
            workspace: self.workspace.clone(),
            title: format!("Weekly digest, {} to {}", day(self.first_day), day(self.last_day)),
            text: summary.unwrap_or_default() + &self.lines().join("\n"),
            details: json!(self),
            ..Finding::default()
        }
    }

    fn lines(&self) -> Vec<String> {
        let (now, before) = (&self.this_week, &self.week_before);
        let change = match self.change.map(|it| (100.0 * it).round()).zip(before.value_usd) {
            None => String::new(),
            Some((0.0, _)) => ", level with the week before".into(),
            Some((percent, before)) => format!(
                ", {} {}% from {}",
                if percent > 0.0 { "up" } else { "down" },
                count(percent.abs() as u64),
                usd(before)
            ),
        };
        let value = now.value_usd.map_or("not known".into(), usd);
        let mut lines = vec![format!("Value at API prices: {value}{change}")];
        let mut add = |is_news: bool, line: String| lines.extend(is_news.then_some(line));
        add(now.metered_usd > 0.0, format!("Metered: {}", usd(now.metered_usd)));
        add(now.beyond_plan_usd > 0.0, format!("Beyond the plan: {}", usd(now.beyond_plan_usd)));
        add(now.subagent_usd > 0.0, format!("Subagents: {}", usd(now.subagent_usd)));
        let counts = [
            (now.requests, "request"),
            (now.tokens, "token"),
            (now.sessions, "session"),
            (now.projects, "project"),
            (now.machines, "machine"),
        ];
        let counts = counts.map(|(number, noun)| counted(number, noun));
        add(true, format!("Activity: {}", counts.join(", ")));
        let priced = self.days.iter().filter_map(|it| Some((it.day, it.value_usd?)));
        if let Some((day, value)) = priced.max_by(|a, b| a.1.total_cmp(&b.1)) {
            add(true, format!("Busiest day: {}, {}", day.strftime("%A"), usd(value)));
        }
        let models =
            self.models.iter().map(|it| format!("{} {}", name(&it.model), usd(it.value_usd)));
        add(!self.models.is_empty(), format!("Models: {}", models.collect::<Vec<_>>().join(", ")));
        add(!self.agents.is_empty(), format!("Agents: {}", self.agents.join(", ")));
        add(!self.accounts.is_empty(), format!("Accounts: {}", self.accounts.join(", ")));
        if let Some(percent) = now.cache_hit_percent {
            let saved = usd(now.cache_savings_usd);
            add(true, format!("Cache: {percent}% of prompt tokens, saving {saved}"));
        }
        let hits = format!("Limits hit: {}, against {}", now.limits_hit, before.limits_hit);
        add(now.limits_hit + before.limits_hit > 0, hits);
        add(
            now.unpriced_calls > 0,
            format!("With no price: {}", counted(now.unpriced_calls, "call")),
        );
        let insights: Vec<_> = self.insights.iter().map(|it| it.rule.replace('_', " ")).collect();
        add(
            !insights.is_empty(),
            format!("See tokenledger report insights for: {}", insights.join(", ")),
        );
        lines
    }
}
