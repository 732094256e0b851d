//! `tokenledger run`

mod ambient;
mod child;
mod telemetry;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::error::ErrorKind;
use jiff::Timestamp;
use tokenledger_exporter::{Batch, Outbox, Sender};
use tokenledger_proto::attribution::{
    CUSTOM_PREFIX, Dimension, MAX_ATTRIBUTES, MAX_KEY_BYTES, is_valid_key, private_form,
};
use tokenledger_proto::context::{self, CONTEXT_VARIABLE, Entries, RESOURCE_VARIABLE};
use tokenledger_proto::ledger::STRICT;
use tokenledger_proto::{Names, random_hex, records};

use self::child::Ending;
use self::telemetry::Telemetry;
use crate::config::{Billing, Context, Privacy};
use crate::credentials;
use crate::home::Home;

/// How long the end of a run waits for a receiver on this machine, and for one elsewhere.
const PATIENCE: [Duration; 2] = [Duration::from_millis(400), Duration::from_millis(1000)];

#[derive(clap::Args)]
pub struct Args {
    /// The agent's name
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// The kind of task, such as review
    #[arg(long, value_name = "TYPE")]
    task_type: Option<String>,
    /// How the run was started, such as scheduled [default: ci, in CI]
    #[arg(long, value_name = "TYPE")]
    run_type: Option<String>,
    /// The ticket [default: the one that the git branch names]
    #[arg(long, value_name = "ID")]
    ticket: Option<String>,
    /// The pull request [default: CI's]
    #[arg(long, value_name = "ID")]
    pr: Option<String>,
    /// Whom the work is for [default: whoever started CI]
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// How the calls are paid for [default: subscription for Claude Code, metered for SDKs]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    billing: Option<Billing>,
    /// A custom attribute, such as customer=acme; may be repeated
    #[arg(long = "attr", value_name = "KEY=VALUE", value_parser = custom_attribute)]
    attributes: Vec<(String, String)>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn custom_attribute(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    if !is_valid_key(key.trim()) {
        return Err(format!("a key is 1 to {MAX_KEY_BYTES} bytes of letters, digits and _-.:"));
    }
    Ok((format!("{CUSTOM_PREFIX}{}", key.trim()), value.to_owned()))
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        if self.attributes.len() > MAX_ATTRIBUTES {
            let message = format!("a run may have {MAX_ATTRIBUTES} custom attributes\n");
            clap::Error::raw(ErrorKind::TooManyValues, message).exit();
        }
        let run = match Run::begin(self.stated()) {
            Ok(run) => run,
            Err(error) => {
                say(&format!("not active: {error:#}"));
                return Ok(child::run(&self.command, &Entries::new()).pass_on());
            }
        };
        say(&format!("run {} is active: {}", run.id(), run.telemetry.description));
        let ending = child::run(&self.command, &run.variables);
        // The program's result stands whatever becomes of the record.
        let _ = run.end(ending);
        Ok(ending.pass_on())
    }

    fn stated(&self) -> Entries {
        let billing = self.billing.map(|mode| format!("{mode:?}").to_lowercase());
        let dimensions = [
            (Dimension::Agent, &self.agent),
            (Dimension::TaskType, &self.task_type),
            (Dimension::RunType, &self.run_type),
            (Dimension::Ticket, &self.ticket),
            (Dimension::PullRequest, &self.pr),
            (Dimension::Owner, &self.owner),
            (Dimension::Billing, &billing),
        ];
        let dimensions = dimensions
            .into_iter()
            .filter_map(|(dimension, value)| Some((dimension.attribute().into(), value.clone()?)));
        dimensions.chain(self.attributes.iter().cloned()).collect()
    }
}

