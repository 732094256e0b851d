"""The systems that a release is for, and how the program is compiled for each."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import tools
from project import ROOT, Project

# The oldest that Rust supports.
GLIBC = (2, 17)


@dataclass(frozen=True)
class Target:
    triple: str
    # As Node names them.
    system: str
    cpu: str
    # Its `{glibc}` is what the program needs.
    wheel_tag: str

    @property
    def program(self) -> str:
        return "tokenledger.exe" if self.system == "win32" else "tokenledger"


TARGETS = {
    target.triple: target
    for target in (
        Target("x86_64-unknown-linux-gnu", "linux", "x64", "manylinux_{glibc}_x86_64"),
        Target("aarch64-unknown-linux-gnu", "linux", "arm64", "manylinux_{glibc}_aarch64"),
        Target("x86_64-apple-darwin", "darwin", "x64", "macosx_11_0_x86_64"),
        Target("aarch64-apple-darwin", "darwin", "arm64", "macosx_11_0_arm64"),
        Target("x86_64-pc-windows-msvc", "win32", "x64", "win_amd64"),
    )
}


def host() -> Target:
    triple = subprocess.check_output(["rustc", "--print", "host-tuple"], cwd=ROOT, text=True).strip()
    if triple not in TARGETS:
        sys.exit(f"release: there are no packages for {triple}; name one of {', '.join(TARGETS)}")
    return TARGETS[triple]


def build(project: Project, target: Target) -> Path:
    if target.system != sys.platform:
        sys.exit(f"release: build {target.triple} on that system, or give its program with --binary")
    env = dict(os.environ)
    if target.system == "linux":
        # Zig links against an older glibc than this machine's, for either processor.
        env["PATH"] = f"{tools.folder()}{os.pathsep}{env['PATH']}"
        command = ["cargo-zigbuild", "zigbuild", f"--target={target.triple}.{GLIBC[0]}.{GLIBC[1]}"]
    else:
        command = ["cargo", "build", f"--target={target.triple}"]
    if target.system == "darwin":
        env["MACOSX_DEPLOYMENT_TARGET"] = "11.0"
    if target.system == "win32":
        # It then needs no Visual C++ runtime.
        env["RUSTFLAGS"] = f"{env.get('RUSTFLAGS', '')} -C target-feature=+crt-static"
    flags = ["--release", "--locked", "--package=tokenledger", "--bin=tokenledger"]
    subprocess.check_call([*command, *flags], cwd=ROOT, env=env)
    binary = project.target_dir / target.triple / "release" / target.program
    if target.system == "linux" and (needed := glibc_of(binary)) > GLIBC:
        sys.exit(f"release: {binary} needs glibc {needed[0]}.{needed[1]}")
    return binary


def glibc_of(binary: Path) -> tuple[int, int]:
    """The newest version among its symbols."""
    listing = subprocess.check_output(["readelf", "--version-info", "--wide", binary], text=True)
    versions = [(int(major), int(minor)) for major, minor in re.findall(r"GLIBC_(\d+)\.(\d+)", listing)]
    return max([GLIBC, *versions])
