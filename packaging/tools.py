"""The pinned tools, in an environment of their own outside the checkout."""

from __future__ import annotations

import functools
import os
import subprocess
import venv
from pathlib import Path

REQUIREMENTS = Path(__file__).with_name("requirements.txt")


@functools.cache
def folder() -> Path:
    """Installs them if need be, and gives the folder of their commands."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tokenledger-ci")
    home = Path(os.environ.get("TOKENLEDGER_CI_CACHE") or usual, "release-tools").resolve()
    commands, mark = home / ("Scripts" if os.name == "nt" else "bin"), home / "installed"
    if not mark.exists() or mark.read_bytes() != REQUIREMENTS.read_bytes():
        venv.create(home, clear=True, symlinks=os.name != "nt", with_pip=True)
        flags = ["--quiet", "--disable-pip-version-check", "--no-compile", "--only-binary=:all:"]
        subprocess.check_call([commands / "python", "-m", "pip", "install", *flags, "-r", REQUIREMENTS])
        mark.write_bytes(REQUIREMENTS.read_bytes())
    return commands


def run(module: str, *arguments: str | Path, cwd: Path | None = None) -> None:
    subprocess.check_call([folder() / "python", "-m", module, *arguments], cwd=cwd)
