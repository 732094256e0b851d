//! A small fleet of agents: one that fixes tickets through other agents, and a support bot.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokenledger_proto::otlp::{self, LogRecord};
use tokenledger_proto::{Record, records};

use super::cast::{self, HAIKU, OPUS, SONNET};
use super::month::{Month, skewed};
use super::post::{Post, attributes};

const CALL_EVENT: &str = "gen_ai.client.inference.operation.details";
const FIXES: i64 = 26;
const ANSWERS: i64 = 60;
const MINUTES: i64 = 30 * 24 * 60;
const OWNERS: [(u32, &str); 3] = [(5, "checkout-team"), (3, "payments-team"), (2, "platform-team")];
const CUSTOMERS: [(u32, &str); 4] = [(6, "acme"), (4, "globex"), (2, "initech"), (1, "umbrella")];

struct Agent {
    name: &'static str,
    task_type: &'static str,
    model: &'static str,
    most_calls: u64,
}

fn agent(
    name: &'static str,
    task_type: &'static str,
    model: &'static str,
    most_calls: u64,
) -> Agent {
    Agent { name, task_type, model, most_calls }
}

pub fn tell(month: &Month, rng: &mut Rng, post: &mut Post) {
    let planner = agent("planner", "plan", SONNET.id, 6);
    let coder = agent("coder", "fix", OPUS.id, 40);
    let reviewer = agent("reviewer", "review", "gpt-5.4", 10);
    let support = agent("support-bot", "answer", HAIKU.id, 25);
    let mut fleet = Fleet { rng, post, time: month.now };

    for number in 0..FIXES {
        fleet.wind_back(month, number, FIXES);
        let ticket = 480 - number * 3 / 4;
        let work = json!({
            "tokenledger.run_type": "ci",
            "tokenledger.ticket": format!("SHOP-{ticket}"),
            "tokenledger.pr": format!("storefront#{}", ticket + 731),
            "tokenledger.owner": cast::pick(fleet.rng, &OWNERS),
            "tokenledger.attr.customer": cast::pick(fleet.rng, &CUSTOMERS),
        });
        fleet.run(&planner, work, |fleet, work| {
            let is_fixed =
                (0..2).any(|_| fleet.run(&coder, work.clone(), |fleet, _| fleet.mostly()));
            is_fixed && fleet.run(&reviewer, work.clone(), |_, _| true)
        });
    }
    for number in 0..ANSWERS {
        fleet.wind_back(month, number, ANSWERS);
        let work = json!({
            "tokenledger.run_type": "scheduled",
            "tokenledger.owner": "support-team",
            "tokenledger.attr.customer": cast::pick(fleet.rng, &CUSTOMERS),
        });
        fleet.run(&support, work, |fleet, _| fleet.mostly() || fleet.mostly());
    }
    // Streams that did not ask for their usage.
    for number in 0..3 {
        fleet.wind_back(month, number, FIXES);
        let work = json!({"tokenledger.agent": reviewer.name});
        fleet.call(&reviewer, work);
    }
}

struct Fleet<'a> {
    rng: &'a mut Rng,
    post: &'a mut Post,
    time: Timestamp,
}

impl Fleet<'_> {
    /// To a moment in the `number`th latest of `parts` parts of the month.
    fn wind_back(&mut self, month: &Month, number: i64, parts: i64) {
        let minutes = 60 + MINUTES / parts * number + self.rng.i64(0..MINUTES / parts);
        self.time = month.now - SignedDuration::from_mins(minutes);
    }

    fn mostly(&mut self) -> bool {
        self.rng.u32(..10) < 7
    }

    /// A run's own calls, then whatever `rest` does below it, which decides its outcome.
    fn run(
        &mut self,
        agent: &Agent,
        mut work: Value,
        rest: impl FnOnce(&mut Self, &Value) -> bool,
    ) -> bool {
        let started = self.time;
        work["tokenledger.parent_run_id"] = work["tokenledger.run_id"].take();
        work["tokenledger.run_id"] = cast::hex(self.rng, 32).into();
        work["tokenledger.agent"] = agent.name.into();
        work["tokenledger.task_type"] = agent.task_type.into();
        let mut cached = 0;
        for _ in 0..self.rng.u64(agent.most_calls / 3..=agent.most_calls) {
            let added = skewed(self.rng, 800, 9000);
            let mut call = work.clone();
            call["gen_ai.usage.input_tokens"] = (cached + added).into();
            call["gen_ai.usage.cache_read.input_tokens"] = cached.into();
            call["gen_ai.usage.output_tokens"] = skewed(self.rng, 150, 2500).into();
            self.call(agent, call);
            cached += added;
        }
        let has_succeeded = rest(self, &work);
        work["tokenledger.outcome"] = if has_succeeded { "success" } else { "failure" }.into();
        work["started_at_ms"] = started.as_millisecond().into();
        self.emit(records::Run::EVENT, &work);
        has_succeeded
    }

    fn call(&mut self, agent: &Agent, mut values: Value) {
        let duration_ms = self.rng.i64(2000..20_000);
        self.time += SignedDuration::from_millis(duration_ms);
        values["tokenledger.duration_ms"] = duration_ms.into();
        values["gen_ai.operation.name"] = "chat".into();
        let provider = if agent.model.starts_with("gpt") { "openai" } else { "anthropic" };
        values["gen_ai.provider.name"] = provider.into();
        values["gen_ai.response.model"] = agent.model.into();
        values["gen_ai.response.id"] = format!("demo{}", cast::hex(self.rng, 20)).into();
        self.emit(CALL_EVENT, &values);
    }

    fn emit(&mut self, event: &str, values: &Value) {
        let record = LogRecord {
            time_unix_nano: self.time.as_nanosecond() as u64,
            event_name: event.into(),
            attributes: attributes(values),
            ..LogRecord::default()
        };
        self.post.log(&json!({otlp::MACHINE: "build-server"}), record);
    }
}
