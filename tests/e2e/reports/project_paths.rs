//! `-p` with a folder.

use serde_json::{Value, json};

use super::pick;
use crate::support::{Sandbox, succeed};

#[test]
fn a_folder_means_the_project_of_its_repository() {
    let sandbox = Sandbox::new();
    let remote =
        |name: &str| format!("[remote \"origin\"]\n\turl = https://example.test/{name}.git\n");
    sandbox.write("home/shop/.git/config", remote("one/shop"));
    sandbox.write("home/shop/.git/worktrees/fix/commondir", "../..\n");
    sandbox.write("home/fix/.git", "gitdir: ../shop/.git/worktrees/fix\n");
    sandbox.write("home/other/shop/.git/config", remote("two/shop"));
    // No session has been in these two.
    sandbox.write("home/unrelated/shop/.git/config", remote("three/shop"));
    sandbox.write("home/clone/.git/config", remote("two/shop"));
    for file in ["shop/api/main.rs", "shop/blog/index.md", "blog/index.md"] {
        sandbox.write(format!("home/{file}"), "");
    }
    for (tokens, folder) in [(1, "shop/api"), (2, "fix"), (4, "other/shop"), (8, "blog")] {
        let line = json!({
            "type": "assistant", "requestId": format!("r{tokens}"), "sessionId": format!("s{tokens}"),
            "timestamp": "2026-08-12T09:00:00Z", "cwd": sandbox.path("home").join(folder),
            "message": {"model": "claude-opus-5", "usage": {"input_tokens": tokens, "output_tokens": 0}},
        });
        sandbox.write(format!("claude/projects/p{tokens}/s{tokens}.jsonl"), format!("{line}\n"));
    }
    let _server = sandbox.serve();
    sandbox.say("export");

    let absolute = sandbox.path("home/shop/api").display().to_string();
    for (here, typed, tokens) in [
        ("shop", ".", "3"),
        ("shop/api", "..", "3"),
        ("shop", "api", "3"),
        ("blog", "../fix/", "3"),
        ("blog", "~/shop/.claude/worktrees/gone", "3"),
        ("blog", &absolute, "3"),
        ("other", "./shop", "4"),
        ("shop", "blog", "8"),
        ("shop", "./blog", "3"),
        ("shop", "mistyped", ""),
        ("unrelated/shop", ".", ""),
        ("clone", ".", "4"),
    ] {
        let mut report = sandbox.command(&["report", "projects", "--json", "-p", typed]);
        let report = succeed(report.current_dir(sandbox.path("home").join(here)));
        let rows = &serde_json::from_str::<Value>(&report).unwrap()["rows"];
        assert_eq!(pick(rows, "input_tokens"), tokens, "{typed} in {here}");
    }
}
