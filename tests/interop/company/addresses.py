"""Looks for people's addresses in all that the receiver keeps."""

import os
import subprocess
from pathlib import Path

from company import DOMAIN, LOCAL_PART
from product import Product


def has_address(content):
    return any(part.encode() in content.lower() for part in (LOCAL_PART, DOMAIN))


def all_rows(ledger):
    """In one query, since each costs a start of the engine where no receiver runs."""
    tables = ledger.rows("SELECT name FROM system.tables WHERE database = 'ledger' AND engine != 'View'")
    selects = [f"SELECT '{it['name']}', formatRowNoNewline('TSV', *) FROM {it['name']}" for it in tables]
    command = ledger.command("query", " UNION ALL ".join(selects), "--format=TSVRaw")
    return subprocess.run(command, env=ledger.env, stdout=subprocess.PIPE, check=True).stdout


def leaks(ledger, scratch, known):
    """The places that hold an address or a part of one. `known` is text that the tables must hold."""
    scratch.mkdir()
    ledger.run("backup", scratch / "ledger.backup")
    # A backup and the tables' files are compressed, so their rows are read too.
    restored = Product(scratch / "restored")
    restored.run("restore", scratch / "ledger.backup")
    places = {"the tables": all_rows(ledger), "the backup's rows": all_rows(restored)}
    assert all(known.encode() in content for content in places.values())
    # The receiver merges its tables' parts meanwhile, so folders and files go away.
    walked = [*os.walk(ledger.folder), *os.walk(scratch)]
    for file in (Path(parent, name) for parent, folders, files in walked for name in folders + files):
        try:
            places[str(file)] = bytes(file) + file.read_bytes()
        except (IsADirectoryError, FileNotFoundError):
            places[str(file)] = bytes(file)
    assert places[str(ledger.folder / "receiver.log")].count(b"\n") > 1000, "the log tells of no uploads"
    return [place for place, content in places.items() if has_address(content)]
