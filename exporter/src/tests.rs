//! Whole passes over small histories, checked against a model of the receiver's merge.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::PathBuf;

use opentelemetry_proto::tonic::common::v1::any_value;
use prost::Message;
use serde_json::{Value, json};
use tokenledger_proto::Names;
use tokenledger_proto::otlp::ExportLogsServiceRequest;

use crate::outbox::Stored;
use crate::{AlreadyRunning, Batch, Exporter, Options, Outbox, Progress, Scope};

pub(crate) struct Machine {
    folder: tempfile::TempDir,
    /// Every record that has left the outbox, as its attributes and `event`.
    received: Vec<Value>,
}

impl Machine {
    pub(crate) fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), received: Vec::new() }
    }

    pub(crate) fn options(&self) -> Options {
        Options {
            claude_dirs: vec![self.folder.path().into()],
            agents: Vec::new(),
            dir: self.folder.path().join("exporter"),
            machine: "laptop".into(),
            machine_id: tokenledger_proto::MachineId::new("id"),
            names: Names::new(b"salt", false),
            titles: false,
            ticket_from_prompt: false,
            commands: Default::default(),
        }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        let dir = self.folder.path().join("projects/shop");
        fs::create_dir_all(&dir).unwrap();
        dir.join(name)
    }

    pub(crate) fn append(&self, name: &str, text: impl std::fmt::Display) {
        let mut file = fs::File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(text.to_string().as_bytes()).unwrap();
    }

    /// Runs a new exporter, and returns how many records it queued besides those of sessions.
    fn export(&mut self) -> usize {
        let mut exporter = Exporter::open(self.options()).unwrap();
        exporter.pass(Scope::All, &Progress::default()).unwrap();
        self.receive(exporter.outbox())
    }

    fn receive(&mut self, outbox: &Outbox) -> usize {
        let before = self.received.len();
        for path in outbox.queued().unwrap() {
            let mut request = Vec::new();
            assert!(matches!(outbox.read(&path, &mut request), Ok(Stored::Request { .. })));
            let request = ExportLogsServiceRequest::decode(&*request).unwrap();
            for record in &request.resource_logs[0].scope_logs[0].log_records {
                let mut values = json!({"event": record.event_name});
                for attribute in &record.attributes {
                    values[&attribute.key] = match attribute.value.clone().unwrap().value.unwrap() {
                        any_value::Value::StringValue(text) => text.into(),
                        any_value::Value::IntValue(number) => number.into(),
                        other => format!("{other:?}").into(),
                    };
                }
                self.received.push(values);
            }
            fs::remove_file(path).unwrap();
        }
        self.received[before..].iter().filter(|it| it["event"] != "tokenledger.session").count()
    }

    /// The input and output tokens of each billed call, sorted.
    fn ledger(&self) -> Vec<(u64, u64)> {
        let id = |record: &Value| format!("{} {}", record["request_id"], record["message.id"]);
        let of = |event| self.received.iter().filter(move |record| record["event"] == event);
        let retracted: BTreeSet<_> = of("tokenledger.request_retraction").map(id).collect();
        let mut rows = BTreeMap::new();
        for record in of("tokenledger.request").filter(|record| !retracted.contains(&id(record))) {
            let count = |name| record[name].as_u64();
            let tokens = (count("input_tokens").unwrap(), count("output_tokens").unwrap());
            let rank = count("iteration.request_output_tokens").unwrap_or(tokens.1);
            let row = rows.entry((id(record), count("iteration"))).or_insert((rank, tokens));
            *row = (rank, tokens).max(*row);
        }
        let mut calls: Vec<_> = rows.into_values().map(|(_, tokens)| tokens).collect();
        calls.retain(|tokens| *tokens != (0, 0));
        calls.sort_unstable();
        calls
    }
}

fn reply(request: &str, message: &str, input: u64, output: u64) -> Value {
    json!({
        "type": "assistant", "sessionId": "s", "timestamp": "2026-08-12T09:00:00Z",
        "requestId": (!request.is_empty()).then_some(request),
        "message": {
            "id": format!("msg_01{message:_>22}"), "model": "m",
            "usage": {"input_tokens": input, "output_tokens": output},
        },
    })
}

fn sidechain(mut line: Value) -> Value {
    line["isSidechain"] = true.into();
    line
}

fn with_iterations(mut line: Value, iterations: Value) -> Value {
    line["message"]["usage"]["iterations"] = iterations;
    line
}

pub(crate) fn line(number: u64) -> String {
    format!("{}\n", reply(&format!("req_{number}"), &number.to_string(), number, 1))
}

#[test]
fn any_order_and_any_number_of_passes_give_one_ledger() {
    let entry = |kind, model, input, output| json!({"type": kind, "model": model, "input_tokens": input, "output_tokens": output});
    let lines = [
        // A replay that carries the request id of the side question's own answer.
        reply("req_a", "a", 10, 140),
        sidechain(reply("req_b", "a", 10, 140)),
        sidechain(reply("req_b", "b", 20, 66)),
        // A request id that only one line has.
        reply("", "c", 30, 90),
        reply("req_c", "c", 30, 2),
        // No request id, and an input that is revised and revised back.
        reply("", "d", 40, 1),
        reply("", "d", 4000, 2),
        reply("", "d", 40, 3),
        // One message id, but two main lines with their own request ids.
        reply("req_e", "e", 50, 5),
        reply("req_f", "e", 60, 6),
        // An iteration that only a losing line lists.
        with_iterations(reply("req_g", "g", 70, 1), json!([entry("advisor_message", "x", 9, 9)])),
        reply("", "g", 70, 7),
        with_iterations(
            reply("req_h", "h", 80, 8),
            json!([entry("message", "x", 81, 4), entry("fallback_message", "m", 80, 8)]),
        ),
    ];
    let expected =
        [(10, 140), (20, 66), (30, 90), (40, 3), (50, 5), (60, 6), (70, 7), (80, 8), (81, 4)];
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut order: Vec<_> = lines.iter().chain(&lines).collect();
        random.shuffle(&mut order);
        let mut machine = Machine::new();
        for line in order {
            machine.append(&format!("{}.jsonl", random.u8(..3)), format!("{line}\n"));
            if random.u64(..4) < seed % 5 {
                machine.export();
            }
        }
        machine.export();
        assert_eq!(machine.ledger(), expected, "seed {seed}");
        assert_eq!(machine.export(), 0);
    }
}

