"""`check.py DIR` tries each way to install the release in DIR, on Linux, macOS or Windows.

It needs npm, and requirements.txt in its own Python.
"""

import hashlib
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

import registry
from user import IS_WINDOWS, ROOT, TRUTH, User, check_overview

RELEASE = Path(sys.argv[1]).resolve()
VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
CPU, NODE_CPU = ("aarch64", "arm64") if platform.machine() in ("arm64", "aarch64") else ("x86_64", "x64")
SYSTEM, WHEEL_TAG = {
    "linux": ("unknown-linux-gnu.tar.gz", f"manylinux*_{CPU}"),
    "darwin": ("apple-darwin.tar.gz", f"macosx*_{platform.machine()}"),
    "win32": ("pc-windows-msvc.zip", "win_amd64"),
}[sys.platform]
ARCHIVE = RELEASE / f"tokenledger-{VERSION}-{CPU}-{SYSTEM}"
[WHEEL] = RELEASE.glob(f"tokenledger-{VERSION}-py3-none-{WHEEL_TAG}.whl")
LAUNCHER = RELEASE / f"tokenledger-{VERSION}.tgz"
PLATFORM = RELEASE / f"tokenledger-{sys.platform}-{NODE_CPU}-{VERSION}.tgz"
METER = json.dumps({"rate_limits": {"five_hour": {"used_percentage": 42, "resets_at": 4_000_000_000}}})


