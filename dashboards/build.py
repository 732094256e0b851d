#!/usr/bin/env python3
"""Writes NAME.json for each src/NAME.py. With --check it only says whether they are current."""

import argparse
import json
import runpy
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent


def generate() -> dict[Path, str]:
    sys.path.insert(0, str(FOLDER / "src"))
    sources = sorted(FOLDER.glob("src/*.py"))
    dashboards = {source.stem: runpy.run_path(str(source))["DASHBOARD"] for source in sources}
    return {
        FOLDER / f"{name}.json": json.dumps(it.json(name, dashboards), indent=1, ensure_ascii=False) + "\n"
        for name, it in dashboards.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    files = generate()
    if not parser.parse_args().check:
        for path, text in files.items():
            path.write_text(text, encoding="utf-8")
        return
    committed = {path: path.read_text(encoding="utf-8") for path in FOLDER.glob("*.json")}
    if stale := sorted(path.name for path in {*files, *committed} if files.get(path) != committed.get(path)):
        sys.exit(f"not what dashboards/build.py writes: {', '.join(stale)}")


if __name__ == "__main__":
    main()
