"""The official meter and its forecast, five-hour blocks, hits, and when the usage happens."""

from kit.board import Board
from kit.fields import (
    COUNT,
    ESTIMATE,
    HIDDEN,
    PERCENT,
    SECONDS,
    TEXT,
    TIME,
    TOKENS,
    USD,
    USD_AXIS,
    Field,
    link,
)
from kit.panels import chart, table
from kit.shared import ACCOUNT_WIDE, HOLDER, OF_LIMIT, VALUE, ago, limit_name, whose
from kit.sql import IN_RANGE, SINCE, USAGE, ZONE, account_wide, key, label, matches

WINDOW = whose(limit_name("`window`"))
METER = PERCENT.bar().warns({0.8: "orange", 1: "red"}, base="green").set({"max": 1, "fieldMinMax": False})
NO_READINGS = "No readings: make `tokenledger statusline` Claude Code's status line"

NOW = table(
    "The limits now",
    "What is used is the official meter where that is fresh, else an estimate on the basis named. What 100% "
    "is worth is calibrated from the meter, else learned from hits. Unseen is the share of the meter's rise "
    f"in four weeks that tracked requests do not explain. {ACCOUNT_WIDE}",
    f"""
    SELECT
      {WINDOW} AS "Limit",
      used_percent / 100 AS "Used",
      left_usd AS "Left",
      projected_percent / 100 AS "Heading for",
      runs_out_at AS "Runs out",
      resets_at AS "Resets",
      if(resets_at IS NULL, 'no window is open', concat(basis, ', ', {ago("basis_time")})) AS "Basis",
      limit_usd AS "100% is",
      multiIf(
        limit_basis = 'none' AND calibration = 'unclear', 'the samples disagree',
        limit_basis = 'none', concat('too few samples: ', calibration_samples),
        concat(limit_basis, ' from ', limit_samples, if(limit_basis = 'learned', ' hit', ' sample'),
          if(limit_samples = 1, ', ', 's, '), {ago("limit_time")})) AS "Its basis",
      unseen_share AS "Unseen"
    FROM limit_status
    WHERE {matches("workspace")}
    ORDER BY workspace, account, `window`""",
    {
        "Used": METER.width(220),
        "Left": ESTIMATE.width(70),
        "Heading for": OF_LIMIT.coloured().width(110),
        "Runs out": TIME.warns({1: "red"}).coloured().width(125),
        "Resets": TIME.width(125),
        "Basis": TEXT.width(170),
        "100% is": ESTIMATE.width(85),
        "Its basis": TEXT.width(290),
        "Unseen": PERCENT.warns({0.15: "orange"}).coloured().width(80),
    },
    empty=NO_READINGS,
).sized(height=5)

HISTORY = chart(
    "The official meter",
    f"The percentages that Claude Code gave its status line. Each falls to 0 at its reset. {ACCOUNT_WIDE}",
    f"""
    SELECT at, {WINDOW} AS series, percent / 100 AS value
    FROM (
      SELECT workspace, account, `window`, toDateTime(point.1, 'UTC') AS at, argMax(point.2, time) AS percent
      FROM {account_wide("meter_history")}
      ARRAY JOIN [(time, used_percent), (window_start + 1, 0), (resets_at, 0)] AS point
      WHERE at BETWEEN {SINCE} AND now()
      GROUP BY workspace, account, `window`, at)
    ORDER BY at, series""",
    Field({"unit": "percentunit", "max": 1}),
    style="steps",
    fields={"/five-hour$/": Field().colour("blue"), "/weekly$/": Field().colour("purple")},
)


def leaders(column: str, name: str, most: int) -> str:
    """The first of a list of names and shares, as text."""
    entry = f"concat({name}, ' ', round(100 * x.share), '%')"
    shown = f"arraySlice(arrayFilter(x -> x.share >= 0.01 AND {name} != '', {column}), 1, {most})"
    return f"arrayStringConcat(arrayMap(x -> {entry}, {shown}), ', ')"


MOVERS = table(
    "What moved the meter",
    "The latest 200 windows that had a reading, with shares of the value tracked in each. Click one for "
    f"its sessions. {ACCOUNT_WIDE}",
    f"""
    SELECT
      {WINDOW} AS "Limit",
      resets_at AS "Reset",
      peak_percent / 100 AS "Peak",
      value_usd AS "Tracked",
      {leaders("projects", label("x.name"), 3)} AS "Projects",
      {leaders("models", "replaceOne(x.name, 'claude-', '')", 2)} AS "Models",
      {leaders("sessions", "left(x.name, 8)", 2)} AS "Sessions",
      {key("workspace")} AS workspace_key,
      toString(toUnixTimestamp64Milli(window_start)) AS since_ms,
      toString(toUnixTimestamp64Milli(resets_at)) AS until_ms
    FROM {account_wide("meter_windows")}
    ORDER BY resets_at DESC, workspace, account
    LIMIT 200""",
    {
        "Reset": TIME.width(125).links(
            link("sessions", "Sessions in this window", ("since_ms", "until_ms"), workspace="workspace_key")
        ),
        "Peak": METER.width(200),
        "Tracked": USD.width(90),
        "Projects": TEXT.width(360),
        "Models": TEXT.width(240),
        "Sessions": TEXT.width(240),
        **dict.fromkeys(["workspace_key", "since_ms", "until_ms"], HIDDEN),
    },
    empty=NO_READINGS,
)

