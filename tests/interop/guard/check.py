"""The real client under the guard: a call that it stops leaves no file, and one that it allows does."""

import contextlib
import json
import os
import subprocess
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from desk import Desk
from drive import require_loopback_only
from mock_api import tool
from mock_plans import Account, Json, PlansApi, hours_from_now, value
from product import Product, eventually
from scenarios import agent, step, uncached

# The client skips permissions as root, which the namespace makes us, only in a sandbox.
BYPASS, SANDBOX = ["--permission-mode", "bypassPermissions"], {"IS_SANDBOX": "1"}
QUESTION = "Do you want to proceed?"


def touch(name: str) -> Json:
    return tool("Bash", command=f"touch {name}")


class Scene:
    def __init__(self, folder: str) -> None:
        self.account = Account("aaaaaaaa-1111-4111-8111-111111111111", hours_from_now(3), 0, percent=20)
        self.api = PlansApi({}, [self.account])
        self.product = Product(folder)
        self.desk = Desk(self.product, self.api)
        self.shop, self.claude = self.desk.repository("shop"), Path(folder, "claude")
        self.state = Path(folder, "tokenledger/state")
        self.desk.sign_in(self.claude, self.account)
        self.product.run("setup", "--guard", "--statusline")
        made = json.loads((self.claude / "settings.json").read_text())
        settings = {
            "hooks": made["hooks"],
            "statusLine": made["statusLine"] | {"refreshInterval": 1},
            "skipDangerousModePermissionPrompt": True,
        }
        (self.claude / "settings.json").write_text(json.dumps(settings))

    def configure(self, text: str) -> None:
        (self.state.parent / "config.toml").write_text(text)

    def script(self, *steps: Json) -> str:
        """Returns its name."""
        name = f"s{len(self.api.scripts)}"
        self.api.scripts[name] = list(steps)
        return name

    def made(self, *names: str) -> list[bool]:
        return [(self.shop / name).exists() for name in names]

    def unattended(self, flags: list[str], *steps: Json, with_key: bool = False) -> Json:
        command = [os.environ["CLAUDE"], "-p", f"CANARY [[{self.script(*steps)}]]", *BYPASS, *flags]
        env = self.desk.env(self.claude, with_key) | SANDBOX
        done = subprocess.run([*command, "--output-format", "json"], cwd=self.shop, env=env, timeout=120,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        return dict(json.loads(done.stdout))

    def wait_for_value(self, session: str) -> None:
        """Until the watcher, asked by nothing but the guard, has fetched what the API served."""
        its = [it for it in self.api.ledger if it["session_id"] == session]
        served = sum(value(it) for it in its if not it["kind"].startswith("side:"))

        def has_come() -> bool:
            copy = self.state / "values.json"
            sessions = json.loads(copy.read_text())["sessions"] if copy.exists() else []
            return any(it[0] == session and abs(it[1]["value"]["usd"] - served) < 1e-9 for it in sessions)

        eventually("the session's value", has_come)


class Terminal:
    def __init__(self, scene: Scene) -> None:
        self.tmux = ["tmux", "-u", "-S", str(scene.product.folder / "tmux")]
        self.env = scene.desk.env(scene.claude) | SANDBOX

    def run(self, *arguments: str) -> str:
        return subprocess.run([*self.tmux, *arguments], env=self.env, capture_output=True, text=True).stdout

    def screen(self) -> str:
        return self.run("capture-pane", "-p", "-e")

    def wait_for(self, text: str) -> None:
        eventually(repr(text), lambda: text in self.screen())

    def press(self, key: str, until: Callable[[], bool]) -> None:
        """The client ignores a key that comes just after a question."""
        eventually(f"{key} to be taken", lambda: until() or bool(self.run("send-keys", key)))

    def prompt(self, script: str) -> None:
        self.run("send-keys", "-l", f"CANARY [[{script}]]")
        self.wait_for(f"[[{script}]]")
        self.run("send-keys", "Enter")


@contextlib.contextmanager
def terminal(scene: Scene, script: str) -> Iterator[Terminal]:
    window = Terminal(scene)
    client = [os.environ["CLAUDE"], *BYPASS, f"CANARY [[{script}]]"]
    window.run("new-session", "-d", "-x", "240", "-y", "50", "-c", str(scene.shop), *client)
    try:
        yield window
    except AssertionError:
        print(window.screen())
        raise
    finally:
        window.run("kill-server")


def check_a_budget_with_nobody_to_ask(scene: Scene) -> list[str]:
    """Returns the flags that resume the session, which is over its budget."""
    scene.configure("[guard]\nsession_budget_usd = 5\n")
    session = str(uuid.uuid4())
    dear = step(usage=uncached(0, 400_000), model="claude-opus-5-6")
    helper = agent(scene.script(step(touch("below-in-subagent")), dear), run_in_background=False)
    scene.unattended(["--session-id", session], step(touch("below")), step(helper), step(), with_key=True)
    assert scene.made("below", "below-in-subagent") == [True, True]
    scene.wait_for_value(session)

    told: list[str] = []
    scene.api.on_request = lambda _entry, _headers, body: told.append(json.dumps(body["messages"][-3:]))
    resume, fanned = ["--resume", session], scene.script(step(touch("fanned")))
    stubborn = [step(touch("over"))] * 8
    result = scene.unattended(resume, step(agent(fanned), agent(fanned)), *stubborn, with_key=True)
    assert scene.made("over", "fanned") == [False, False] and scene.api.scripts[fanned]
    assert result["terminal_reason"] == "hook_stopped" and len(result["permission_denials"]) == 4, result
    assert any("of its $5.00 budget. Nobody is here to ask" in text for text in told), told
    print("guard: `claude -p` ran its tools under the budget, and none once its subagent had passed it")
    return resume


def check_a_limit_in_a_terminal(scene: Scene) -> None:
    scene.configure("[statusline]\nshow = 'session,day'\n")
    scene.account.percent = 80
    with terminal(scene, scene.script(step(touch("yellow")), step())) as window:
        window.wait_for("\x1b[33m5h 80%")
        eventually("the call below the threshold", lambda: scene.made("yellow") == [True])
        scene.account.percent = 96
        window.prompt(scene.script(step()))
        window.wait_for("\x1b[31m5h 96%")
        window.wait_for("session $")
        window.wait_for("today $")
        copy = scene.state / "forecast.json"
        eventually("the forecast", lambda: '"used_percent": 96' in copy.read_text())

        window.prompt(scene.script(step(touch("refused"))))
        window.wait_for("The five-hour limit is 96% used")
        window.press("Escape", until=lambda: QUESTION not in window.screen())
        helper = agent(scene.script(step(touch("in-subagent")), step()), run_in_background=False)
        window.prompt(scene.script(step(touch("agreed")), step(touch("unasked")), step(helper), step()))
        window.wait_for(QUESTION)
        names = ("refused", "agreed", "unasked", "in-subagent")
        assert scene.made(*names) == [False] * 4
        window.press("Enter", until=(scene.shop / "agreed").exists)
        eventually("the calls after one yes", lambda: scene.made(*names) == [False, True, True, True])
    print("guard: in a terminal it asked at 96%, asked again after a no, and not after a yes")


def check_a_damaged_cache(scene: Scene, resume: list[str]) -> None:
    """No watcher runs, which would mend it."""
    scene.configure("[guard]\nsession_budget_usd = 5\n")
    scene.unattended(resume, step(touch("sound")), step())
    for name in ("forecast.json", "values.json"):
        copy = scene.state / name
        copy.write_bytes(copy.read_bytes()[:40])
    scene.unattended(resume, step(touch("damaged")), step())
    assert scene.made("sound", "damaged") == [False, True]
    print("guard: with a damaged cache the tool ran")


def main() -> None:
    require_loopback_only()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        scene = Scene(folder)
        with scene.product.serving(command="up"):
            resume = check_a_budget_with_nobody_to_ask(scene)
            check_a_limit_in_a_terminal(scene)
        check_a_damaged_cache(scene, resume)


if __name__ == "__main__":
    main()
