//! Runs a program so that it, and all below it, report their usage as one run.

mod ambient;
#[cfg_attr(unix, path = "child/unix.rs")]
#[cfg_attr(windows, path = "child/windows.rs")]
mod child;
mod relay;
mod stragglers;
mod telemetry;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result, anyhow, ensure};
use jiff::Timestamp;
use tokenledger_exporter::client::{Client, Home, block_on};
use tokenledger_exporter::{Batch, Delivery, Destination, Outbox, Sender, env_var};
use tokenledger_proto::attribution::{Dimension, private_form};
use tokenledger_proto::context::{self, CONTEXT_VARIABLE, Entries, RESOURCE_VARIABLE};
use tokenledger_proto::ledger::STRICT;
use tokenledger_proto::otlp::MACHINE;
use tokenledger_proto::undelivered::{Entry, Fields, Line, field};
use tokenledger_proto::{Names, Record, random_hex, records};
use tokio::time::{Instant, timeout, timeout_at};

use self::child::Ending;
pub use self::relay::Allowlist;
use self::relay::{Door, Keeper, Relay};
use self::telemetry::Telemetry;

/// The hidden flag of `tokenledger run` that makes it the relay of a run that has ended.
pub const RELAY_FLAG: &str = "relay-for";
/// How long the end of a run waits for a receiver on this machine, and for one elsewhere.
const SEND_TIMEOUTS: [Duration; 2] = [Duration::from_millis(400), Duration::from_millis(1000)];

/// Runs `command` with what was `stated` of it, and ends as it ends. Whatever is wrong with the
/// `client`, the command still runs. With no `allowlist`, programs send straight to the receiver.
pub fn wrap(
    client: Result<Client<'_>, &Error>,
    stated: Entries,
    allowlist: Option<Allowlist>,
    command: &[OsString],
) -> ExitCode {
    let run = match Run::begin(client, stated, allowlist) {
        Ok(run) => run,
        Err(error) => {
            say(&format!("not active: {error:#}"));
            return child::run(command, &Entries::new()).pass_on();
        }
    };
    say(&format!("run {} is active: {}", run.id(), run.telemetry.description));
    let ending = child::run(command, &run.variables);
    // The program's result stands whatever becomes of the record.
    let _ = run.end(ending);
    ending.pass_on()
}

/// Serves the relay of a run that has ended, for as long as `processes` go on.
pub fn relay_for(client: Client<'_>, allowlist: Allowlist, processes: &[OsString]) -> Result<()> {
    let door = stragglers::take_over()?;
    let destination = telemetry::destination(client.clone())?;
    let keeper = Arc::new(Keeper::new(&client, &destination)?);
    let relay = Relay::start(door, keeper, destination, allowlist)?;
    let left = processes.iter().filter_map(|id| id.to_str()?.parse().ok()).collect();
    stragglers::wait_for(left, &relay.door.url);
    relay.settle();
    Ok(())
}

/// `None` if programs had better send for themselves.
fn start_relay(keeper: &Arc<Keeper>, to: &Destination, allowlist: Allowlist) -> Option<Arc<Relay>> {
    // A relay that may end before its programs is a gain only if the receiver is away.
    let is_away = || {
        let limit = SEND_TIMEOUTS[usize::from(!to.is_loopback())];
        let ask = async { Ok(timeout(limit, Sender::new(to.clone())?.identify()).await??) };
        block_on(ask).is_err()
    };
    (stragglers::prepare() || is_away()).then_some(())?;
    Relay::start(Door::open().ok()?, Arc::clone(keeper), to.clone(), allowlist).ok()
}

/// One line, even if the error has several, and no panic if stderr is closed.
fn say(message: &str) {
    let words: Vec<_> = message.split(|c: char| c.is_whitespace() || c.is_control()).collect();
    let words: Vec<_> = words.into_iter().filter(|word| !word.is_empty()).collect();
    let _ = std::io::stderr().write_all(format!("tokenledger: {}\n", words.join(" ")).as_bytes());
}

struct Run {
    home: Home,
    machine: String,
    names: Names,
    started_at: Timestamp,
    /// Everything known of the run, by attribute name.
    known: Entries,
    telemetry: Telemetry,
    keeper: Arc<Keeper>,
    relay: Option<Arc<Relay>>,
    /// What the program gets beside our own environment.
    variables: Entries,
}

