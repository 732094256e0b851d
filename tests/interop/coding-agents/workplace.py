"""A throwaway home with a project in it, where an agent runs against the mock provider."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from dialects import Json
from mock_provider import Provider, Served, Step

PACKAGES = Path(os.environ["PACKAGES"])
BRANCH = "feature/SHOP-12-cart"
NOTES = "CANARY_notes.md"


@dataclass(frozen=True)
class Run:
    what: str
    served: list[Served]


class Workplace:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.project = home / "CANARY_work/shop"
        self.provider = Provider()
        self.runs: list[Run] = []
        self.written: list[Path] = []
        path = f"{PACKAGES}/node/bin:{PACKAGES}/node_modules/.bin:/usr/bin:/bin"
        self.env = {"HOME": str(home), "PATH": path, "SHELL": "/bin/bash"}
        # Some agents look into Claude Code's folder.
        self.env["CLAUDE_CONFIG_DIR"] = str(home.parent / "claude")
        self.project.mkdir(parents=True)
        (self.project / NOTES).write_text("CANARY_TEXT\n")
        git = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
        for arguments in ["init", "-qb", BRANCH], ["add", "."], ["commit", "-qm", "CANARY"]:
            subprocess.run(git + arguments, cwd=self.project, env=self.env, check=True)

    def write(self, name: str, content: str | Json) -> None:
        path = self.home / name
        self.written.append(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2) + "\n")

    def newest(self, pattern: str) -> Path:
        return max(self.home.glob(pattern), key=lambda path: path.stat().st_mtime)

    def run(self, what: str, command: list[str | Path], **scripts: list[Step]) -> None:
        """The agent must play the scripts to their ends, and ask for nothing that the mock does not know."""
        provider, before = self.provider, len(self.provider.served)
        provider.scripts = {name: list(steps) for name, steps in scripts.items()}
        done = subprocess.run(
            command, cwd=self.project, env=self.env, input="", capture_output=True, text=True, timeout=180
        )
        said = f"{what}:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"
        assert not provider.surprises, f"unknown requests {provider.surprises} in {said}"
        assert done.returncode == 0, f"exit {done.returncode} from {said}"
        assert not any(provider.scripts.values()), f"{provider.scripts} was left of {said}"
        self.runs.append(Run(what, provider.served[before:]))