#[test]
fn a_file_is_followed_as_it_grows_shrinks_and_is_replaced() {
    let mut machine = Machine::new();
    let second = line(2);
    let (head, tail) = second.split_at(100);
    machine.append("a.jsonl", format!("\u{feff}{}\r\n\r\n{head}", line(1).trim_end()));
    assert_eq!(machine.export(), 1);
    machine.append("a.jsonl", tail.trim_end());
    assert_eq!(machine.export(), 1, "a whole record needs no line break");
    machine.append("a.jsonl", format!("\n{}", line(1)));
    assert_eq!(machine.export(), 0, "a repeat is not sent, and nothing was damaged");

    for numbers in [&[3][..], &[4, 5, 6], &[4, 7, 6, 8]] {
        let text: String = numbers.iter().copied().map(line).collect();
        fs::write(machine.path("a.jsonl"), text).unwrap();
        machine.export();
    }
    assert_eq!(machine.ledger(), (1..=8).map(|input| (input, 1)).collect::<Vec<_>>());
}

#[test]
fn a_pass_can_be_narrowed_to_paths() {
    let mut machine = Machine::new();
    machine.append("a.jsonl", line(1));
    machine.append("b.jsonl", line(2));
    let mut exporter = Exporter::open(machine.options()).unwrap();
    assert!(Exporter::open(machine.options()).is_err_and(|error| error.is::<AlreadyRunning>()));
    let changed = [exporter.roots()[0].path.join("shop/b.jsonl")];
    exporter.pass(Scope::Paths(&changed), &Progress::default()).unwrap();
    machine.receive(exporter.outbox());
    assert_eq!(machine.ledger(), [(2, 1)]);
    assert_eq!(exporter.pass(Scope::All, &Progress::default()).unwrap().files_read, 1);
}

#[test]
fn a_staged_batch_is_sent_only_if_its_step_was_committed() {
    let mut machine = Machine::new();
    let outbox = Outbox::new(&machine.options().dir);
    machine.append("a.jsonl", line(1));
    Exporter::open(machine.options()).unwrap().pass(Scope::All, &Progress::default()).unwrap();
    let published = outbox.queued().unwrap().remove(0);
    fs::rename(&published, published.with_extension("staged")).unwrap();
    let mut uncommitted = Batch::default();
    uncommitted.add(&tokenledger_proto::records::Request::default());
    outbox.stage("laptop", &uncommitted, false).unwrap();

    assert_eq!(machine.export(), 1);
    assert_eq!(machine.ledger(), [(1, 1)]);
}

#[test]
fn damaged_state_only_causes_a_resend() {
    for (name, kept_bytes) in [("journal", 5), ("journal", 40), ("requests-0", 40)] {
        let mut machine = Machine::new();
        machine.append("a.jsonl", line(1));
        machine.export();
        let file = fs::File::options().write(true).open(machine.options().dir.join(name));
        file.unwrap().set_len(kept_bytes).unwrap();
        machine.append("b.jsonl", line(2));
        assert_eq!(machine.export(), 2, "{name}");
        assert_eq!(machine.ledger(), [(1, 1), (2, 1)]);
        assert_eq!(machine.export(), 0);
    }
}

#[test]
fn state_shrinks_when_transcripts_are_deleted() {
    let mut machine = Machine::new();
    let dir = machine.options().dir;
    let size = || -> u64 {
        let files = fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().metadata().unwrap());
        files.filter(fs::Metadata::is_file).map(|file| file.len()).sum()
    };
    machine.append("old.jsonl", (1..600).map(line).collect::<String>());
    machine.export();
    machine.append("fork.jsonl", line(1));
    assert_eq!(machine.export(), 0);
    let before = size();
    fs::remove_file(machine.path("old.jsonl")).unwrap();
    machine.export();
    assert!(size() < before / 50, "{} of {before}", size());
    machine.append("fork.jsonl", line(1));
    assert_eq!(machine.export(), 0, "a request is kept while a copy of it is");
}

#[test]
fn a_newer_reader_goes_over_the_transcripts_again_and_resends_no_request() {
    let mut machine = Machine::new();
    machine.append("s.jsonl", format!("{}\n", reply("req_a", "a", 1, 2)));
    assert_eq!([machine.export(), machine.export()], [1, 0]);
    let journal = machine.options().dir.join("journal");
    let mut bytes = fs::read(&journal).unwrap();
    bytes[b"tokenledger state\n".len()] = 2;
    fs::write(&journal, bytes).unwrap();
    assert_eq!([machine.export(), machine.export()], [0, 0]);
    assert_eq!(
        Vec::from_iter(machine.received[2..].iter().map(|it| &it["event"])),
        ["tokenledger.session"]
    );
}