/// One line, even if the error has several, and no panic if stderr is closed.
fn say(message: &str) {
    let words: Vec<_> = message.split(|c: char| c.is_whitespace() || c.is_control()).collect();
    let words: Vec<_> = words.into_iter().filter(|word| !word.is_empty()).collect();
    let _ = std::io::stderr().write_all(format!("tokenledger: {}\n", words.join(" ")).as_bytes());
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

struct Run {
    home: Home,
    machine: String,
    started_at: Timestamp,
    /// Everything known of the run, by attribute name.
    known: Entries,
    telemetry: Telemetry,
    /// What the program gets beside our own environment.
    variables: Entries,
}

impl Run {
    fn begin(stated: Entries) -> Result<Self> {
        let is_off =
            |text: String| matches!(&*text.trim().to_lowercase(), "0" | "false" | "no" | "off");
        ensure!(variable("TOKENLEDGER_DISABLED").is_none_or(is_off), "TOKENLEDGER_DISABLED is set");
        let setup = Context::load()?;
        // A home that cannot be written, as in a container, has no lasting salt.
        let salt = credentials::salt(&setup.home, |home| home.salt().or(Ok(random_hex())))?;
        let names = Names::new(salt.as_bytes(), setup.settings.privacy == Privacy::Strict);
        let machine = crate::machine::name(&setup)?;

        let baggage = variable("BAGGAGE").unwrap_or_default();
        let baggage = baggage.split(',').filter_map(|member| member.split(';').next());
        let mut own: Entries = baggage
            .flat_map(context::decode)
            .filter_map(|(key, value)| Some((context::from_baggage(&key)?.to_owned(), value)))
            .collect();
        own.extend(context::decode(&variable(CONTEXT_VARIABLE).unwrap_or_default()));
        own.extend(stated.into_iter().filter(|(_, value)| !value.trim().is_empty()));
        let mut own = private(&names, own);
        context::begin_run(&mut own, random_hex()[..32].to_owned());

        let telemetry = Telemetry::plan(&setup)?;
        let mut variables = telemetry.variables.clone();
        let defaults = telemetry::inherited(RESOURCE_VARIABLE).unwrap_or_default();
        let mut known = ambient::by_attribute(context::decode(&defaults));
        let mut ambient = private(&names, ambient::facts());
        ambient.insert(tokenledger_proto::otlp::MACHINE.into(), machine.trim().to_owned());
        if names.is_strict() {
            ambient.insert(tokenledger_proto::otlp::PRIVACY.into(), STRICT.into());
        }
        ambient.retain(|key, _| !known.contains_key(key));
        variables
            .insert(RESOURCE_VARIABLE.into(), format!("{defaults},{}", context::encode(&ambient)));
        let passed_on = context::child_variables(&own, |name| {
            variables.get(name).cloned().or_else(|| telemetry::inherited(name))
        });
        variables.extend(passed_on);

        known = private(&names, known);
        known.extend(ambient.into_iter().chain(own));
        let (home, started_at) = (setup.home, Timestamp::now());
        Ok(Self { home, machine, started_at, known, telemetry, variables })
    }

    fn get(&self, dimension: Dimension) -> String {
        self.known.get(dimension.attribute()).cloned().unwrap_or_default()
    }

    fn id(&self) -> String {
        self.get(Dimension::RunId)
    }

    /// Sends the run's record, or leaves it for the exporter to send.
    fn end(self, ending: Ending) -> Result<()> {
        let mut batch = Batch::default();
        batch.add(&records::Run {
            time: Timestamp::now(),
            started_at: Some(self.started_at),
            exit_code: Some(ending.code().into()),
            outcome: ending.outcome().into(),
            run_id: self.id(),
            parent_run_id: self.get(Dimension::ParentRunId),
            agent: self.get(Dimension::Agent),
            task_type: self.get(Dimension::TaskType),
            run_type: self.get(Dimension::RunType),
            ticket: self.get(Dimension::Ticket),
            pr: self.get(Dimension::PullRequest),
            owner: self.get(Dimension::Owner),
        });
        let is_sent = self.send(&batch).unwrap_or(false);
        Ok(Outbox::new(&self.home.exporter()).push_after_sending(&self.machine, &batch, is_sent)?)
    }

    fn send(&self, batch: &Batch) -> Result<bool> {
        let destination = self.telemetry.destination.clone();
        let patience = PATIENCE[usize::from(!destination.is_loopback())];
        let sender = Sender::new(destination)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let attempt =
            async { tokio::time::timeout(patience, sender.try_now(&self.machine, batch)).await };
        let is_sent = runtime.block_on(attempt).unwrap_or(false);
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        Ok(is_sent)
    }
}

fn private(names: &Names, mut entries: Entries) -> Entries {
    for (key, value) in &mut entries {
        let dimension = key.strip_prefix("tokenledger.").and_then(Dimension::named);
        let is_chosen = dimension.is_none_or(|dimension| dimension.is_chosen(value));
        *value = private_form(names, value.trim(), is_chosen);
    }
    entries
}
