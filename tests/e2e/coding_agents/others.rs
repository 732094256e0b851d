//! What the captures of Copilot CLI, pi and Qwen Code lack: older formats, rare entries, unknown forms.

use serde_json::{Value, json};

use crate::support::{Sandbox, succeed};

/// The records that an export would send.
struct Sent(Vec<Value>);

impl Sent {
    fn by(machine: &Sandbox, variables: &[(&str, &str)]) -> Self {
        let mut command = machine.command(&["export", "--dry-run"]);
        command.envs(variables.iter().map(|(name, dir)| (name, machine.path(dir))));
        let output = succeed(command.env("TOKENLEDGER_AGENTS", "all"));
        assert!(!output.contains("CANARY"), "{output}");
        Self(super::records(&output))
    }

    /// Some attributes of each record of a kind, sorted.
    fn all(&self, kind: &str, keys: &str) -> Vec<String> {
        let records = self.0.iter().filter(|it| it["event"] == format!("tokenledger.{kind}"));
        let mut rows =
            Vec::from_iter(records.map(|it| super::pick(std::slice::from_ref(it), keys)));
        rows.sort();
        rows
    }

    fn skipped(&self) -> Vec<String> {
        self.all("skipped_lines", "reason record_type lines")
    }
}

fn time(second: usize) -> String {
    format!("2026-08-12T12:00:{second:02}.000Z")
}

/// Writes the records a second apart, each with its place as the `id_key`.
fn write_lines(machine: &Sandbox, path: &str, id_key: &str, records: &[Value]) {
    let lines = records.iter().enumerate().map(|(place, record)| {
        let mut line = json!({id_key: format!("line-{place}"), "timestamp": time(place)});
        line.as_object_mut().unwrap().extend(record.as_object().unwrap().clone());
        format!("{line}\n")
    });
    machine.write(path, String::from_iter(lines));
}

mod copilot {
    use std::fs;
    use std::path::Path;

    use super::*;
    use crate::support::fixtures;
    use crate::support::spans::span;

    fn event(kind: &str, data: Value) -> Value {
        json!({"type": kind, "data": data})
    }

    /// A run with so many replies, and the totals that it ends with.
    fn run(replies: usize, totals: Option<(u64, u64)>, runs_on: bool) -> Vec<Value> {
        let reply = ["assistant.message", "assistant.turn_end"].map(|kind| event(kind, json!({})));
        let shutdown = totals.map(|(requests, output)| {
            let usage = json!({"inputTokens": 10 * output, "outputTokens": output});
            let model = json!({"requests": {"count": requests}, "usage": usage});
            let size = runs_on.then_some(1);
            event(
                "session.shutdown",
                json!({"modelMetrics": {"gpt-5.4": model}, "eventsFileSizeBytes": size}),
            )
        });
        let replies = std::iter::repeat_n(reply, replies).flatten();
        [event("session.resume", json!({}))].into_iter().chain(replies).chain(shutdown).collect()
    }

    fn write(machine: &Sandbox, session: &str, started: usize, runs: &[Vec<Value>]) {
        let start =
            event("session.start", json!({"sessionId": session, "startTime": time(started)}));
        let path = format!("moved/session-state/{session}/events.jsonl");
        write_lines(machine, &path, "id", &[vec![start], runs.concat()].concat());
    }

    /// As an older version would have written them.
    fn without_records(events: &str) -> String {
        let lines =
            events.split_inclusive('\n').filter(|line| !line.contains("session.usage_record"));
        String::from_iter(lines).replace("usageAccountingWatermarks", "gone")
    }

    fn sent(machine: &Sandbox) -> Sent {
        Sent::by(machine, &[("COPILOT_HOME", "moved")])
    }

    #[test]
    fn totals_count_once_whether_they_run_on_or_begin_afresh() {
        let afresh = [run(1, Some((1, 10)), false), run(2, Some((2, 41)), false)];
        let running = [run(1, Some((1, 10)), true), run(2, Some((3, 51)), true)];
        for runs in [afresh, running] {
            let machine = Sandbox::new();
            write(&machine, "parent", 0, &runs);
            write(&machine, "fork", 5, &runs[..1]);
            let sent = sent(&machine);
            let mut ids = sent.all("request", "request_id");
            ids.dedup();
            assert_eq!(ids.len(), 3);
            let mut own = sent.all("request", "is_copy session.id output_tokens provider");
            own.retain(|row| !row.starts_with("true"));
            assert_eq!(own, [10, 20, 21].map(|output| format!("- parent {output} github-copilot")));
            assert!(sent.skipped().is_empty());
        }
    }

