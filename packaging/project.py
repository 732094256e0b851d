"""What Cargo knows of the project, which every package repeats."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


def cargo_metadata(*flags: str) -> Any:
    command = ["cargo", "metadata", "--format-version=1", "--locked", *flags]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


@dataclass(frozen=True)
class Project:
    version: str
    description: str
    licence: str
    target_dir: Path
    # Known only in a workflow. npm holds it against the package's provenance.
    repository: str | None

    @staticmethod
    def read() -> Project:
        metadata = cargo_metadata("--no-deps")
        [own] = [package for package in metadata["packages"] if package["name"] == "tokenledger"]
        if not re.fullmatch(r"\d+\.\d+\.\d+", own["version"]):
            sys.exit(f"release: npm and PyPI would spell {own['version']} differently; use three numbers")
        server, name = os.environ.get("GITHUB_SERVER_URL"), os.environ.get("GITHUB_REPOSITORY")
        repository = f"{server}/{name}" if server and name else None
        target_dir = Path(metadata["target_directory"])
        return Project(own["version"], own["description"], own["license"], target_dir, repository)