def check_files():
    listed = dict(line.split("  ")[::-1] for line in (RELEASE / "SHA256SUMS").read_text().splitlines())
    files = [file for file in RELEASE.iterdir() if VERSION in file.name]
    assert listed == {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    for tarball in RELEASE.glob("*.tgz"):
        assert "scripts" not in registry.manifest(tarball), tarball

    with tarfile.open(RELEASE / f"tokenledger-otel-{VERSION}.tgz") as recipe:
        packed = {name.removeprefix("package/") for name in recipe.getnames()}
    assert packed >= {file.name for file in (ROOT / "otel-config/node").iterdir() if file.is_file()}
    with zipfile.ZipFile(RELEASE / f"tokenledger_otel-{VERSION}-py3-none-any.whl") as recipe:
        packed = set(recipe.namelist())
    source = ROOT / "otel-config/python"
    assert packed >= {file.relative_to(source).as_posix() for file in source.glob("tokenledger_otel/*.py")}
    assert "tokenledger_otel.pth" in packed and "sitecustomize.py" not in packed
    needs = tomllib.loads((source / "pyproject.toml").read_text())["project"]["dependencies"]
    assert needs == (source / "requirements.txt").read_text().split()


def check_first_use(user, command):
    assert user.run([*command, "--version"]) == f"tokenledger {VERSION}\n"
    if IS_WINDOWS:
        # There is no engine, so this goes as far as what would be sent.
        sent = user.run([*command, "export", "--dry-run"])
        assert all(request["request_id"] in sent for request in TRUTH["requests"]), sent
        assert "WSL" in user.run([*command, "engine"], code=1)
        return
    user.run(command)
    with user.running([*command, "dashboard", "--print-url"]) as dashboard:
        check_overview(dashboard.stdout.readline().strip())


def check_setup(user, command, goes=None):
    """The status line starts the program itself, also once the folder that `goes` has gone."""
    user.run([*command, "setup", "--statusline", "--no-service"])
    if goes:
        shutil.rmtree(goes)
    line = shlex.split(json.loads((user.claude / "settings.json").read_text())["statusLine"]["command"])
    program = Path(line[0])
    assert program.is_relative_to(user.env["TOKENLEDGER_HOME"]) == bool(goes), line
    assert not program.read_bytes().startswith(b"#!"), line
    assert "42%" in user.run(line, METER)
    return program


def check_glibc(user, program):
    listing = subprocess.check_output(["objdump", "-T", program], text=True)
    needed = max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", listing))
    assert f"manylinux_2_{max(needed, 17)}_" in WHEEL.name, needed
    if old := os.environ.get("OLD_GLIBC"):
        assert needed <= 17, needed
        loader = [f"{old}/ld-2.17.so", "--inhibit-cache", "--library-path", old]
        count = user.run([*loader, program, "query", "SELECT count() FROM usage"])
        assert int(count) == len(TRUTH["requests"]), count
        print("the program and its engine run on glibc 2.17")


def archive(user):
    shutil.unpack_archive(ARCHIVE, user.folder / "unpacked")
    [folder] = (user.folder / "unpacked").iterdir()
    [program] = folder.glob("tokenledger*")
    beside = {file.name for file in folder.iterdir()} - {program.name}
    assert beside == {"README.md", "LICENSE-APACHE", "LICENSE-MIT", "LICENSE-THIRD-PARTY"}
    assert "aws-lc-sys v" in (folder / "LICENSE-THIRD-PARTY").read_text("utf-8")
    check_first_use(user, [program])
    if sys.platform == "linux":
        check_glibc(user, program)
    assert check_setup(user, [program]) == program


def npx_from_files(user):
    user.env["npm_config_cache"] = str(user.folder / "cache")
    command = ["npx", "--yes", "--package", LAUNCHER, "--package", PLATFORM, "tokenledger"]
    check_first_use(user, command)
    check_setup(user, command, goes=user.folder / "cache")


def npx_by_name(user):
    with registry.serving(RELEASE) as user.env["npm_config_registry"]:
        assert user.run(["npx", "--yes", "tokenledger", "--version"]) == f"tokenledger {VERSION}\n"


def npm_install(user):
    prefix = user.folder / "global"
    install = ["npm", "install", "--global", "--offline", "--prefix", prefix]
    command = [prefix / ("tokenledger.cmd" if IS_WINDOWS else "bin/tokenledger")]
    user.run([*install, LAUNCHER])
    assert "is not installed" in user.run(command, code=1)
    user.run([*install, LAUNCHER, PLATFORM])
    check_first_use(user, command)
    assert "--nonsense" in user.run([*command, "--nonsense"], code=2)
    if not IS_WINDOWS:
        from signals import check_signals

        # A newer Node gives the program its own process, and an older one stays above it.
        for node in {"node", os.environ.get("OTHER_NODE", "node")}:
            check_signals(user, [node, *command])
    check_setup(user, command, goes=prefix)


def uvx(user):
    user.env["UV_CACHE_DIR"] = str(user.folder / "cache")
    command = ["uvx", "--from", WHEEL, "tokenledger"]
    check_first_use(user, command)
    copy = check_setup(user, command, goes=user.folder / "cache")
    # It would ask this user's service manager, which is not a throwaway one.
    assert str(copy.parent) in user.run([*command, "uninstall", "--dry-run"])


def uv_tool_install(user):
    link = on_path(user, "UV_TOOL_BIN_DIR")
    user.run(["uv", "tool", "install", WHEEL])
    assert check_setup(user, ["tokenledger"]) == link


def pipx_run(user):
    user.env["PIPX_HOME"] = str(user.folder / "pipx")
    check_setup(user, ["pipx", "run", "--spec", WHEEL, "tokenledger"], goes=user.folder / "pipx")


def pipx_install(user):
    link = on_path(user, "PIPX_BIN_DIR")
    user.env["PIPX_HOME"] = str(user.folder / "pipx")
    user.run(["pipx", "install", WHEEL])
    check_first_use(user, ["tokenledger"])
    assert check_setup(user, ["tokenledger"]) == link


def on_path(user, variable):
    folder = user.folder / "bin"
    user.env |= {variable: str(folder), "PATH": f"{folder}{os.pathsep}{user.env['PATH']}"}
    return folder / ("tokenledger.exe" if IS_WINDOWS else "tokenledger")


WAYS = [archive, npx_from_files, npx_by_name, npm_install, uvx, uv_tool_install, pipx_run, pipx_install]

if __name__ == "__main__":
    check_files()
    for way in WAYS:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            way(User(Path(scratch).resolve()))
        print(f"{way.__name__.replace('_', ' ')}: ok")
