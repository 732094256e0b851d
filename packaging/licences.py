"""The licences of the crates that are linked into the program, which ask to go with it."""

from __future__ import annotations

import re
import subprocess
from collections import defaultdict
from pathlib import Path

from project import ROOT, cargo_metadata
from targets import Target

NAME = re.compile(r"(licen[cs]e|copying|notice)", re.IGNORECASE)
RULE = "=" * 80


def of_dependencies(target: Target) -> str:
    """Each text stands once, under the crates that have it."""
    tree = ["cargo", "tree", "--locked", "--package=tokenledger", f"--target={target.triple}"]
    lines = subprocess.check_output([*tree, "--edges=normal,no-proc-macro", "--prefix=none"], cwd=ROOT)
    linked = {" ".join(line.split()[:2]) for line in lines.decode().splitlines()}
    crates: defaultdict[str, list[str]] = defaultdict(list)
    for package in cargo_metadata(f"--filter-platform={target.triple}")["packages"]:
        crate = f"{package['name']} v{package['version']}"
        if package["source"] and crate in linked:
            folder = Path(package["manifest_path"]).parent
            # One level down are those of the C libraries that it brings.
            files = [*folder.glob("*"), *folder.glob("*/*")]
            texts = {_text(file) for file in files if _is_licence(file)}
            for text in sorted(texts) or [f"Licensed under {package['license']}."]:
                crates[text].append(crate)
    return "".join(f"{RULE}\n{', '.join(names)}\n{RULE}\n\n{text}\n\n" for text, names in crates.items())


def _is_licence(file: Path) -> bool:
    return bool(NAME.match(file.name)) and file.suffix != ".rs" and file.is_file()


def _text(file: Path) -> str:
    return file.read_text("utf-8", errors="replace").strip()
