"""How each agent is pointed at the mock, and the turns that it plays."""

import re
from abc import ABC, abstractmethod
from pathlib import Path

import copilot_rpc
from dialects import ANSWER, Call
from mock_provider import Aside, Step
from workplace import NOTES, PACKAGES, Workplace

COMMAND = "echo CANARY_OUTPUT"
ERRAND = "CANARY [[helper]]"
CLAUDE = "claude-sonnet-4-5"


class Agent(ABC):
    sender: str
    has_telemetry = False
    shell: Call

    def __init__(self, place: Workplace) -> None:
        self.place = place
        self.url = place.provider.url
        self.configure()

    @abstractmethod
    def configure(self) -> None: ...

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def resume(self) -> None: ...

    @abstractmethod
    def fork(self) -> None: ...

    def turn(self, what: str, command: list[str | Path], *calls: Step, **others: list[Step]) -> None:
        name = f"turn{len(self.place.runs) + 1}"
        self.place.run(what, [*command, f"CANARY [[{name}]]"], **{name: [*calls, ANSWER]}, **others)


class Codex(Agent):
    sender = "codex"
    has_telemetry = True
    shell = Call("exec_command", {"cmd": COMMAND, "login": False})
    command: list[str | Path] = ["codex", "exec"]

    def configure(self) -> None:
        self.place.write(
            ".codex/config.toml",
            'model = "gpt-5"\nmodel_provider = "mock"\n\n'
            f'[model_providers.mock]\nname = "mock"\nbase_url = "{self.url}/v1"\nwire_api = "responses"\n',
        )

    def start(self) -> None:
        def wait(request: str) -> Call:
            helper = re.findall(r"agent_id\W+([0-9a-f-]{36})", request)[-1]
            return Call("wait_agent", {"targets": [helper]}, "multi_agent_v1")

        spawn = Call("spawn_agent", {"message": ERRAND, "agent_type": "explorer"}, "multi_agent_v1")
        self.turn(
            "new session, with a subagent", self.command, self.shell, spawn, wait, helper=[self.shell, ANSWER]
        )

    def resume(self) -> None:
        self.turn(
            "resume with another model", [*self.command, "resume", self.first(), "-m", "gpt-5.5"], self.shell
        )

    def fork(self) -> None:
        self.turn("fork", [*self.command, "fork", self.first()], self.shell)

    def first(self) -> str:
        return min(path.stem[-36:] for path in self.place.home.glob(".codex/sessions/**/*.jsonl"))


class Gemini(Agent):
    sender = "gemini-cli"
    has_telemetry = True
    shell = Call("run_shell_command", {"command": COMMAND})
    command: list[str | Path] = ["gemini", "--skip-trust", "--yolo", "--model", "gemini-2.5-pro"]

    def configure(self) -> None:
        self.place.write(".gemini/settings.json", {"security": {"auth": {"selectedType": "gemini-api-key"}}})
        self.place.env |= {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": self.url}

    def start(self) -> None:
        read = Call("read_file", {"file_path": NOTES})
        invoke = Call("invoke_agent", {"agent_name": "generalist", "prompt": ERRAND})
        helper: list[Step] = [read, Call("complete_task", {"result": {"response": ANSWER}})]
        self.turn(
            "new session, with a subagent", [*self.command, "-p"], self.shell, read, invoke, helper=helper
        )

    def resume(self) -> None:
        self.turn("resume", [*self.command, "--resume", "latest", "-p"], self.shell)

    def fork(self) -> None:
        parent = self.place.newest(".gemini/tmp/*/chats/session-*.jsonl")
        self.turn("fork with --session-file", [*self.command, "--session-file", parent, "-p"], self.shell)


class Opencode(Agent):
    sender = "opencode"
    shell = Call("bash", {"command": COMMAND, "description": "CANARY"})
    command: list[str | Path] = [*PACKAGES.glob("node_modules/opencode-linux-*/bin/opencode"), "run"]

    def configure(self) -> None:
        options = {"baseURL": f"{self.url}/v1", "apiKey": "dummy"}
        providers = {
            "openai": {"options": options, "models": {"gpt-5": {}}},
            "anthropic": {"options": options, "models": {CLAUDE: {}}},
        }
        self.place.write(".config/opencode/opencode.json", {"model": "openai/gpt-5", "provider": providers})
        switches = ["MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS"]
        self.place.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in switches}
        self.place.env["npm_config_offline"] = "true"
        self.place.provider.asides = [Aside("title", "You are a title generator", stored=False)]

    def start(self) -> None:
        read = Call("read", {"filePath": NOTES})
        task = Call("task", {"description": "CANARY", "prompt": ERRAND, "subagent_type": "general"})
        self.turn("new session, with a subagent", self.command, self.shell, read, task, helper=[read, ANSWER])

    def resume(self) -> None:
        command = [*self.command, "--continue", "--model", f"anthropic/{CLAUDE}"]
        self.turn("resume with an Anthropic model", command, self.shell)

    def fork(self) -> None:
        self.turn("fork", [*self.command, "--continue", "--fork"], self.shell)

    def compact(self) -> None:
        self.place.provider.asides += [
            Aside("compaction", "context summarization", stored=True),
            Aside("continuation", "Continue if you have next steps", stored=True),
        ]
        self.place.provider.padding = 300_000
        self.turn("resume, with an automatic compaction", [*self.command, "--continue"])


