"""What each model was used for, and what the cache saved."""

from kit.dashboard import Dashboard, Section
from kit.fields import (
    COUNT,
    MILLISECONDS,
    MODEL,
    MODEL_SERIES,
    NAME,
    PERCENT,
    TOKENS,
    USD,
    USD_AXIS,
    Field,
    link,
)
from kit.panels import Panel, chart, ranking, stat, table
from kit.shared import value_by_model
from kit.sql import BUCKET, EVENTS, USAGE, between, chosen, key, label, largest
from kit.wording import NEEDS_TELEMETRY, NO_TELEMETRY, VALUE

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
        "Model": MODEL.width(220).links(link("sessions", "Sessions on this model", model="model_key")),
        "Requests": COUNT,
        "Tokens": TOKENS,
        "Cache hits": PERCENT,
        "Saved": USD,
        "Per million": USD,
        "Median time": MILLISECONDS,
        "95th pct": MILLISECONDS,
        "Value": USD.missing("no price").bar().width(220),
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
    legend="names",
)


def latency(title: str, about: str, timings: str) -> Panel:
    return chart(
        title,
        f"{about} It shows the six models with the most timed requests. {NEEDS_TELEMETRY}",
        f"""
        SELECT bucket, {label("name")} AS series, median AS value
        FROM (
          SELECT *, dense_rank() OVER (ORDER BY timed DESC, name) AS place
          FROM (
            SELECT {BUCKET} AS bucket, toString(canonical_model) AS name,
              quantileExactArray(0.5)({timings}) AS median,
              sum(sum(length({timings}))) OVER (PARTITION BY name) AS timed
            FROM {USAGE}
            WHERE notEmpty({timings})
            GROUP BY bucket, name))
        WHERE place <= 6
        ORDER BY bucket, series""",
        MILLISECONDS,
        style="lines",
        legend="names",
        fields=MODEL_SERIES,
        empty=NO_TELEMETRY,
    )


# Every request is an attempt too, and a failed one has the name of its cause.
ATTEMPTS = f"""(
      SELECT time, '' AS cause, toUInt64(requests) AS attempts FROM {USAGE}
      UNION ALL
      SELECT time, if(category = '', 'unknown', replaceAll(category, '_', ' ')), 1
      FROM errors
      WHERE {EVENTS}
        AND (empty({chosen("model")}) OR has({chosen("model")}, model)
          OR model IN (SELECT model FROM {USAGE} WHERE notEmpty({chosen("model")}))))"""
ABOUT_ERRORS = (
    "Failed attempts, also those that were tried again, as a share of all attempts. "
    "The model filter leaves out those that name no model."
)
RATE = Field({"unit": "percentunit"})

ERRORS = chart(
    "Error rate",
    ABOUT_ERRORS,
    f"""
    SELECT bucket, cause AS series, share AS value
    FROM (
      SELECT {BUCKET} AS bucket, cause, sum(attempts) / sum(sum(attempts)) OVER (PARTITION BY bucket) AS share
      FROM {ATTEMPTS}
      GROUP BY bucket, cause)
    WHERE cause != ''
    ORDER BY bucket, series""",
    RATE,
    legend="names",
    empty="No attempt failed in this range",
)

CAUSES = table(
    "Errors by cause",
    ABOUT_ERRORS,
    f"""
    SELECT cause AS "Cause", failed AS "Attempts", share AS "Rate"
    FROM (SELECT cause, sum(attempts) AS failed, failed / sum(failed) OVER () AS share
      FROM {ATTEMPTS} GROUP BY cause)
    WHERE cause != ''
    ORDER BY failed DESC, cause""",
    {"Cause": NAME, "Attempts": COUNT.width(90), "Rate": RATE.set({"decimals": 2}).width(80)},
    empty="No attempt failed in this range",
).sized(8, 8)

EFFORT = ranking(
    "Value by effort",
    f"The effort level that was asked for. {VALUE}",
    largest("effort", "sum(value_usd)"),
    USD,
)

DASHBOARD = Dashboard(
    "Models",
    "What each model and token class is worth, what the cache saves, and how the API behaves.",
    [
        [TOTALS],
        [MODELS],
        [value_by_model(), CLASSES],
        [HIT_RATE.sized(16), EFFORT],
        Section(
            "Latency and errors",
            [
                [
                    latency("Latency by model", "The median time to the end of an answer.", "durations_ms"),
                    latency("Time to the first token", "The median, by model.", "ttfts_ms"),
                ],
                [ERRORS, CAUSES],
            ],
        ),
    ],
)
