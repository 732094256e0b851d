//! Shapes of transcript that no capture has.

use serde_json::{Value, json};

use super::{at, canaries, export, fields, queued_canaries, report};
use crate::support::Sandbox;

const PROSE: &str = "CANARY said /home/CANARY/x";

fn user(content: Value) -> Value {
    json!({"type": "user", "message": {"content": content}})
}

fn reply(block: Value) -> Value {
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    json!({"type": "assistant", "message": {"model": "claude-opus-5", "content": [block], "usage": usage}})
}

fn answer() -> Value {
    reply(json!({"type": "text", "text": PROSE}))
}

fn call(id: &str, tool: &str) -> Value {
    let input = json!({"command": PROSE, "file_path": PROSE, "prompt": PROSE});
    reply(json!({"type": "tool_use", "id": id, "name": tool, "input": input}))
}

/// Older clients do not name the agent that a call started.
fn result(id: &str) -> Value {
    let mut line = user(json!([{"type": "tool_result", "tool_use_id": id, "content": PROSE}]));
    line["permissionDecision"] = json!({"decision": PROSE, "source": PROSE});
    line
}

#[test]
fn a_resumed_subagent_has_two_hops_however_many_passes_read_it() {
    let machine = Sandbox::new();
    let meta = json!({"agentType": "builder", "toolUseId": "t1", "description": PROSE, "requestShape": PROSE});
    machine.write("claude/projects/p/s1/subagents/agent-a1.meta.json", meta.to_string());
    // Each with its second, and whether it is the subagent's.
    let lines = [
        (0, false, user(PROSE.into())),
        (2, false, call("t1", "Agent")),
        (3, true, user(PROSE.into())),
        (5, true, call(PROSE, PROSE)),
        (9, true, result(PROSE)),
        (10, true, answer()),
        (11, false, result("t1")),
        (12, false, call("t2", "AskUserQuestion")),
        (42, false, result("t2")),
        (43, false, answer()),
        (50, true, user(PROSE.into())),
        (52, true, call("t3", "Read")),
    ];
    let server = machine.serve();
    for (second, is_subagent, mut line) in lines {
        line["sessionId"] = "s1".into();
        line["requestId"] = format!("r{second}").into();
        line["timestamp"] = at(second * 1000).to_string().into();
        if is_subagent {
            (line["agentId"], line["isSidechain"]) = ("a1".into(), true.into());
        }
        let file = if is_subagent { "s1/subagents/agent-a1.jsonl" } else { "s1.jsonl" };
        machine.append(&format!("claude/projects/p/{file}"), &format!("{line}\n"));
        export(&machine, &server);
    }

    let run = report(&machine, &["s1"]);
    assert_eq!(
        fields(&run["hops"], "hop resumed duration_ms finished"),
        "builder #1 0 7000 true; builder #2 1 2000 false"
    );
    assert_eq!(
        fields(&run["time"], "wall_ms model_ms tool_ms waiting_ms other_ms glue_ms"),
        "52000 9000 4000 30000 9000 43000"
    );
    assert_eq!(
        fields(&run["tools"], "name duration_ms unfinished"),
        "AskUserQuestion 30000 0; Agent 9000 0; other 4000 0; Read null 1"
    );
    assert_eq!(queued_canaries(&machine), [""; 0]);
    assert_eq!(canaries(&server.dump()), [""; 0]);
}