class Copilot(Agent):
    sender = "copilot"
    shell = Call("bash", {"command": COMMAND, "description": "CANARY"})
    command: list[str | Path] = ["copilot", "--allow-all-tools"]

    def configure(self) -> None:
        self.place.env |= {
            "COPILOT_OFFLINE": "true",
            "COPILOT_MODEL": "gpt-5.4",
            "COPILOT_PROVIDER_BASE_URL": f"{self.url}/v1",
            "COPILOT_PROVIDER_WIRE_API": "responses",
            "COPILOT_PROVIDER_API_KEY": "dummy",
        }

    def start(self) -> None:
        read = Call("view", {"path": str(self.place.project / NOTES)})
        errand = {"name": "CANARY", "description": "CANARY", "prompt": ERRAND, "mode": "sync"}
        task = Call("task", errand | {"agent_type": "general-purpose"})
        self.turn(
            "new session, with a subagent",
            [*self.command, "-p"],
            self.shell,
            read,
            task,
            helper=[read, ANSWER],
        )

    def resume(self) -> None:
        self.place.env |= {"COPILOT_PROVIDER_TYPE": "anthropic", "COPILOT_PROVIDER_BASE_URL": self.url}
        self.place.env["COPILOT_MODEL"] = CLAUDE
        command = [*self.command, "--resume", self.latest(), "--model", CLAUDE, "-p"]
        self.turn("resume with an Anthropic model", command, self.shell)

    def fork(self) -> None:
        fork = copilot_rpc.fork(self.place, self.latest())
        self.turn("fork", [*self.command, "--resume", fork, "-p"], self.shell)

    def compact(self) -> None:
        self.place.provider.asides = [Aside("compaction", "The history is being compacted", stored=True)]
        self.place.run("/compact", [*self.command, "--resume", self.latest(), "-p", "/compact"])
        self.place.provider.padding = 900_000
        command = [*self.command, "--resume", self.latest(), "-p"]
        self.turn("resume, with an automatic compaction", command, self.shell)

    def latest(self) -> str:
        return self.place.newest(".copilot/session-state/*/events.jsonl").parent.name


class Pi(Agent):
    sender = "pi"
    shell = Call("bash", {"command": COMMAND})
    command: list[str | Path] = ["pi", "--offline", "--print"]

    def configure(self) -> None:
        providers = {
            "openai": {"baseUrl": f"{self.url}/v1", "apiKey": "dummy"},
            "anthropic": {"baseUrl": self.url, "apiKey": "dummy"},
        }
        self.place.write(".pi/agent/models.json", {"providers": providers})

    def start(self) -> None:
        command = [*self.command, "--model", "openai/gpt-5.5"]
        self.turn("new session", command, self.shell, Call("read", {"path": NOTES}))

    def resume(self) -> None:
        command = [*self.command, "--continue", "--model", f"anthropic/{CLAUDE}"]
        self.turn("resume with an Anthropic model", command, self.shell)

    def fork(self) -> None:
        parent = self.place.newest(".pi/agent/sessions/*/*.jsonl")
        self.turn("fork", [*self.command, "--fork", parent, "--model", "openai/gpt-5.5"], self.shell)

    def compact(self) -> None:
        # Just the last turn is kept. A cut inside a turn would make two requests, stored as one sum.
        self.place.write(".pi/agent/settings.json", {"compaction": {"keepRecentTokens": 5}})
        self.place.provider.asides = [
            Aside("compaction", "You are a context summarization assistant", stored=True)
        ]
        self.place.provider.padding = 260_000
        self.turn("resume, with an automatic compaction", [*self.command, "--continue"])


class Qwen(Agent):
    sender = "qwen-code"
    shell = Call("run_shell_command", {"command": COMMAND, "is_background": False})
    command: list[str | Path] = ["qwen", "--yolo"]

    def configure(self) -> None:
        self.place.env |= {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": "dummy"}
        self.place.env["OPENAI_MODEL"] = "qwen3-coder-plus"

    def start(self) -> None:
        read = Call("read_file", {"file_path": str(self.place.project / NOTES)})
        errand = {"description": "CANARY", "prompt": ERRAND, "run_in_background": False}
        agent = Call("agent", errand | {"subagent_type": "general-purpose"})
        self.turn(
            "new session, with a subagent", self.command, self.shell, read, agent, helper=[read, ANSWER]
        )

    def resume(self) -> None:
        self.turn("resume", [*self.command, "--continue", "-p"], self.shell)

    def fork(self) -> None:
        self.turn("fork", [*self.command, "--continue", "--fork-session", "-p"], self.shell)

    def compact(self) -> None:
        summary = f"<state_snapshot>{ANSWER}</state_snapshot>"
        self.place.provider.asides = [
            Aside("compaction", "is about to overflow", stored=True, answer=summary)
        ]
        self.place.run("/compress", [*self.command, "--continue", "-p", "/compress"])

    def remember(self) -> None:
        self.place.provider.asides = [Aside("memory", "managed memory extraction subagent", stored=True)]
        self.turn("a turn without tools, which starts a memory extraction", self.command)


KINDS: list[type[Agent]] = [Codex, Gemini, Opencode, Copilot, Pi, Qwen]
AGENTS = {kind.sender: kind for kind in KINDS}
