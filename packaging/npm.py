"""The npm packages: the program for one platform, the launcher that picks one, and the Node recipe."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from project import ROOT, Project
from targets import TARGETS, Target


def platform(project: Project, target: Target, files: Path, out: Path) -> None:
    manifest = {
        "name": _name(target),
        "description": f"The tokenledger program for {target.triple}. Install `tokenledger` to run it",
        "os": [target.system],
        "cpu": [target.cpu],
        **({"libc": ["glibc"]} if target.system == "linux" else {}),
        # Yarn would leave it in a zip file, where it cannot run.
        "preferUnplugged": True,
    }
    _pack(project, manifest, [files / target.program, *files.glob("LICENSE-*")], out)


def launcher(project: Project, out: Path) -> None:
    """It depends only on the platforms in `out`, so never on a name that someone else could take."""
    names = [_name(target) for target in TARGETS.values()]
    built = [name for name in names if (out / f"{name}-{project.version}.tgz").exists()]
    if not built:
        sys.exit(f"release: {out} has no platform's package of {project.version}")
    manifest = {
        "name": "tokenledger",
        "description": project.description,
        "bin": {"tokenledger": "launcher.cjs"},
        "engines": {"node": ">=18"},
        "optionalDependencies": dict.fromkeys(built, project.version),
    }
    files = [ROOT / "packaging/launcher.cjs", ROOT / "README.md", *ROOT.glob("LICENSE-*")]
    _pack(project, manifest, files, out)


def recipe(project: Project, out: Path) -> None:
    source = ROOT / "otel-config/node"
    manifest = json.loads((source / "package.json").read_text("utf-8"))
    if manifest["version"] != project.version:
        sys.exit(f"release: set the version in otel-config/node/package.json to {project.version}")
    _pack(project, manifest, [*source.glob("*.[cm]js"), source / "README.md", *ROOT.glob("LICENSE-*")], out)


def _name(target: Target) -> str:
    return f"tokenledger-{target.system}-{target.cpu}"


def _pack(project: Project, own: Mapping[str, object], files: Iterable[Path], out: Path) -> None:
    manifest = {**own, "version": project.version, "license": project.licence}
    if project.repository:
        manifest["repository"] = {"type": "git", "url": f"git+{project.repository}.git"}
    with tempfile.TemporaryDirectory() as scratch:
        for file in files:
            shutil.copy(file, scratch)
        Path(scratch, "package.json").write_text(json.dumps(manifest, indent=2) + "\n", "utf-8")
        # On Windows it is a script, which is found only by its whole name.
        command = [shutil.which("npm") or "npm", "pack", "--loglevel=error", f"--pack-destination={out}"]
        # npm keeps a copy of all that it packs.
        with tempfile.TemporaryDirectory() as cache:
            subprocess.check_call([*command, f"--cache={cache}", "--no-update-notifier"], cwd=scratch)