LIVE = table(
    "The open block",
    "What is tracked in the five-hour block that is open now. Where it is heading is in The limits now. "
    f"{ACCOUNT_WIDE}",
    f"""
    SELECT
      {HOLDER} AS "Workspace",
      value_usd AS "Used",
      requests AS "Requests",
      block_start AS "Started",
      dateDiff('second', now(), block_end) AS "Resets in"
    FROM blocks_between(since = now('UTC'), until = now('UTC') + 1)
    WHERE block_start <= now() AND {matches("workspace")}
    ORDER BY value_usd DESC, workspace, account""",
    {"Used": USD, "Requests": COUNT, "Started": TIME, "Resets in": SECONDS},
    empty="No block is open",
).sized(height=4)

BLOCKS = chart(
    "Value by block",
    "Each bar is a five-hour block, at its start. Work that was served while the plan was used up is in "
    f"no block, and is shown by the hour. {VALUE} {ACCOUNT_WIDE}",
    f"""
    SELECT at, series, sum(value_usd) AS value
    FROM (
      SELECT toDateTime(block_start, 'UTC') AS at,
        if(limit_hit, 'Hit the limit', 'Within the limit') AS series, value_usd
      FROM {account_wide("blocks")}
      UNION ALL
      SELECT toStartOfHour(time), 'Beyond the plan', value_usd FROM {account_wide("beyond_plan")})
    GROUP BY at, series
    HAVING value IS NOT NULL
    ORDER BY at, series""",
    USD_AXIS,
    fields={
        "Within the limit": Field().colour("blue"),
        "Hit the limit": Field().colour("red"),
        "Beyond the plan": Field().colour("orange"),
    },
)

PAST = table(
    "Past blocks",
    f"The latest 200. Click one for its sessions. {ACCOUNT_WIDE}",
    f"""
    SELECT
      block_start AS "Start",
      block_end AS "Reset",
      {HOLDER} AS "Workspace",
      requests AS "Requests",
      total_tokens AS "Tokens",
      value_at_hit_usd AS "Hit at",
      value_usd AS "Value",
      {key("workspace")} AS workspace_key,
      toString(toUnixTimestamp64Milli(block_start)) AS since_ms,
      toString(toUnixTimestamp64Milli(block_end)) AS until_ms
    FROM {account_wide("blocks")}
    ORDER BY block_start DESC, workspace, account
    LIMIT 200""",
    {
        "Start": TIME.width(125).links(
            link("sessions", "Sessions in this block", ("since_ms", "until_ms"), workspace="workspace_key")
        ),
        "Reset": TIME.width(125),
        "Requests": COUNT,
        "Tokens": TOKENS,
        "Hit at": USD.warns({0: "red"}).coloured(),
        "Value": USD.bar().width(170),
        **dict.fromkeys(["workspace_key", "since_ms", "until_ms"], HIDDEN),
    },
    empty="No blocks in this range",
)

HITS = table(
    "Limit hits",
    f"Every kind of limit, with repeated notices counted once. {ACCOUNT_WIDE}",
    f"""
    SELECT
      time AS "Time",
      {whose(limit_name("kind"))} AS "Limit",
      dateDiff('second', time, resets_at) AS "Wait",
      {label("project")} AS "Project"
    FROM limit_hits
    WHERE {IN_RANGE} AND {matches("workspace")}
    ORDER BY time DESC
    LIMIT 200""",
    {"Time": TIME.width(125), "Wait": SECONDS},
    empty="No limit was hit in this range",
)

HOURS = [f"{hour:02}" for hour in range(24)]
HOUR_COLUMNS = ",\n      ".join(f'sumIf(usd, hour = {int(hour)}) AS "{hour}"' for hour in HOURS)
HEAT = Field(
    {
        "unit": "currencyUSD",
        "decimals": 0,
        "min": 0,
        "noValue": " ",
        "color": {"mode": "continuous-blues"},
        "custom.cellOptions": {"type": "color-background", "mode": "basic"},
        "custom.align": "center",
        "custom.minWidth": 50,
    }
)
WEEK = table(
    "Value by hour of the week",
    f"Added up over the range, in your time zone. {VALUE}",
    f"""
    SELECT
      ['Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat', 'Sun'][weekday] AS "Day",
      {HOUR_COLUMNS}
    FROM (
      SELECT toDayOfWeek(time, 0, {ZONE}) AS weekday, toHour(time, {ZONE}) AS hour, sum(value_usd) AS usd
      FROM {USAGE}
      GROUP BY weekday, hour)
    GROUP BY weekday
    ORDER BY weekday""",
    {"Day": TEXT.width(60), "/^[0-9]+$/": HEAT},
)

BOARD = Board(
    "Limits",
    "How near each limit you are, what moved the meter, and how past blocks went.",
    [[NOW], [HISTORY], [MOVERS], [LIVE], [BLOCKS], [PAST.sized(15), HITS], [WEEK]],
    days=14,
)
