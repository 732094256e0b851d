"""A throwaway machine on which Claude Code seems to be at work."""

import json
import subprocess
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

from product import Product


class Machine(Product):
    def __init__(self, folder: Path, settings: str = "") -> None:
        super().__init__(folder)
        self.env |= {f"TOKENLEDGER_{port}": "127.0.0.1:0" for port in ["HTTP", "GRPC", "SQL"]}
        for name in ["home", "claude/projects", "tokenledger"]:
            (folder / name).mkdir(parents=True)
        (folder / "tokenledger/config.toml").write_text(f"machine = '{folder.name}'\n{settings}")

    def log_in(self, owner: Product, address: str, workspace: str = "default") -> None:
        code = owner.run("machine", "invite", "--workspace", workspace).strip()
        self.run("login", f"http://{address}", "--code", code)

    def add_line(self, session: str, project: str, line: dict[str, object], subagent: str = "") -> None:
        path = self.folder / f"claude/projects/p/{session}.jsonl"
        if subagent:
            path = path.with_suffix("") / f"subagents/agent-{subagent}.jsonl"
            line = line | {"isSidechain": True, "agentId": subagent}
        path.parent.mkdir(parents=True, exist_ok=True)
        if subagent:
            path.with_suffix(".meta.json").write_text(json.dumps({"agentType": subagent}))
        common = {"type": "assistant", "sessionId": session, "cwd": f"/work/{project}"}
        with path.open("a") as transcript:
            print(json.dumps(common | {"timestamp": datetime.now(UTC).isoformat()} | line), file=transcript)

    def request(self, session: str, project: str, context: int, subagent: str = "") -> None:
        """It is worth a dollar for each 200,000 tokens of `context`."""
        usage = {"input_tokens": context, "output_tokens": 0}
        message = {"model": "claude-opus-5", "stop_reason": "tool_use", "usage": usage}
        self.add_line(session, project, {"requestId": uuid.uuid4().hex, "message": message}, subagent)

    def read_meter(self, session: str, window: str, percent: int) -> None:
        meter = {"used_percentage": percent, "resets_at": (int(time.time()) // 3600 + 3) * 3600}
        status = json.dumps({"session_id": session, "rate_limits": {window: meter}})
        subprocess.run(
            self.command("statusline"), env=self.env, input=status.encode(), check=True, capture_output=True
        )
