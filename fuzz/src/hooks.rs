//! What Claude Code gives to hooks and to the status line, which is where the meter is.

use tokenledger_exporter::{Hook, HookEvent, StatusInput};

use crate::inputs::{self, NOW, fixtures, lines, shortened};
use crate::machine::Machine;
use crate::{Target, canary};

pub const TARGETS: &[Target] = &[Target {
    name: "hooks",
    check,
    seeds: || {
        let files = fixtures("captures", r"(hooks|statusline)\.jsonl$").concat();
        let meter = br#"{"session_id":"s","rate_limits":{"seven_day":{"used_percentage":7},
            "five_hour":{"used_percentage":28.9,"resets_at":1800003600}}}"#;
        lines(&files).chain([&meter[..]]).map(shortened).collect()
    },
    source: "exporter/src/sources/claude_code",
    is_json: true,
}];

fn check(input: &[u8]) {
    let (mut random, input) = (inputs::random(input), canary::in_transcript(input));
    let mut machine = Machine::new("", random.bool());
    let harness = if random.bool() { "claude-code" } else { "codex" };
    let _ = Hook { options: &machine.options, harness, run_id: "run", now: NOW }.record(&input);
    if let Ok(event) = HookEvent::parse(&input) {
        // It becomes the name of a file.
        assert!(!event.session_id.contains(['/', '\\', '.']));
    }
    if let Ok(status) = StatusInput::parse(&input, NOW) {
        for reading in &status.readings {
            assert!(reading.used_percentage.is_finite() && reading.used_percentage >= 0.0);
            assert!(reading.resets_at.is_none_or(|reset| reset > NOW));
        }
        if !status.readings.is_empty() {
            let outbox = tokenledger_exporter::Outbox::new(&machine.options.dir);
            let [first, second] = [(); 2].map(|()| {
                status.record(&machine.options.dir, "laptop").unwrap();
                outbox.count().unwrap()
            });
            assert!(first > 0 && first == second, "a reading is queued once");
        }
    }
    machine.deliver();
}
