"""Updates the prices from LiteLLM's catalogue, and values a call of each model that its maker lists."""

import json
import math
import sys
import tempfile
import time
import urllib.request
import zipfile
from pathlib import Path
from typing import Any

from product import Product

Listing = dict[str, Any]

MAKERS = {"anthropic", "openai", "gemini", "xai", "zai", "moonshot", "minimax"}
INPUT, OUTPUT, CACHED = 1000, 300, 5000
# The built-in book says why it differs.
DISPUTED = "claude-mythos-preview"


def worth(listing: Listing) -> float:
    cached = CACHED * (listing.get("cache_read_input_token_cost") or 0)
    return INPUT * listing["input_cost_per_token"] + OUTPUT * listing["output_cost_per_token"] + cached


def send(address: str, listings: dict[str, Listing]) -> None:
    def span(number: int, model: str, listing: Listing) -> dict[str, Any]:
        cached = CACHED if listing.get("cache_read_input_token_cost") else 0
        values = {
            "gen_ai.request.model": model,
            "gen_ai.usage.input_tokens": INPUT + cached,
            "gen_ai.usage.cache_read.input_tokens": cached,
            "gen_ai.usage.output_tokens": OUTPUT,
        }
        return {
            "traceId": f"{number:032x}",
            "spanId": f"{number:016x}",
            "endTimeUnixNano": str(time.time_ns()),
            "attributes": [{"key": key, "value": {"stringValue": str(it)}} for key, it in values.items()],
        }

    spans = [span(number, *item) for number, item in enumerate(listings.items(), 1)]
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()
    request = urllib.request.Request(
        f"http://{address}/v1/traces", body, {"content-type": "application/json"}
    )
    with urllib.request.urlopen(request) as reply:
        assert json.load(reply) == {}


def check(product: Product, file: Path) -> None:
    catalogue: dict[str, Listing] = json.loads(file.read_bytes())
    texts = {
        model: listing
        for model, listing in catalogue.items()
        if listing.get("mode") in ("chat", "responses")
        and listing.get("input_cost_per_token")
        and listing.get("output_cost_per_token")
        and not model.startswith("ft:")
    }
    makers = {model: it for model, it in texts.items() if it["litellm_provider"] in MAKERS}
    claudes = {model: it for model, it in texts.items() if "claude" in model.lower()}
    own = "gpt-6-cyber"
    assert own in makers and len(makers) > 200 and len(claudes) > 300

    def calls() -> dict[str, dict[str, Any]]:
        return {
            row["model"]: row for row in product.rows("SELECT model, canonical_model, value_usd FROM usage")
        }

    def update() -> dict[str, Any]:
        return json.loads(product.run("prices", "update", "--from", file, "--json"))

    with product.serving() as addresses:
        send(addresses["http"], makers | claudes)
        before = calls()
        unknown = {
            before[model]["canonical_model"] for model in claudes if before[model]["value_usd"] is None
        }
        assert unknown <= {"claude", "claude-v1", "claude-instant", "claude-sonnet-4-1"}, unknown

        (product.folder / "tokenledger/prices.toml").write_text(
            f"[[model]]\nids = ['{own}']\nrates = {{ input = 0, output = 1, cache_read = 0 }}"
        )
        first = update()
        assert [change["model"] for change in first["changed"]] == [DISPUTED], first["changed"]
        after = calls()
        assert math.isclose(after[own]["value_usd"], OUTPUT / 1e6)
        # The built-in book may know of a change that has come since the catalogue was made.
        dated = {
            row["model"] for row in product.rows("SELECT model FROM prices WHERE valid_from > '2026-12-31'")
        }
        wrong = {
            model: (after[model]["value_usd"], worth(listing))
            for model, listing in makers.items()
            if after[model]["canonical_model"] not in {own, *dated}
            and not math.isclose(after[model]["value_usd"] or 0, worth(listing))
        }
        assert not wrong, wrong

        again = update()
        assert not again["added"] and not again["changed"], again
        sources = product.rows("SELECT source FROM prices WHERE origin = 'catalogue'")
        assert sources and all(row["source"].startswith(f"{file.name}, read on ") for row in sources)
    print(
        f"{len(first['added'])} new models; {len(makers)} makers' ids, {len(claudes)} of Claude's"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(sys.argv[1]) as wheel:
        file = Path(wheel.extract("litellm/model_prices_and_context_window_backup.json", folder))
        check(Product(folder), file)


if __name__ == "__main__":
    main()
