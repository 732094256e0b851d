"""Five-hour blocks, the limit learned from hits, and when the usage happens."""

from kit.board import Board
from kit.fields import COUNT, HIDDEN, SECONDS, TEXT, TIME, TOKENS, USD, USD_AXIS, Field, link
from kit.panels import chart, stat, table
from kit.shared import ACCOUNT_WIDE, LIVE_BLOCK, OF_LIMIT, VALUE
from kit.sql import IN_RANGE, USAGE, ZONE, account_wide, key, label, matches

LIVE = stat(
    "The open block",
    "The five-hour block that is open now, and where its pace leads by the reset. The limit is the one "
    f"learned from the hits in the range. {ACCOUNT_WIDE}",
    f"""
    SELECT
      value_usd AS "Used",
      value_usd / limit_usd AS "Of the limit",
      usd_per_hour AS "Per hour",
      projected_usd AS "Projected",
      projected_usd / limit_usd AS "Heading for",
      seconds_left AS "Resets in"
    FROM {LIVE_BLOCK}""",
    {
        "Used": USD,
        "Of the limit": OF_LIMIT,
        "Per hour": USD,
        "Projected": USD,
        "Heading for": OF_LIMIT,
        "Resets in": SECONDS,
    },
    empty="No block is open",
)

LEARNED = table(
    "Learned limit",
    "Each five-hour hit in the range is a sample: its block's value up to the hit. The cautious figure is "
    f"their 10th percentile. Use that is not tracked makes a sample too low. {ACCOUNT_WIDE}",
    f"""
    SELECT workspace AS "Workspace", median_usd AS "Median", p10_usd AS "Cautious", samples AS "Samples"
    FROM {account_wide("learned_limits")}
    ORDER BY workspace""",
    {"Median": USD, "Cautious": USD, "Samples": COUNT},
    empty="No hit in this range to learn from",
).sized(8, 4)

BLOCKS = chart(
    "Value by block",
    f"Each bar is a five-hour block, at its start. {VALUE} {ACCOUNT_WIDE}",
    f"""
    SELECT
      block_start,
      sumIf(value_usd, NOT limit_hit) AS "Within the limit",
      sumIf(value_usd, limit_hit) AS "Hit the limit"
    FROM {account_wide("blocks")}
    GROUP BY block_start
    ORDER BY block_start""",
    USD_AXIS,
    fields={"Within the limit": Field().colour("blue"), "Hit the limit": Field().colour("red")},
)

PAST = table(
    "Past blocks",
    f"The latest 200. Click one for its sessions. {ACCOUNT_WIDE}",
    f"""
    SELECT
      block_start AS "Start",
      block_end AS "Reset",
      workspace AS "Workspace",
      requests AS "Requests",
      total_tokens AS "Tokens",
      value_at_hit_usd AS "Hit at",
      value_usd AS "Value",
      {key("workspace")} AS workspace_key,
      toString(toUnixTimestamp64Milli(block_start)) AS since_ms,
      toString(toUnixTimestamp64Milli(block_end)) AS until_ms
    FROM {account_wide("blocks")}
    ORDER BY block_start DESC, workspace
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
      replaceAll(kind, '_', ' ') AS "Limit",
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
    "How near the five-hour limit you are, and how past blocks went.",
    [[LIVE, LEARNED], [BLOCKS], [PAST.sized(15), HITS], [WEEK]],
)
