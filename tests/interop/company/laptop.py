"""A person's enrolled machine, with the real exporter. Its transcripts are made of a capture's lines."""

import copy
import json
import re
import subprocess
import time
from pathlib import Path

from company import REPOSITORIES
from product import Product
from telemetry import stamp

CAPTURES = Path(__file__).resolve().parents[2] / "fixtures/captures"


def captured(name, **wanted):
    files = sorted((CAPTURES / name).glob("projects/*/*.jsonl"))
    lines = (json.loads(line) for file in files for line in file.read_text().splitlines())
    return next(line for line in lines if wanted.items() <= line.items())


ROUTE, REPLY = captured("plain", type="api-request-route"), captured("plain", type="assistant")
REFUSAL = captured("errors", apiErrorStatus=429)
WINDOW_SECONDS = {"five_hour": 3 * 3600, "seven_day": 6 * 86400}


def reply(call):
    line = copy.deepcopy(REPLY) | {"requestId": call.id, "requestedModel": call.model, "uuid": call.id}
    line["message"] |= {"id": f"msg_{call.id}", "model": call.model}
    usage, (fresh, output, read, short, long) = line["message"]["usage"], call.tokens
    usage |= {"input_tokens": fresh, "output_tokens": output, "cache_read_input_tokens": read}
    usage["cache_creation_input_tokens"] = short + long
    usage["cache_creation"] = {"ephemeral_5m_input_tokens": short, "ephemeral_1h_input_tokens": long}
    return line | {"timestamp": stamp(call.time)}


def limit_notice(session):
    at, reset = session.hit
    limits = {"status": "rejected", "rateLimitType": "five_hour", "resetsAt": int(reset.timestamp())}
    ids = {"uuid": session.id[::-1], "requestId": f"{session.calls[0].id}x"}
    return REFUSAL | ids | {"timestamp": stamp(at), "quotaLimits": limits}


class Laptop(Product):
    def __init__(self, folder, person):
        super().__init__(folder)
        self.person, self.claude = person, Path(self.env["CLAUDE_CONFIG_DIR"])
        (self.claude / "projects").mkdir(parents=True)
        if person.route == "login":
            login = {"accountUuid": person.account, "emailAddress": person.address.title()}
            (self.claude / ".claude.json").write_text(json.dumps({"oauthAccount": login}))

    def checkout(self, repository):
        """In a home that is named as the address is, as is common."""
        root = self.folder / "home" / self.person.address.partition("@")[0] / repository
        if not root.exists():
            root.mkdir(parents=True)
            origin = f"git@{REPOSITORIES[repository]}:acme/{repository}.git"
            for arguments in (["init", "--quiet"], ["remote", "add", "origin", origin]):
                env = {"PATH": "/usr/bin:/bin", "HOME": self.env["HOME"]}
                subprocess.run(["git", *arguments], cwd=root, env=env, check=True, capture_output=True)
        return str(root)

    def write(self, session):
        lines = [reply(call) for call in session.calls if not call.is_side]
        lines += [limit_notice(session)] if session.hit else []
        lines.sort(key=lambda line: line["timestamp"])
        where = {"cwd": self.checkout(session.repository), "gitBranch": session.branch}
        route = ROUTE | {"provider": "firstParty", "credential": session.route}
        folder = self.claude / "projects" / re.sub(r"\W", "-", where["cwd"])
        folder.mkdir(exist_ok=True)
        lines = [line | {"sessionId": session.id} for line in [route, *(line | where for line in lines)]]
        (folder / f"{session.id}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    def read_meter(self, session):
        shown = json.loads((CAPTURES / "interactive/statusline.jsonl").read_text().splitlines()[1])
        limits = {
            window: {"used_percentage": percent, "resets_at": int(time.time()) + WINDOW_SECONDS[window]}
            for window, percent in self.person.meter.items()
        }
        [transcript] = self.claude.glob(f"projects/*/{session.id}.jsonl")
        shown |= {"session_id": session.id, "transcript_path": str(transcript), "rate_limits": limits}
        command, text = self.command("statusline"), json.dumps(shown).encode()
        subprocess.run(command, env=self.env, input=text, check=True, capture_output=True)