    #[test]
    fn shares_of_a_total_count_once_beside_the_spans_of_their_requests() {
        let machine = Sandbox::new();
        write(&machine, "old", 0, &[run(3, Some((3, 60)), true)]);
        let server = machine.serve();
        let spans = [(1, 5), (2, 45)].map(|(id, output)| {
            let usage = json!({
                "gen_ai.operation.name": "chat", "gen_ai.conversation.id": "old", "gen_ai.request.model": "gpt-5.4",
                "gen_ai.usage.input_tokens": 10 * output, "gen_ai.usage.output_tokens": output,
            });
            span(id, 0, time(2 * id as usize).parse().unwrap(), usage)
        });
        server.send_spans(json!({"service.name": "github-copilot"}), &spans);
        succeed(machine.command(&["export"]).env("COPILOT_HOME", machine.path("moved")));
        let totals =
            "SELECT count(), countIf(in_otel), sum(input_tokens), sum(output_tokens) FROM usage";
        assert_eq!(server.text(totals), "3 2 600 60");
    }

    #[test]
    fn the_database_divides_totals_into_the_requests_that_were_made() {
        let (machine, capture) =
            (Sandbox::new(), fixtures().join("agents/copilot/compaction/.copilot"));
        let session = fs::read_dir(capture.join("session-state")).unwrap().next().unwrap().unwrap();
        let events = fs::read_to_string(session.path().join("events.jsonl")).unwrap();
        let path = Path::new("moved/session-state").join(session.file_name()).join("events.jsonl");
        let requests = || {
            let keys = "output_tokens input_tokens cache_read_tokens agent.name started_at_ms";
            let rows = sent(&machine).all("request", keys);
            Vec::from_iter(rows.iter().map(|row| row.trim_end_matches(char::is_numeric).to_owned()))
        };
        machine.write(&path, &events);
        let recorded = requests();
        machine.write(&path, without_records(&events));
        let shares = requests();
        assert!(shares.len() == recorded.len() && shares != recorded, "{shares:?}");
        machine
            .write("moved/session-store.db", fs::read(capture.join("session-store.db")).unwrap());
        assert_eq!(requests(), recorded);
    }

    /// Otherwise the ledger would keep the larger of each copy and its original.
    #[test]
    fn a_forks_copied_totals_are_divided_as_its_parents_are() {
        let (machine, capture) = (Sandbox::new(), fixtures().join("agents/copilot/fork/.copilot"));
        let mut outputs = Vec::new();
        machine
            .write("moved/session-store.db", fs::read(capture.join("session-store.db")).unwrap());
        for session in fs::read_dir(capture.join("session-state")).unwrap().flatten() {
            let events = fs::read_to_string(session.path().join("events.jsonl")).unwrap();
            let path =
                Path::new("moved/session-state").join(session.file_name()).join("events.jsonl");
            let file = machine.write(path, without_records(&events));
            outputs.extend(sent(&machine).all("request", "request_id output_tokens"));
            fs::remove_file(file).unwrap();
        }
        let distinct = std::collections::BTreeSet::from_iter(&outputs);
        assert_eq!((outputs.len(), distinct.len()), (14, 8));
    }

    #[test]
    fn totals_add_nothing_to_usage_records() {
        let machine = Sandbox::new();
        let usage = json!({"model": "gpt-5.4", "inputTokens": 200, "outputTokens": 20});
        let record = vec![event("session.usage_record", json!({"usage": usage}))];
        write(
            &machine,
            "one",
            0,
            &[run(1, Some((1, 10)), true), record, run(0, Some((2, 30)), true)],
        );
        assert_eq!(sent(&machine).all("request", "output_tokens"), ["10", "20"]);
    }

    #[test]
    fn what_cannot_be_counted_is_reported() {
        let machine = Sandbox::new();
        let odd = vec![
            event("session.novel", json!({"inputTokens": 1})),
            event("session.harmless", json!({"text": "CANARY \"inputTokens\":"})),
            event("session.usage_record", json!({"usage": {"tokens": 1}})),
        ];
        let fallen = [run(3, Some((3, 30)), true), run(1, Some((2, 20)), true)].concat();
        write(&machine, "one", 0, &[fallen, run(1, None, true), run(0, None, true), odd]);
        write(&machine, "crashed", 0, &[run(1, None, false)]);
        let crashed = fs::File::open(machine.path("moved/session-state/crashed/events.jsonl"));
        let long_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(2 * 86_400);
        crashed.unwrap().set_modified(long_ago).unwrap();
        machine.write("moved/history-session-state/session_1.json", "{}");
        let sent = sent(&machine);
        assert_eq!(sent.all("request", "output_tokens"), ["10"; 3]);
        let expected = [
            "unknown_format - 1",
            "unknown_type run_without_usage 1",
            "unknown_type run_without_usage 2",
            "unknown_type session.novel 1",
            "unknown_type session.usage_record 1",
        ];
        assert_eq!(sent.skipped(), expected);
    }
}

mod pi {
    use super::*;

    fn reply(provider: &str, usage: Value) -> Value {
        let message =
            json!({"role": "assistant", "provider": provider, "model": "gpt-5.5", "usage": usage});
        json!({"type": "message", "message": message})
    }

