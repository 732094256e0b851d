"""The wheels: the program as a script that needs no Python to run, and the Python recipe."""

from __future__ import annotations

import shutil
import sys
import tempfile
from pathlib import Path

import tools
from project import ROOT, Project
from targets import Target, glibc_of


def program(project: Project, target: Target, files: Path, out: Path) -> None:
    name, tag = f"tokenledger-{project.version}", target.wheel_tag
    if target.system == "linux":
        tag = tag.format(glibc="_".join(map(str, glibc_of(files / target.program))))
    licences = sorted(files.glob("LICENSE-*"))
    metadata = [
        "Metadata-Version: 2.4",
        "Name: tokenledger",
        f"Version: {project.version}",
        f"Summary: {project.description}",
        f"License-Expression: {project.licence}",
        *(f"License-File: {file.name}" for file in licences),
        *([f"Project-URL: Repository, {project.repository}"] if project.repository else []),
        "Description-Content-Type: text/markdown",
        "",
        (files / "README.md").read_text("utf-8"),
    ]
    wheel = f"Wheel-Version: 1.0\nGenerator: tokenledger\nRoot-Is-Purelib: false\nTag: py3-none-{tag}\n"
    with tempfile.TemporaryDirectory() as scratch:
        scripts, info = Path(scratch, f"{name}.data/scripts"), Path(scratch, f"{name}.dist-info")
        for folder, contents in ((scripts, [files / target.program]), (info / "licenses", licences)):
            folder.mkdir(parents=True)
            for file in contents:
                shutil.copy(file, folder)
        (info / "METADATA").write_bytes("\n".join(metadata).encode())
        (info / "WHEEL").write_bytes(wheel.encode())
        # One for another glibc would stand beside it, and could be installed in its place.
        for earlier in out.glob(f"{name}-py3-none-{target.wheel_tag.format(glibc='*')}.whl"):
            earlier.unlink()
        tools.run("wheel", "pack", "--dest-dir", out, scratch)


def recipe(project: Project, out: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source = shutil.copytree(ROOT / "otel-config/python", Path(scratch, "recipe"))
        for file in ROOT.glob("LICENSE-*"):
            shutil.copy(file, source)
        tools.run("hatchling", "build", "--target=wheel", "--directory", out, cwd=source)
    if not (out / f"tokenledger_otel-{project.version}-py3-none-any.whl").exists():
        sys.exit(f"release: set the version in otel-config/python/pyproject.toml to {project.version}")
