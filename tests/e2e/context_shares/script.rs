//! Plays made-up sessions in which the source of every token is known, and bills each token by its
//! place in each prompt. It shares nothing with the estimate.

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::otlp::claude_event;

/// With its dollars for a million tokens of input, cache reads and cache writes.
type Model = (&'static str, [f64; 3]);
pub const OPUS: Model = ("claude-opus-5", [5.0, 0.5, 6.25]);
pub const SONNET: Model = ("claude-sonnet-4-6", [3.0, 0.3, 3.75]);
/// Five times as dear above 100,000 tokens.
pub const HAIKU: Model = ("claude-haiku-5-5", [0.1, 0.01, 0.125]);
pub const UNPRICED: Model = ("claude-unheard-of-9", [0.0; 3]);

pub const CWD: &str = "/CANARY/shop";
pub const SCREENSHOT: &str = "mcp__browser__screenshot";
/// Each with the most tokens that it gives, and its bytes for ten tokens.
const TOOLS: [(&str, u64, u64); 5] = [
    ("Read", 0, 34),
    ("Bash", 3000, 28),
    ("Grep", 1200, 31),
    ("Edit", 60, 45),
    ("mcp__tracker__search", 6000, 25),
];
const FILES: [u64; 4] = [6000, 2500, 900, 300];
/// The end of a prompt that is never cached.
const UNCACHED: u64 = 3;

#[derive(Clone)]
struct Block {
    source: String,
    tokens: u64,
    file: Option<String>,
    is_result: bool,
    is_thinking: bool,
}

fn block(source: &str, tokens: u64) -> Block {
    Block { source: source.into(), tokens, file: None, is_result: false, is_thinking: false }
}

#[derive(Clone)]
pub struct Thread {
    pub model: Model,
    pub agent_id: &'static str,
    /// How many tokens from the start the cache holds.
    pub cached: u64,
    blocks: Vec<Block>,
}

impl Thread {
    pub fn new(model: Model, agent_id: &'static str, prefix: u64) -> Self {
        let source = if agent_id.is_empty() { "prefix main" } else { "prefix subagents" };
        Self { model, agent_id, cached: 0, blocks: vec![block(source, prefix)] }
    }

    pub fn size(&self) -> u64 {
        self.blocks.iter().map(|block| block.tokens).sum()
    }

    pub fn prefix(&self) -> u64 {
        self.blocks[0].tokens
    }

    /// Another model has its own cache, and may count the same text otherwise.
    pub fn switch(&mut self, model: Model, percent: u64) {
        self.blocks.iter_mut().for_each(|block| block.tokens = block.tokens * percent / 100);
        (self.model, self.cached) = (model, 0);
    }

    pub fn clear_results(&mut self, kept: usize) {
        let results = self.blocks.iter().filter(|block| block.is_result).count();
        let mut left = results.saturating_sub(kept);
        self.shrink(10, |block| {
            block.is_result && left.checked_sub(1).map(|it| left = it).is_some()
        });
    }

    pub fn drop_thinking(&mut self) {
        self.shrink(0, |block| block.is_thinking);
    }

    fn shrink(&mut self, to: u64, mut is_chosen: impl FnMut(&Block) -> bool) {
        let mut place = 0;
        for block in &mut self.blocks {
            if is_chosen(block) && block.tokens > to {
                (block.tokens, self.cached) = (to, self.cached.min(place));
            }
            place += block.tokens;
        }
    }
}

pub struct Script {
    pub id: String,
    pub rng: Rng,
    pub now: Timestamp,
    /// The most tool calls in one reply, and the most tokens of thinking.
    pub parallel: usize,
    pub thinking: u64,
    /// By agent id.
    pub lines: BTreeMap<&'static str, Vec<Value>>,
    pub events: Vec<Value>,
    /// Dollars by source, and by `file NAME`.
    pub truth: BTreeMap<String, f64>,
    pub prompt_tokens: u64,
    ids: u32,
}

impl Script {
    pub fn new(id: String, seed: u64, now: Timestamp) -> Self {
        let (lines, events, truth) = Default::default();
        let rng = Rng::with_seed(seed);
        Self {
            id,
            rng,
            now,
            parallel: 1,
            thinking: 200,
            lines,
            events,
            truth,
            prompt_tokens: 0,
            ids: 0,
        }
    }

    fn new_id(&mut self, kind: &str) -> String {
        self.ids += 1;
        format!("{kind}_{}_{:08}", self.id, self.ids)
    }

    fn line(&mut self, thread: &Thread, after_ms: i64, mut line: Value) {
        self.now += SignedDuration::from_millis(after_ms);
        let envelope = json!({"sessionId": self.id, "timestamp": self.now, "cwd": CWD, "uuid": self.new_id("line")});
        line.as_object_mut().unwrap().extend(envelope.as_object().unwrap().clone());
        if !thread.agent_id.is_empty() {
            (line["agentId"], line["isSidechain"]) = (thread.agent_id.into(), true.into());
        }
        self.lines.entry(thread.agent_id).or_default().push(line);
    }

    fn event(&mut self, thread: &Thread, name: &str, mut values: Value) {
        values["session.id"] = self.id.clone().into();
        values["agent_id"] = Some(thread.agent_id).filter(|id| !id.is_empty()).into();
        self.events.push(claude_event(name, self.now, values));
    }

    /// A prompt of `tokens`, and `steps` replies that call tools before one that does not.
    pub fn turn(&mut self, thread: &mut Thread, tokens: u64, steps: usize) {
        self.prompt(thread, tokens);
        for _ in 0..steps {
            let tools = self.any_tools();
            self.step(thread, &tools);
        }
        self.step(thread, &[]);
    }

    pub fn prompt(&mut self, thread: &mut Thread, tokens: u64) {
        let text = "CANARY, ".repeat(tokens as usize / 2);
        self.line(thread, 20_000, json!({"type": "user", "message": {"content": text}}));
        thread.blocks.push(block("prompts", tokens));
    }

    pub fn any_tools(&mut self) -> Vec<&'static str> {
        let count = self.rng.usize(1..=self.parallel);
        (0..count).map(|_| self.rng.choice(TOOLS).unwrap().0).collect()
    }

    /// One request, and the results of the tools that it calls.
    pub fn step(&mut self, thread: &mut Thread, tools: &[&str]) {
        let calls = Vec::from_iter(
            tools.iter().map(|tool| (self.new_id("toolu"), *tool, self.rng.usize(..FILES.len()))),
        );
        let content = calls.iter().map(|(id, tool, file)| {
            json!({"type": "tool_use", "id": id, "name": tool, "input": {"file_path": format!("{CWD}/src/CANARY-{file}.rs")}})
        });
        let (thinking, said) = (self.rng.u64(..=self.thinking), self.rng.u64(60..700));
        let source = if thread.agent_id.is_empty() { "repl_main_thread" } else { "agent:custom" };
        self.request(thread, source, [thinking, said], content.collect());
        thread.blocks.push(Block { is_thinking: true, ..block("replies", thinking) });
        thread.blocks.push(block("replies", said));
        calls.iter().for_each(|(id, tool, file)| self.result(thread, id, tool, *file));
        // The client adds reminders of its own.
        if self.rng.u32(..5) == 0 {
            thread.blocks.push(block("prompts", self.rng.u64(40..250)));
        }
    }

    fn result(&mut self, thread: &mut Thread, id: &str, tool: &str, file: usize) {
        let (tokens, content) = match TOOLS.iter().find(|it| it.0 == tool) {
            Some((_, most, density)) => {
                let tokens = if tool == "Read" { FILES[file] } else { self.rng.u64(20..*most) };
                (tokens, json!("CANARY \n".repeat((tokens * density / 80) as usize)))
            }
            None => {
                let image = json!({"type": "image", "source": {"data": "CANARY".repeat(20_000)}});
                (self.rng.u64(1100..2400), json!([image]))
            }
        };
        let bytes = content.as_str().map_or(120_000, str::len).to_string();
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": content});
        self.line(thread, 300, json!({"type": "user", "message": {"content": [result]}}));
        let values = json!({"tool_use_id": id, "tool_name": tool, "success": "true", "duration_ms": "290", "tool_result_size_bytes": bytes});
        self.event(thread, "tool_result", values);
        let source = match tool.split("__").nth(1) {
            Some(server) => format!("mcp_server {server}"),
            None => format!("tool {tool}"),
        };
        let file = (tool == "Read").then(|| format!("file src/CANARY-{file}.rs"));
        thread.blocks.push(Block { file, is_result: true, ..block(&source, tokens + 15) });
    }

    pub fn compact(&mut self, thread: &mut Thread) {
        let summary = self.rng.u64(3000..7000);
        thread.blocks.push(block("prompts", 900));
        self.request(thread, "compact", [0, summary], json!([]));
        self.line(thread, 5, json!({"type": "system", "subtype": "compact_boundary"}));
        // Its summary is stamped before it.
        self.line(
            thread,
            -2,
            json!({"type": "user", "isCompactSummary": true, "message": {"content": "CANARY"}}),
        );
        thread.blocks.truncate(1);
        thread.cached = thread.size();
        thread.blocks.push(block("summary", summary));
    }

    pub fn side_request(&mut self) {
        let mut aside = Thread { blocks: vec![block("side", 2000)], ..Thread::new(SONNET, "", 0) };
        self.request(&mut aside, "generate_session_title", [0, 20], json!([]));
    }

    fn request(&mut self, thread: &mut Thread, source: &str, output: [u64; 2], content: Value) {
        let (size, (model, rates)) = (thread.size(), thread.model);
        let (read, written) = (thread.cached.min(size - UNCACHED), size - UNCACHED);
        let factor = if thread.model == HAIKU && size > 100_000 { 5e-6 } else { 1e-6 };
        let mut start = 0;
        for block in &thread.blocks {
            let end = start + block.tokens;
            let bands = [(written, size), (0, read), (read, written)].into_iter().zip(rates);
            let billed = bands.map(|((from, to), rate)| {
                end.min(to).saturating_sub(start.max(from)) as f64 * rate
            });
            let usd = billed.sum::<f64>() * factor;
            for source in [Some(&block.source), block.file.as_ref()].into_iter().flatten() {
                *self.truth.entry(source.clone()).or_default() += usd;
            }
            start = end;
        }
        (thread.cached, self.prompt_tokens) = (written, self.prompt_tokens + size);

        let (id, [thinking, said]) = (self.new_id("req"), output);
        let usage = json!({
            "input_tokens": UNCACHED, "cache_read_input_tokens": read, "cache_creation_input_tokens": written - read,
            "output_tokens": thinking + said, "output_tokens_details": {"thinking_tokens": thinking},
        });
        let message =
            json!({"model": model, "stop_reason": "end_turn", "usage": usage, "content": content});
        self.line(thread, 4000, json!({"type": "assistant", "requestId": id, "message": message}));
        let values = json!({
            "request_id": id, "model": model, "input_tokens": UNCACHED, "cache_read_tokens": read, "duration_ms": 3990,
            "cache_creation_tokens": written - read, "output_tokens": thinking + said, "query_source": source,
        });
        self.event(thread, "api_request", values);
    }
}
