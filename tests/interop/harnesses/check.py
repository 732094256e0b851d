"""Each harness plays one script, and its run report must show that script."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import mock_model
from product import Product

SETTINGS = Path(__file__).resolve().parents[3] / "otel-config"
MODULES = Path(os.environ["PACKAGES"]) / "node_modules"
TESTS = "sh CANARY_test.sh"
FAILING = "ls CANARY_missing"
NOTE = "tokenledger note issue --id 12 --started-at now"
NOTES_FILE = "CANARY_TEXT\n" * 10


def call(name, namespace=None, **arguments):
    return {"name": name, "arguments": arguments} | ({"namespace": namespace} if namespace else {})


def codex(product, home, receiver):
    def wait(results):
        return call("wait_agent", "multi_agent_v1", targets=[json.loads(results[-1])["agent_id"]])

    spawn = call("spawn_agent", "multi_agent_v1", message="CANARY [[helper]]", agent_type="explorer")
    model = mock_model.start(
        {
            "main": [call("exec_command", cmd=TESTS), call("exec_command", cmd=FAILING), spawn, wait],
            "helper": [call("exec_command", cmd=NOTE, login=False)],
        }
    )
    (home / ".codex").mkdir()
    shutil.copy(SETTINGS / "codex-hooks.json", home / ".codex/hooks.json")
    (home / ".codex/config.toml").write_text(f"""
        model = "gpt-5"
        model_provider = "mock"
        model_providers.mock = {{ name = "mock", base_url = "{model.url}", wire_api = "responses" }}
        otel.exporter.otlp-http = {{ endpoint = "{receiver}/v1/logs", protocol = "binary" }}
    """)
    program = next(MODULES.glob("@openai/codex-linux-*/vendor/*/bin/codex"))
    # A person would review and trust the hooks once. The sandbox must let `note` write its queue.
    flags = ["--dangerously-bypass-hook-trust", "--skip-git-repo-check", "--sandbox", "workspace-write"]
    return [program, "exec", *flags, "--add-dir", product.env["TOKENLEDGER_HOME"]]


def opencode(product, home, _receiver):
    def bash(command):
        return call("bash", command=command, description="CANARY")

    read = call("read", filePath="CANARY_notes.md")
    task = call("task", description="CANARY", prompt="CANARY [[helper]]", subagent_type="general")
    model = mock_model.start({"main": [bash(TESTS), bash(FAILING), read, task], "helper": [read, bash(NOTE)]})
    folder = home / ".config/opencode"
    (folder / "plugins").mkdir(parents=True)
    shutil.copy(SETTINGS / "opencode-plugin.ts", folder / "plugins")
    provider = {"options": {"baseURL": model.url, "apiKey": "dummy"}, "models": {"gpt-5": {}}}
    settings = {"model": "openai/gpt-5", "provider": {"openai": provider}}
    (folder / "opencode.json").write_text(json.dumps(settings))
    switches = ["MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS"]
    product.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in switches} | {"npm_config_offline": "true"}
    return [next(MODULES.glob("opencode-linux-*/bin/opencode")), "run"]


def digest(report):
    def rows(part, *keys):
        return report[part] and sorted(tuple(row[key] for key in keys) for row in report[part])

    return {
        "harnesses": report["time"]["harnesses"],
        "tools": rows("tools", "name", "calls", "failures", "unfinished"),
        "tests": report["test_runs"]["calls"],
        "hops": rows("hops", "hop", "finished"),
        "files": rows("files", "path", "reads", "bytes"),
        "issues": rows("issues", "issue"),
        "requests": report["totals"] and report["totals"]["requests"],
    }


EXPECTED = {
    codex: {
        "tools": [
            ("Bash", 3, None, 0),
            ("multi_agent_v1wait_agent", 1, None, 0),
            ("spawn_agent", 1, None, 0),
        ],
        "hops": [("explorer", True)],
        "files": None,
        "requests": 5,
    },
    opencode: {
        "tools": [("Agent", 1, 0, 0), ("Bash", 3, 1, 0), ("Read", 2, 0, 0)],
        "hops": [("general", True)],
        "files": [("CANARY_notes.md", 2, len(NOTES_FILE))],
        "requests": None,
    },
}
WITH_FILES = {
    codex: {
        "tools": [("exec_command", 3, 1, 0), ("spawn_agent", 1, 0, 0), ("wait_agent", 1, 0, 0)],
        "requests": 7,
    },
    opencode: {"tools": [("bash", 3, 1, 0), ("read", 2, 0, 0), ("task", 1, 0, 0)], "requests": 8},
}


def check_sudden_exit(product):
    paths = [Path(__file__).with_name("sudden-exit.cjs"), MODULES / "typescript"]
    command = [shutil.which("node"), *paths, SETTINGS / "opencode-plugin.ts"]
    subprocess.run(command, env=product.env, check=True, timeout=60)
    product.run("export")
    found = product.rows("SELECT tool, file_bytes FROM tool_calls WHERE session_id = 'sudden'")
    assert found == [{"tool": "Read", "file_bytes": 2_400_000}], found


def check(harness, folder):
    product, home, project = Product(folder), folder / "home", folder / "shop"
    for path in home, project, folder / "bin":
        path.mkdir()
    (folder / "bin/tokenledger").symlink_to(os.environ["TOKENLEDGER_BIN"])
    (project / "CANARY_notes.md").write_text(NOTES_FILE)
    (project / "CANARY_test.sh").write_text("echo CANARY_OUTPUT\n")
    os.chdir(project)
    product.env |= {"PATH": f"{folder}/bin:/usr/bin:/bin", "SHELL": "/bin/bash", "TOKENLEDGER_AGENTS": "none"}
    expected = EXPECTED[harness] | {"harnesses": [harness.__name__], "tests": 1, "issues": [("12",)]}
    with product.serving() as addresses:
        receiver = f"http://{addresses['http']}"
        command = [*harness(product, home, receiver), "CANARY [[main]]"]
        done = subprocess.run(command, env=product.env, input="", capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        # The plugin does not wait for its hooks.
        deadline = time.monotonic() + 30
        while True:
            product.run("export", "--endpoint", receiver)
            [hooked] = product.rows("SELECT DISTINCT session_id FROM tool_calls")
            found = digest(json.loads(product.run("report", "run", hooked["session_id"], "--json")))
            if found == expected:
                break
            assert time.monotonic() < deadline, f"{found}\nis not\n{expected}\n{done.stderr}"
            time.sleep(1)
        # The agent's own files then add to what its hooks told, and no call counts twice.
        product.env["TOKENLEDGER_AGENTS"] = "all"
        product.run("export", "--endpoint", receiver)
        found = digest(json.loads(product.run("report", "run", hooked["session_id"], "--json")))
        expected |= WITH_FILES[harness]
        assert found == expected, f"{found}\nis not\n{expected}"
        print(product.run("report", "run", hooked["session_id"]))
        if harness is opencode:
            check_sudden_exit(product)
        assert "canary" not in product.dump().lower()


if __name__ == "__main__":
    for harness in EXPECTED:
        with tempfile.TemporaryDirectory() as folder:
            check(harness, Path(folder).resolve())
