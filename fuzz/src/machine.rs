//! A machine's exporter in a scratch folder, and a model of the ledger that it sends to.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::LazyLock;

use tokenledger_exporter::{Agent, Commands, Exporter, Options, Outbox, Progress, Scope};
use tokenledger_ingest::otlp::{Encoding, Item, Signal, decode};
use tokenledger_proto::otlp::from_attributes;
use tokenledger_proto::records::{Request, Retraction};
use tokenledger_proto::{MachineId, Names, Record};

use crate::inputs::{self, NOW};
use crate::{canary, otlp};

/// By request id, message id and iteration: the output and then the other counts.
pub type Totals = BTreeMap<(String, String, Option<u64>), [u64; 5]>;

pub struct Machine {
    pub dir: PathBuf,
    pub options: Options,
    requests: Vec<Request>,
    retracted: BTreeSet<(String, String)>,
}

impl Machine {
    /// Claude Code's files go in `projects`, and each other agent's in a folder of its name.
    pub fn new(agent: &str, is_strict: bool) -> Self {
        static COMMANDS: LazyLock<Commands> =
            LazyLock::new(|| Commands::new(&["gh".into(), "git".into()]).unwrap());
        let dir = inputs::scratch("machine");
        let options = Options {
            claude_dirs: vec![dir.clone()],
            agents: Agent::all_in(&dir).into_iter().filter(|it| it.name() == agent).collect(),
            dir: dir.join("exporter"),
            machine: "laptop".into(),
            machine_id: MachineId::new("id"),
            names: Names::new(b"salt", is_strict),
            titles: false,
            ticket_from_prompt: true,
            commands: COMMANDS.clone(),
        };
        Self { dir, options, requests: Vec::new(), retracted: BTreeSet::new() }
    }

    pub fn append(&self, name: &str, bytes: &[u8]) {
        let path = self.dir.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = File::options().create(true).append(true).open(path).unwrap();
        file.write_all(bytes).unwrap();
        // A line with no time has its file's.
        file.set_modified(NOW.into()).unwrap();
    }

    /// A pass of a new exporter, which knows only what the last one saved.
    pub fn export(&mut self) -> anyhow::Result<()> {
        let pass = Exporter::open(self.options.clone())?.pass(Scope::All, &Progress::default())?;
        anyhow::ensure!(pass.problems.is_empty(), "{:?}", pass.problems);
        self.deliver();
        Ok(())
    }

    pub fn deliver(&mut self) {
        let outbox = Outbox::new(&self.options.dir);
        for path in outbox.queued().unwrap() {
            let request = outbox.request_in(&path).unwrap().expect("a sound batch");
            fs::remove_file(path).unwrap();
            canary::assert_absent(&request);
            // A figure can be absurd, but each is of its field's type.
            let said = otlp::normalise(Signal::Logs, Encoding::Protobuf, &request, false);
            assert!(!said.contains(" is not a "), "{said}");
            let decoded = decode(Signal::Logs, Encoding::Protobuf, &request, &mut |_, item| {
                let Ok(Item::Log(log)) = item else { panic!("the receiver reads {item:?}") };
                if log.body == Request::EVENT {
                    self.requests.push(from_attributes(NOW, log.attributes.iter()).unwrap());
                } else if log.body == Retraction::EVENT {
                    let record: Retraction = from_attributes(NOW, log.attributes.iter()).unwrap();
                    self.retracted.insert((record.request_id, record.message_id));
                }
            });
            decoded.unwrap();
        }
    }

    /// Of each request, the report with the most output, and among equals the latest.
    pub fn totals(&self) -> Totals {
        let mut ranked = Vec::from_iter(&self.requests);
        ranked.sort_by_key(|it| it.request_output_tokens.unwrap_or(it.output_tokens));
        let mut totals = Totals::from_iter(ranked.into_iter().map(|it| {
            let writes = (it.cache_write_5m_tokens, it.cache_write_1h_tokens);
            let counts =
                [it.output_tokens, it.input_tokens, it.cache_read_tokens, writes.0, writes.1];
            ((it.request_id.clone(), it.message_id.clone(), it.iteration), counts)
        }));
        totals.retain(|(request, message, _), counts| {
            *counts != [0; 5] && !self.retracted.contains(&(request.clone(), message.clone()))
        });
        totals
    }
}
