"""Python imports this as it starts, when this folder is in PYTHONPATH."""

from __future__ import annotations

import atexit
import sys


def _explain(missing: str | None) -> None:
    # PYTHONPATH reaches every interpreter below, and most of them call no model.
    if "anthropic" in sys.modules or "openai" in sys.modules:
        print(f"tokenledger: no calls were recorded, since {missing} is not installed", file=sys.stderr)


try:
    import tokenledger_otel

    tokenledger_otel.install()
except ImportError as error:
    atexit.register(_explain, error.name)