    #[test]
    fn usage_outside_replies_counts_and_the_unknown_is_reported() {
        let machine = Sandbox::new();
        let usage = |output: u64| json!({"input": 1, "output": output});
        let warming = json!({"input": 0, "output": 0, "cacheWrite": 50, "cacheWrite1h": 30});
        let error = json!({"role": "assistant", "stopReason": "error", "errorMessage": "429 CANARY", "usage": {"input": 0}});
        let entries = [
            json!({"type": "session", "id": "one", "cwd": "/CANARY/shop"}),
            reply("openai-codex", usage(1)),
            json!({"type": "branch_summary", "summary": "CANARY", "usage": usage(2)}),
            json!({"type": "message", "message": {"role": "toolResult", "usage": usage(3)}}),
            json!({"type": "usage", "provider": "anthropic", "model": "claude-opus-5", "usage": warming}),
            json!({"type": "message", "message": error}),
            json!({"type": "novel"}),
            reply("openai", json!({"tokens": 1})),
        ];
        write_lines(&machine, "moved/2026_one.jsonl", "id", &entries);
        machine.write("moved/2026_two.jsonl.gz", "?");
        let sent = Sent::by(&machine, &[("PI_CODING_AGENT_SESSION_DIR", "moved")]);
        assert_eq!(
            sent.all(
                "request",
                "model output_tokens cache_creation_5m_tokens cache_creation_1h_tokens"
            ),
            ["claude-opus-5 0 20 30", "gpt-5.5 1 0 0", "gpt-5.5 2 0 0", "gpt-5.5 3 0 0"]
        );
        assert_eq!(sent.all("session", "billing"), ["metered", "subscription"]);
        assert_eq!(sent.all("api_error", "error.category"), ["rate_limit"]);
        assert_eq!(
            sent.skipped(),
            ["unknown_format - 1", "unknown_type novel 1", "unknown_type usage 1"]
        );
    }

    #[test]
    fn a_request_keeps_its_id_when_its_file_is_migrated() {
        let machine = Sandbox::new();
        let entries =
            [json!({"type": "session", "id": "one"}), reply("openai", json!({"input": 1}))];
        let [before, after] = ["no_id", "id"].map(|id_key| {
            write_lines(&machine, "moved/sessions/--shop--/2026_one.jsonl", id_key, &entries);
            Sent::by(&machine, &[("PI_CODING_AGENT_DIR", "moved")]).all("request", "request_id")
        });
        assert_eq!((before.len(), &before), (1, &after));
    }
}

mod qwen {
    use super::*;

    fn reply(output: u64, total: u64) -> Value {
        let usage = json!({
            "promptTokenCount": 100, "candidatesTokenCount": output, "thoughtsTokenCount": 5, "totalTokenCount": total,
        });
        json!({"type": "assistant", "model": "qwen3-coder-plus", "usageMetadata": usage})
    }

    fn telemetry(output: u64) -> Value {
        let event = json!({
            "event.name": "qwen-code.api_response", "model": "qwen3-coder-plus", "auth_type": "qwen-oauth",
            "input_token_count": 100, "output_token_count": output, "response_text": "CANARY",
        });
        json!({"type": "system", "subtype": "ui_telemetry", "systemPayload": {"uiEvent": event}})
    }

    #[test]
    fn messages_count_until_there_is_telemetry() {
        let machine = Sandbox::new();
        let lines = [reply(10, 115), reply(20, 120), telemetry(20), telemetry(30), reply(30, 130)];
        write_lines(&machine, "moved/projects/-shop/chats/archive/one.jsonl", "uuid", &lines);
        let sent = Sent::by(&machine, &[("QWEN_RUNTIME_DIR", "moved")]);
        assert_eq!(sent.all("request", "session.id output_tokens"), ["one 15", "one 20", "one 30"]);
        assert!(sent.all("session", "billing").contains(&"subscription".to_owned()));
    }

    #[test]
    fn what_cannot_be_counted_is_reported() {
        let machine = Sandbox::new();
        let novel = json!({"type": "system", "subtype": "novel", "systemPayload": {"usage": {}}});
        let harmless = json!({"type": "system", "subtype": "harmless"});
        write_lines(&machine, "moved/projects/-shop/chats/one.jsonl", "uuid", &[novel, harmless]);
        write_lines(&machine, "moved/projects/-shop/chats/one.ledger.jsonl", "id", &[json!({})]);
        let log =
            ["one", "unrecorded"].map(|session| json!({"sessionId": session, "inputTokens": 1}));
        write_lines(&machine, "moved/usage/token-usage-2026-08.jsonl", "id", &log);
        machine.write("moved/tmp/hash/chats/session-2025-10-01T00-00-abc.json", "{}");
        assert_eq!(
            Sent::by(&machine, &[("QWEN_HOME", "moved")]).skipped(),
            ["unknown_format - 1", "unknown_type novel 1", "unknown_type request_without_chat 1"]
        );
    }
}
