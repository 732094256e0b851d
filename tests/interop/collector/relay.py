"""Runs the real Collector, and talks to it."""

import contextlib
import os
import re
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

from product import eventually, is_listening

CONFIGS = Path(__file__).resolve().parents[3] / "otel-config"
COLLECTOR = "http://127.0.0.1:4318"


@contextlib.contextmanager
def collector(folder, configs, settings):
    command = [os.environ["OTELCOL"], *(f"--config={config}" for config in configs)]
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "collector.log", "w+") as log:
        process = subprocess.Popen(command, env={"HOME": str(folder)} | settings, stderr=log)
        try:
            eventually("the Collector", lambda: process.poll() is not None or is_listening(4318))
            assert process.poll() is None, "the Collector did not take its configuration"
            yield
        except BaseException:
            lines = Path(log.name).read_text().splitlines(keepends=True)
            print(*[line for line in lines if "\tinfo\t" not in line][-30:], sep="")
            raise
        finally:
            process.terminate()
            process.wait()
    assert "deprecated" not in (folder / "collector.log").read_text().lower()


def post(url, body, content_type):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": content_type})) as it:
            return it.status
    except urllib.error.HTTPError as error:
        return error.code


def queued():
    """The size of all queues, in which a request counts until it has been answered."""
    with urllib.request.urlopen("http://localhost:8888/metrics") as reply:
        sizes = re.findall(r"^otelcol_exporter_queue_size\S* (\S+)$", reply.read().decode(), re.MULTILINE)
    assert sizes
    return sum(map(float, sizes))


def wait_for_empty_queue():
    eventually("the Collector's queue to drain", lambda: queued() == 0)
