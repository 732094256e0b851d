"""Someone's machine: repositories, and Claude Code in folders that are signed in to accounts."""

import argparse
import contextlib
import json
import os
import pty
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path

from drive import DUMMY_KEY, client_env
from mock_plans import Account, PlansApi
from product import Product


class Desk:
    def __init__(self, product: Product, api: PlansApi) -> None:
        self.product, self.api = product, api
        self.home = Path(product.env["HOME"])
        self.signed_in: dict[Path, Account] = {}
        (self.home / "tmp").mkdir(parents=True)

    def git(self, directory: Path, *arguments: str) -> None:
        author = ["-c", "user.name=CANARY", "-c", "user.email=CANARY@example.com"]
        env = {"PATH": "/usr/bin:/bin", "HOME": str(self.home)}
        subprocess.run(["git", *author, *arguments], cwd=directory, env=env, check=True, capture_output=True)

    def repository(self, name: str) -> Path:
        """With a subdirectory `api`, and a linked worktree `NAME-fix` beside it."""
        root = self.home / "CANARY" / name
        (root / "api").mkdir(parents=True)
        (root / "api/notes.md").write_text("CANARY\n")
        self.git(root, "init", "--initial-branch", "main")
        self.git(root, "add", ".")
        self.git(root, "commit", "--message", "CANARY")
        self.git(root, "remote", "add", "origin", f"git@git.example:CANARY/{name}.git")
        self.git(root, "worktree", "add", f"../{name}-fix", "-b", "fix")
        return root

    def sign_in(self, folder: Path, account: Account) -> None:
        """Leaves what `/login` does, which itself needs the network."""
        file = folder / ".claude.json"
        folder.mkdir(exist_ok=True)
        state = json.loads(file.read_text()) if file.exists() else {}
        state["oauthAccount"] = {
            "accountUuid": account.uuid,
            "organizationUuid": account.uuid[::-1],
            "emailAddress": "CANARY@example.com",
        }
        trusted = {str(path): {"hasTrustDialogAccepted": True} for path in self.home.glob("CANARY/*")}
        file.write_text(json.dumps(state | {"hasCompletedOnboarding": True, "projects": trusted}))
        self.signed_in[folder] = account

    def env(self, folder: Path, with_key: bool = False) -> dict[str, str]:
        env = client_env(argparse.Namespace(home=self.home, config_dir=folder), self.api.url)
        env |= {"TOKENLEDGER_HOME": self.product.env["TOKENLEDGER_HOME"], "TERM": "xterm"}
        env["OTEL_METRICS_INCLUDE_REPOSITORY"] = "true"
        if not with_key:
            assert env.pop("ANTHROPIC_API_KEY") == DUMMY_KEY
            env["CLAUDE_CODE_OAUTH_TOKEN"] = self.signed_in[folder].token
        return env

    def ask(self, folder: Path, directory: Path, script: str, *flags: str, with_key: bool = False) -> str:
        """Runs `claude -p`, and returns its session's id."""
        command = [os.environ["CLAUDE"], "-p", f"CANARY [[{script}]]", "--output-format", "json", *flags]
        command += ["--permission-mode", "manual", "--allowedTools", "Agent", "Bash(cd *)"]
        done = subprocess.run(command, cwd=directory, env=self.env(folder, with_key), timeout=120,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        return str(json.loads(done.stdout)["session_id"])

    @contextlib.contextmanager
    def terminal(self, folder: Path, directory: Path) -> Iterator[None]:
        """Keeps an interactive session open, since only that runs the status line."""
        ours, theirs = pty.openpty()
        command = [os.environ["CLAUDE"], "--permission-mode", "manual", "CANARY [[plain]]"]
        client = subprocess.Popen(command, cwd=directory, env=self.env(folder), start_new_session=True,
                                  stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        threading.Thread(target=drain, args=[ours], daemon=True).start()
        try:
            yield
        finally:
            client.terminate()
            client.wait()


def drain(terminal: int) -> None:
    with contextlib.suppress(OSError):
        while os.read(terminal, 65536):
            pass
    os.close(terminal)
