//! `tokenledger alerts`

use std::process::ExitCode;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokenledger_alerts::{Alerts, Audience, Channel, Message, Pass, Rule};
use tokenledger_proto::wording::printable;
use tokenledger_store::Query;

use crate::config::Context;
use crate::ledger::Ledger;
use crate::runtime;
use crate::terminal::listing::listing;
use crate::terminal::text::clip;
use crate::zone::Zone;

pub const NO_CHANNEL: &str =
    "no channel is configured; set desktop, slack, webhook or email under [alerts] in config.toml";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the channels, what each rule finds now, and the latest alerts. Sends nothing
    List {
        /// How many alerts to show
        #[arg(long, default_value_t = 20, value_name = "N")]
        limit: u32,
        /// Print all this as JSON
        #[arg(long)]
        json: bool,
    },
    /// Send a test message to every channel, or to those named
    Test {
        #[arg(value_name = "CHANNEL")]
        channels: Vec<String>,
    },
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let context = Context::load()?;
        let alerts = context.settings.checked_alerts()?;
        let all_is_well = runtime::block_on(async {
            match self.action {
                Action::List { limit, json } => list(&context, &alerts, limit, json).await,
                Action::Test { channels } => test(&alerts, channels).await,
            }
        })?;
        Ok(if all_is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

async fn test(alerts: &Alerts, channels: Vec<String>) -> Result<bool> {
    ensure!(!alerts.channels.is_empty(), NO_CHANNEL);
    let chosen = Audience { workspaces: Vec::new(), channels };
    chosen.check_channels(&alerts.channels)?;
    let mut all_took_it = true;
    for channel in alerts.channels.iter().filter(|channel| chosen.allows(channel)) {
        all_took_it &= send(channel, &Message::test(&channel.name)).await;
    }
    Ok(all_took_it)
}

/// Tries once, and says how it went.
pub async fn send(channel: &Channel, message: &Message) -> bool {
    let (outcome, name) = (channel.send(message).await, printable(&channel.name));
    match &outcome {
        Ok(()) => println!("Delivered to {name}."),
        Err(failure) => eprintln!("tokenledger: cannot deliver to {name}: {failure}"),
    }
    outcome.is_ok()
}

#[derive(Serialize)]
struct RuleState<'a> {
    name: &'a str,
    kind: &'a str,
    condition: String,
    workspaces: &'a [String],
    channels: &'a [String],
    /// The titles of what it finds now, sent or not.
    firing: Vec<String>,
    error: Option<String>,
}

/// A row of the `alerts` view.
#[derive(Serialize, Deserialize)]
struct Sent {
    time: Timestamp,
    workspace: String,
    rule: String,
    subject: String,
    title: String,
    text: String,
    channel: String,
    state: String,
    attempts: u32,
    error: String,
}

/// Returns whether every rule and channel is sound.
async fn list(context: &Context, alerts: &Alerts, limit: u32, as_json: bool) -> Result<bool> {
    let ledger = Ledger::connect(context).await?;
    let pass = Pass::begin(&ledger).await?;
    let mut rules = Vec::new();
    for rule in &alerts.rules {
        rules.push(RuleState::of(rule, &pass).await);
    }
    let latest = Query::new(
        "SELECT formatDateTime(a.time, '%FT%TZ', 'UTC') AS time, workspace, rule, subject, title, \
           text, channel, state, attempts, error \
         FROM alerts AS a ORDER BY a.time DESC, id, channel LIMIT {limit:UInt32}",
    );
    let sent: Vec<Sent> = ledger.rows(latest.bind("limit", limit)).await?;
    let text = if as_json {
        let channel =
            |it: &Channel| json!({"name": it.name, "kind": it.kind(), "workspaces": it.hears_of()});
        serde_json::to_string_pretty(&json!({
            "channels": alerts.channels.iter().map(channel).collect::<Vec<_>>(),
            "rules": rules,
            "digest": alerts.digest.is_scheduled.then(|| alerts.digest.describe()),
            "alerts": sent,
        }))?
    } else {
        let zone = Zone::named_or_local(context.settings.timezone.as_deref())?;
        [channel_table(alerts), rule_table(alerts, &rules), sent_table(sent, &zone)].join("\n\n")
    };
    println!("{text}");
    let of_rule = |it: &RuleState| Some(format!("the rule {}: {}", it.name, it.error.as_ref()?));
    let of_channel = |it: &Channel| {
        Some(format!("the channel {}: {}", it.name, pass.check_workspaces(&it.workspaces).err()?))
    };
    let faults = rules.iter().filter_map(of_rule);
    let faults: Vec<_> = faults.chain(alerts.channels.iter().filter_map(of_channel)).collect();
    for fault in &faults {
        eprintln!("tokenledger: {}", printable(fault));
    }
    Ok(faults.is_empty())
}

impl<'a> RuleState<'a> {
    async fn of(rule: &'a Rule, pass: &Pass<'_, Ledger>) -> Self {
        let (findings, fault) = match rule.check(pass).await {
            Ok(findings) => (findings, rule.audience.check_workspaces(pass).err()),
            Err(error) => (Vec::new(), Some(error)),
        };
        Self {
            name: &rule.name,
            kind: rule.kind,
            condition: rule.describe(),
            workspaces: &rule.audience.workspaces,
            channels: &rule.audience.channels,
            firing: findings.into_iter().map(|finding| finding.title).collect(),
            error: fault.map(|error| format!("{error:#}")),
        }
    }

    fn now(&self) -> String {
        match (&self.error, self.firing.len()) {
            (Some(_), _) => "broken".into(),
            (None, 0) => "quiet".into(),
            (None, 1) => "firing".into(),
            (None, several) => format!("firing ({several})"),
        }
    }
}

fn all_or(names: &[String]) -> String {
    if names.is_empty() { "all".into() } else { names.join(", ") }
}

fn channel_table(alerts: &Alerts) -> String {
    if alerts.channels.is_empty() {
        return format!("Nothing is sent: {NO_CHANNEL}.");
    }
    let row = |it: &Channel| [it.name.clone(), it.kind().into(), all_or(&it.hears_of())];
    listing(["Channel", "Kind", "Workspaces"], alerts.channels.iter().map(row))
}

fn rule_table(alerts: &Alerts, rules: &[RuleState]) -> String {
    let row = |it: &RuleState| {
        [it.name.into(), it.condition.clone(), all_or(it.workspaces), all_or(it.channels), it.now()]
    };
    let digest = alerts.digest.is_scheduled.then(|| {
        let Audience { workspaces, channels } = &alerts.digest.audience;
        ["digest".into(), alerts.digest.describe(), all_or(workspaces), all_or(channels), "".into()]
    });
    listing(["Rule", "When", "Workspaces", "Channels", "Now"], rules.iter().map(row).chain(digest))
}

fn sent_table(sent: Vec<Sent>, zone: &Zone) -> String {
    if sent.is_empty() {
        return "No alert has been raised.".into();
    }
    let row = |Sent { time, title, channel, state, attempts, error, .. }| {
        let time = time.to_zoned(zone.rules().clone()).strftime("%F %R").to_string();
        let state = match error.as_str() {
            "" => state,
            _ => format!("{state}; attempt {attempts}: {error}"),
        };
        [time, clip(&title, 70), channel, state]
    };
    listing(["Raised", "Alert", "Channel", "State"], sent.into_iter().map(row))
}
