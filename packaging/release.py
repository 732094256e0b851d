#!/usr/bin/env python3
"""Builds a release's archives, npm packages, wheels and checksums. It publishes nothing."""

from __future__ import annotations

import argparse
import hashlib
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.dont_write_bytecode = True

import licences  # noqa: E402
import npm  # noqa: E402
import wheels  # noqa: E402
from project import ROOT, Project  # noqa: E402
from targets import TARGETS, Target, build, host  # noqa: E402


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Targets: {', '.join(TARGETS)}")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="default: this machine's")
    parser.add_argument("--out", type=Path, default=ROOT / "dist", metavar="DIR", help="default: dist/")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--binary", type=Path, metavar="FILE", help="package this, and compile nothing")
    source.add_argument(
        "--gather", action="store_true", help="only complete a release whose targets are in DIR already"
    )
    chosen = parser.parse_args()
    for name in chosen.targets:
        if name not in TARGETS:
            parser.error(f"{name} is not one of {', '.join(TARGETS)}")
    if chosen.binary and (len(chosen.targets) > 1 or not chosen.binary.is_file()):
        parser.error("--binary takes a file, for one target")
    if chosen.gather and chosen.targets:
        parser.error("--gather takes no target")
    return chosen


def package(project: Project, target: Target, binary: Path, out: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        files = Path(scratch, f"tokenledger-{project.version}-{target.triple}")
        files.mkdir()
        for name in ("README.md", "LICENSE-APACHE", "LICENSE-MIT"):
            shutil.copyfile(ROOT / name, files / name)
        (files / "LICENSE-THIRD-PARTY").write_text(licences.of_dependencies(target), "utf-8")
        shutil.copyfile(binary, files / target.program).chmod(0o755)
        with ThreadPoolExecutor() as pool:
            jobs = [pool.submit(pack, project, target, files, out) for pack in (wheels.program, npm.platform)]
            kind = "zip" if target.system == "win32" else "gztar"
            shutil.make_archive(str(out / files.name), kind, scratch, files.name, owner="root", group="root")
            for job in jobs:
                job.result()


def write_checksums(project: Project, out: Path) -> None:
    files = sorted(out.glob(f"tokenledger*-{project.version}[-.]*"))
    lines = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files]
    (out / "SHA256SUMS").write_bytes("".join(lines).encode())
    print("", *files, out / "SHA256SUMS", sep="\n")


def main() -> None:
    chosen = arguments()
    for program in ("cargo", "npm"):
        if not shutil.which(program):
            sys.exit(f"release: {program} is not on PATH")
    project, out = Project.read(), chosen.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    # First, so that a fault in these shows before a long compile.
    npm.recipe(project, out)
    wheels.recipe(project, out)
    if not chosen.gather:
        for target in [TARGETS[name] for name in chosen.targets] or [host()]:
            package(project, target, chosen.binary or build(project, target), out)
    npm.launcher(project, out)
    write_checksums(project, out)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"release: `{' '.join(map(str, error.cmd))}` ended with {error.returncode}")
