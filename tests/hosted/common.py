"""What the checks with Docker share."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "interop/packages"))

from user import ROOT, TRUTH, User, check_overview, check_totals, totals_panel

__all__ = ["ROOT", "TRUTH", "check_overview", "check_totals", "totals_panel"]

BIN = os.environ["TOKENLEDGER_BIN"]


@contextlib.contextmanager
def new_user():
    with tempfile.TemporaryDirectory() as folder:
        yield User(Path(folder))


def patiently(check):
    """Repeats a check until it passes, since containers take their time to start."""
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        with contextlib.suppress(AssertionError, OSError, subprocess.CalledProcessError):
            return check()
        time.sleep(2)
    return check()


@contextlib.contextmanager
def stack(file, variables):
    """Gives a function that runs `docker compose`. Only this check's own project is removed."""
    command = ["docker", "compose", "--file", file, "--project-name", f"tokenledger-check-{os.getpid()}"]

    def compose(*words):
        return subprocess.check_output([*command, *words], env=os.environ | variables, text=True)

    try:
        compose("up", "--detach", "--build")
        yield compose
    except BaseException:
        print(compose("logs", "--tail=200"))
        raise
    finally:
        compose("down", "--volumes")
