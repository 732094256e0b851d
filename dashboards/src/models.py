"""What each model was used for, and what the cache saved."""

from kit.board import Board
from kit.fields import COUNT, HIDDEN, MILLISECONDS, PERCENT, TEXT, TOKENS, USD, USD_AXIS, Field, link
from kit.panels import chart, ranking, stat, table
from kit.shared import NEEDS_TELEMETRY, VALUE, value_by_model
from kit.sql import BUCKET, IN_RANGE, USAGE, between, key, label, largest, matches, over_time

CLASS_COLOURS = {"Cache read": "green", "Cache write": "yellow", "Input": "blue", "Output": "purple"}

TOTALS = stat(
    "Tokens and cache",
    "Input leaves out the cache. Cache hits are the share of prompt tokens read from it. Savings are what "
    "the same prompts would have been worth with no cache, less what they were worth.",
    f"""
    SELECT
      sum(input_tokens) AS "Input",
      sum(cache_read_tokens) AS "Cache read",
      sum(cache_write_tokens) AS "Cache write",
      sum(output_tokens) AS "Output",
      "Cache read" / nullIf(sum(prompt_tokens), 0) AS "Cache hits",
      sum(cache_savings_usd) AS "Saved by the cache"
    FROM {USAGE}""",
    {name: TOKENS.colour(colour) for name, colour in CLASS_COLOURS.items()}
    | {"Cache hits": PERCENT.set({"decimals": 1}), "Saved by the cache": USD},
)

MODELS = table(
    "Models",
    "The effective price is value per million tokens of any class. Durations come from telemetry. "
    f"Click a model for its sessions. {VALUE}",
    f"""
    SELECT
      {label("model")} AS "Model",
      workspace AS "Workspace",
      requests AS "Requests",
      total_tokens AS "Tokens",
      cache_hit_rate AS "Cache hits",
      cache_savings_usd AS "Saved",
      usd_per_million_tokens AS "Per million",
      median_duration_ms AS "Median time",
      p95_duration_ms AS "95th pct",
      value_usd AS "Value",
      {key("model")} AS model_key
    FROM {between("models")}
    ORDER BY value_usd DESC, model, workspace""",
    {
        "Model": TEXT.width(220).links(link("sessions", "Sessions on this model", model="model_key")),
        "Requests": COUNT,
        "Tokens": TOKENS,
        "Cache hits": PERCENT,
        "Saved": USD,
        "Per million": USD,
        "Median time": MILLISECONDS,
        "95th pct": MILLISECONDS,
        "Value": USD.missing("no price").bar().width(220),
        "model_key": HIDDEN,
    },
).sized(height=7)

CLASSES = chart(
    "Value by token class",
    "Much in cache writes means that caches are being rebuilt, as after a pause or a change of model. "
    "Web searches are left out.",
    f"""
    SELECT
      {BUCKET} AS bucket,
      sum(cache_read_usd) AS "Cache read",
      sum(cache_write_usd) AS "Cache write",
      sum(input_usd) AS "Input",
      sum(output_usd) AS "Output"
    FROM {USAGE}
    GROUP BY bucket
    ORDER BY bucket""",
    USD_AXIS,
    fields={name: Field().colour(colour) for name, colour in CLASS_COLOURS.items()},
)

HIT_RATE = chart(
    "Cache hit rate",
    "The share of prompt tokens read from the cache. A dip makes the same work dearer.",
    f"""
    SELECT {BUCKET} AS bucket, sum(cache_read_tokens) / nullIf(sum(prompt_tokens), 0) AS "Cache hits"
    FROM {USAGE}
    GROUP BY bucket
    ORDER BY bucket""",
    Field({"unit": "percentunit", "max": 1}).colour("green"),
    style="lines",
)

LATENCY = chart(
    "Latency",
    f"From a request to the end of its answer, and to its first token. {NEEDS_TELEMETRY}",
    f"""
    SELECT
      {BUCKET} AS bucket,
      quantileExactArray(0.95)(durations_ms) AS "95th percentile",
      quantileExactArray(0.5)(durations_ms) AS "Median",
      quantileExactOrNullArray(0.5)(ttfts_ms) AS "Median to first token"
    FROM {USAGE}
    WHERE notEmpty(durations_ms)
    GROUP BY bucket
    ORDER BY bucket""",
    MILLISECONDS,
    style="lines",
    fields={
        "95th percentile": Field().colour("purple"),
        "Median": Field().colour("blue"),
        "Median to first token": Field().colour("green"),
    },
)

ERRORS = chart(
    "Errors",
    "Failed attempts, also those that were tried again. The model filter does not apply.",
    over_time(
        "replaceAll(category, '_', ' ')",
        "count()",
        f"errors WHERE {IN_RANGE} AND {matches('workspace', 'machine', 'project')}",
    ),
    COUNT,
)

EFFORT = ranking(
    "Value by effort",
    f"The effort level that was asked for. {VALUE}",
    largest("effort", "sum(value_usd)"),
    USD,
)

BOARD = Board(
    "Models and cache",
    "What each model and token class is worth, what the cache saves, and how the API behaves.",
    [[TOTALS], [MODELS], [value_by_model(), CLASSES], [HIT_RATE, LATENCY], [ERRORS.sized(16), EFFORT]],
)