impl Run {
    fn begin(
        client: Result<Client<'_>, &Error>,
        stated: Entries,
        allowlist: Option<Allowlist>,
    ) -> Result<Self> {
        let is_off =
            |text: String| matches!(&*text.trim().to_lowercase(), "0" | "false" | "no" | "off");
        ensure!(env_var("TOKENLEDGER_DISABLED").is_none_or(is_off), "TOKENLEDGER_DISABLED is set");
        let client = client.map_err(|error| anyhow!("{error:#}"))?;
        // A home that cannot be written, as in a container, has no lasting salt.
        let salt = client.salt(|home| home.salt().or(Ok(random_hex())))?;
        let names = Names::new(salt.as_bytes(), client.is_strict);
        let machine = client.machine_name()?;

        let baggage = env_var("BAGGAGE").unwrap_or_default();
        let baggage = baggage.split(',').filter_map(|member| member.split(';').next());
        let mut own: Entries = baggage
            .flat_map(context::decode)
            .filter_map(|(key, value)| Some((context::from_baggage(&key)?.to_owned(), value)))
            .collect();
        own.extend(context::decode(&env_var(CONTEXT_VARIABLE).unwrap_or_default()));
        own.extend(stated.into_iter().filter(|(_, value)| !value.trim().is_empty()));
        let mut own = private(&names, own);
        context::begin_run(&mut own, random_hex()[..32].to_owned());

        let destination = telemetry::destination(client.clone())?;
        let keeper = Arc::new(Keeper::new(&client, &destination)?);
        let relay = allowlist.and_then(|allowlist| start_relay(&keeper, &destination, allowlist));
        let telemetry =
            Telemetry::plan(&client, destination, relay.as_ref().map(|it| &*it.door.url))?;
        let mut variables = telemetry.variables.clone();
        let defaults = telemetry::inherited(RESOURCE_VARIABLE).unwrap_or_default();
        let mut known = ambient::by_attribute(context::decode(&defaults));
        let mut ambient = private(&names, ambient::facts());
        ambient.insert(MACHINE.into(), machine.trim().to_owned());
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
        let (home, started_at) = (client.home.clone(), Timestamp::now());
        Ok(Self { home, machine, names, started_at, known, telemetry, keeper, relay, variables })
    }

    fn get(&self, dimension: Dimension) -> String {
        self.known.get(dimension.attribute()).cloned().unwrap_or_default()
    }

    fn id(&self) -> String {
        self.get(Dimension::RunId)
    }

    /// Sends the run's record, or leaves it on disk for its receiver.
    fn end(self, ending: Ending) -> Result<()> {
        let record = records::Run {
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
        };
        let mut batch = Batch::default();
        batch.add(&record);
        let kept = match self.send(&batch) {
            Ok(true) => Outbox::new(&self.home.exporter())
                .push_after_sending(&self.machine, &batch, true)
                .map_err(Error::from),
            _ => self.keeper.keep(self.line_of(&record)),
        };
        if let Some(relay) = &self.relay {
            let _ = stragglers::hand_over(&relay.door);
            relay.settle();
        }
        kept
    }

    /// If that works, the rest of its time goes to what waits, since a machine may never export.
    fn send(&self, batch: &Batch) -> Result<bool> {
        let destination = self.telemetry.destination.clone();
        let limit = SEND_TIMEOUTS[usize::from(!destination.is_loopback())];
        let (sender, dir) = (Sender::new(destination)?, self.home.exporter());
        block_on(async {
            let deadline = Instant::now() + limit;
            let is_sent = timeout_at(deadline, sender.try_now(&self.machine, batch)).await?;
            if is_sent {
                let mut delivery = Delivery::default();
                let _ =
                    timeout_at(deadline, sender.send_undelivered(&dir, &self.names, &mut delivery))
                        .await;
            }
            Ok(is_sent)
        })
    }

    fn line_of(&self, record: &records::Run) -> Line {
        let mut attributes = Fields::new();
        record.for_each_attribute(|key, value| attributes.extend(field(key, &value)));
        let (name, end) = (records::Run::EVENT.into(), record.time.as_nanosecond().to_string());
        let resource = Fields::from_iter(field(MACHINE, &self.machine.as_str().into()));
        let entry = Entry { name, end, attributes, ..Entry::default() };
        Line::new(self.keeper.address.clone(), resource, vec![entry])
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
