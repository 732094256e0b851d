"""The limits now and where they are heading, the official meter, five-hour blocks and hits."""

from kit.dashboard import Dashboard, Section
from kit.fields import ESTIMATE, HIT, NAME, PERCENT, SECONDS, TEXT, TIME, USD, USD_AXIS, Field, link
from kit.panels import PLAIN_LEGEND, Panel, chart, projection, table
from kit.shared import METER, OF_LIMIT, USED
from kit.sql import (
    ACCOUNT_FILTERS,
    IN_RANGE,
    LATEST,
    NOW,
    OF_ACCOUNTS,
    SINCE,
    key,
    label,
    of_accounts,
    range_keys,
)
from kit.wording import VALUE, ago, limit_name, whose

WINDOW = whose(limit_name("`window`"))
CHOSEN_HITS = f"{IN_RANGE} AND {OF_ACCOUNTS}"
COLOURS = {"five_hour": "blue", "seven_day": "purple"}
SHARE = Field({"unit": "percentunit", "max": 1})
NO_READINGS = "No readings of the meter. On a plan, `tokenledger setup` records them. An API key has none"

STATUS = table(
    "The limits now",
    "What is used is the official meter where that is fresh, else an estimate on the basis named. What 100% "
    "is worth is calibrated from the meter, else learned from hits. Unseen is the share of the meter's rise "
    "in four weeks that tracked requests do not explain.",
    f"""
    SELECT
      {WINDOW} AS "Limit",
      {USED} AS "Used",
      tracked_usd AS "Tracked",
      left_usd AS "Left",
      projected_percent / 100 AS "Heading for",
      runs_out_at AS "Runs out",
      resets_at AS "Resets",
      if(resets_at IS NULL, 'no window is open', concat(basis, ', ', {ago("basis_time")})) AS "Basis",
      limit_usd AS "100% is",
      multiIf(
        tracked_usd IS NULL AND resets_at IS NOT NULL, 'only some models count',
        limit_basis = 'none' AND calibration = 'unclear', 'the samples disagree',
        limit_basis = 'none', concat('too few samples: ', calibration_samples),
        concat(limit_basis, ' from ', limit_samples, if(limit_basis = 'learned', ' hit', ' sample'),
          if(limit_samples = 1, ', ', 's, '), {ago("limit_time")})) AS "Its basis",
      unseen_share AS "Unseen"
    FROM limit_status
    WHERE {OF_ACCOUNTS}
    ORDER BY workspace, account, `window`""",
    {
        "Used": METER.width(180),
        "Tracked": USD.width(85),
        "Left": ESTIMATE.width(70),
        "Heading for": OF_LIMIT.coloured().width(110),
        "Runs out": TIME.warns({1: "red"}).coloured().width(125),
        "Resets": TIME.width(125),
        "Basis": TEXT.width(170),
        "Its basis": TEXT.width(290),
        "100% is": ESTIMATE.width(85),
        "Unseen": PERCENT.warns({0.15: "orange"}).coloured().width(80),
    },
    empty=NO_READINGS,
).sized(height=5)


def heading(title: str, window: str, clock: str) -> Panel:
    """The window that is open, from its start to its reset."""
    return projection(
        title,
        "The window that is open now, whatever the range. The projection keeps the present pace until the "
        "limit runs out or resets. Of several accounts, the one nearest this limit.",
        f"""
        WITH
          toUnixTimestamp64Milli(assumeNotNull(window_start)) AS opens,
          toUnixTimestamp64Milli(assumeNotNull(resets_at)) AS closes,
          least(toUnixTimestamp64Milli(now64()), closes) AS latest
        SELECT
          point.1 AS at,
          max(point.2) / 100 AS "Used",
          max(point.3) / 100 AS "Projected",
          max(point.4) / 100 AS "Limit",
          max(point.5) / 100 AS "Limit hit",
          trimRight(any(holder), ': ') AS "Account"
        FROM (
          SELECT *, {whose("''")} AS holder
          FROM limit_status
          WHERE `window` = '{window}' AND resets_at IS NOT NULL AND used_percent IS NOT NULL AND {OF_ACCOUNTS}
          ORDER BY used_percent DESC, workspace, account
          LIMIT 1) AS status
        LEFT ANY JOIN (
          SELECT workspace, account, groupArray((toUnixTimestamp64Milli(time), percent, is_hit)) AS seen
          FROM (
            SELECT workspace, account, time, toFloat64(used_percent) AS percent, false AS is_hit
            FROM {of_accounts("meter_history", since=f"{NOW} - INTERVAL 7 DAY", until=NOW)}
            WHERE `window` = '{window}' AND resets_at > now()
            UNION ALL
            SELECT workspace, account, time, 100, true
            FROM limit_hits
            WHERE kind = '{window}' AND time >= now() - INTERVAL 7 DAY AND {OF_ACCOUNTS})
          GROUP BY workspace, account) AS past USING (workspace, account)
        ARRAY JOIN arrayConcat(
          [(opens, 0, NULL, 100, NULL), (latest, used_percent, used_percent, NULL, NULL),
            (closes, NULL, if(runs_out_at IS NULL, least(100, ifNull(projected_percent, used_percent)), NULL),
              100, NULL),
            (ifNull(toUnixTimestamp64Milli(runs_out_at), closes), NULL, if(runs_out_at IS NULL, NULL, 100),
              NULL, NULL)],
          arrayMap(it -> (it.1, it.2, NULL, NULL, if(it.3, 100, NULL)),
            arrayFilter(it -> it.1 BETWEEN opens AND latest, seen))) AS point
        GROUP BY at
        ORDER BY at""",
        SHARE,
        {
            "at": Field({"unit": f"time:{clock}"}),
            "Used": TEXT.colour(COLOURS[window]).set({"custom.fillOpacity": 15}),
            "Projected": TEXT.colour(COLOURS[window]).dashed(),
            "Limit": TEXT.colour("red").dashed().set({"custom.lineWidth": 1}),
            "Limit hit": HIT,
        },
        empty="This needs an open window of a plan, and a limit that is known",
    )


HISTORY = chart(
    "The official meter",
    "The percentages that Claude Code gave its status line, or Codex wrote in its files. Each falls to 0 at "
    "its reset, and a dot is a hit. Of many accounts, it shows the four whose meters read highest on "
    "average.",
    f"""
    SELECT * FROM (
      SELECT at, {WINDOW} AS series, percent / 100 AS value
      FROM (
        SELECT workspace, account, `window`, toDateTime(greatest(point.1, {SINCE}), 'UTC') AS at,
          argMax(point.2, (point.1, time)) AS percent
        FROM (
          SELECT *, dense_rank() OVER (ORDER BY usual DESC, workspace, account) AS place
          FROM (
            SELECT *, avg(used_percent) OVER (PARTITION BY workspace, account) AS usual
            -- Where the meter stood at the start may have been read up to a week before.
            FROM {of_accounts("meter_history", since=f"{SINCE} - INTERVAL 7 DAY")}
            WHERE resets_at > {SINCE}))
        ARRAY JOIN [(time, used_percent), (window_start + 1, 0), (resets_at, 0),
          (if(resets_at > {LATEST}, {LATEST}, time), used_percent)] AS point
        WHERE place <= 4 AND point.1 <= {LATEST}
        GROUP BY workspace, account, `window`, at)
      UNION ALL
      SELECT DISTINCT toDateTime(time, 'UTC'), 'Limit hit', 1 FROM limit_hits WHERE {CHOSEN_HITS})
    ORDER BY at, series""",
    SHARE,
    style="steps",
    legend="names",
    fields={
        "/^five-hour$/": TEXT.colour(COLOURS["five_hour"]),
        "/^weekly$/": TEXT.colour(COLOURS["seven_day"]),
        "Limit hit": HIT,
    },
    empty=NO_READINGS,
)


def leaders(column: str, name: str, most: int) -> str:
    """The first of a list of names and shares, as text."""
    entry = f"concat({name}, ' ', round(100 * x.share), '%')"
    shown = f"arraySlice(arrayFilter(x -> x.share >= 0.01 AND {name} != '', {column}), 1, {most})"
    return f"arrayStringConcat(arrayMap(x -> {entry}, {shown}), ', ')"


MOVERS = table(
    "What moved the meter",
    "The latest 200 windows that had a reading, with shares of the value tracked in each. Click one for "
    "its sessions.",
    f"""
    SELECT
      {WINDOW} AS "Limit",
      resets_at AS "Reset",
      peak_percent / 100 AS "Peak",
      value_usd AS "Tracked",
      {leaders("projects", label("x.name"), 3)} AS "Projects",
      {leaders("models", "replaceOne(x.name, 'claude-', '')", 2)} AS "Models",
      {key("workspace")} AS workspace_key,
      {key("account")} AS account_key,
      {range_keys("window_start", "resets_at")}
    FROM {of_accounts("meter_windows")}
    ORDER BY resets_at DESC, workspace, account
    LIMIT 200""",
    {
        "Reset": TIME.width(125).links(
            link(
                "sessions",
                "Sessions in this window",
                has_range=True,
                workspace="workspace_key",
                account="account_key",
            )
        ),
        "Peak": METER.width(200),
        "Tracked": USD.width(90),
        "Projects": TEXT.width(420),
    },
    empty=NO_READINGS,
)

BLOCK_SERIES = """if(sender = 'codex', if(limit_hit, 'Codex: hit the limit', 'Codex: within the limit'),
          if(limit_hit, 'Hit the limit', 'Within the limit'))"""

BLOCKS = chart(
    "Value by block",
    "Each bar is a five-hour block, at its start. Work that was served while the plan was used up is in "
    f"no block, and is shown by the hour. {VALUE}",
    f"""
    SELECT at, series, sum(value_usd) AS value
    FROM (
      SELECT toDateTime(block_start, 'UTC') AS at,
        {BLOCK_SERIES} AS series, value_usd
      FROM {of_accounts("blocks")}
      UNION ALL
      SELECT toStartOfHour(time),
        if((workspace, account) IN (SELECT workspace, account FROM account_names WHERE sender = 'codex'),
          'Codex: beyond the plan', 'Beyond the plan'),
        value_usd
      FROM {of_accounts("beyond_plan")})
    GROUP BY at, series
    HAVING value IS NOT NULL
    ORDER BY at, series""",
    USD_AXIS,
    fields={
        "Within the limit": Field().colour("blue"),
        "Hit the limit": Field().colour("red"),
        "Beyond the plan": Field().colour("orange"),
        "Codex: within the limit": Field().colour("green"),
        "Codex: hit the limit": Field().colour("purple"),
        "Codex: beyond the plan": Field().colour("yellow"),
    },
)
BLOCKS.body["options"]["legend"] |= PLAIN_LEGEND

HITS = table(
    "Limit hits",
    "The latest 200, of every kind of limit, with repeated notices counted once.",
    f"""
    SELECT
      time AS "Time",
      {whose(limit_name("kind"))} AS "Limit",
      dateDiff('second', time, resets_at) AS "Wait",
      {label("project")} AS "Project"
    FROM limit_hits
    WHERE {CHOSEN_HITS}
    ORDER BY time DESC
    LIMIT 200""",
    {"Time": TIME.width(125), "Wait": SECONDS, "Project": NAME},
    empty="No limit was hit in this range",
).sized(9, 8)

DASHBOARD = Dashboard(
    "Limits",
    "How near each limit you are, where it is heading, and how past windows went.",
    [
        [STATUS],
        [heading("These five hours", "five_hour", "HH:mm"), heading("This week", "seven_day", "ddd HH:mm")],
        Section("In this range", [[HISTORY], [BLOCKS, HITS], [MOVERS]]),
    ],
    filters=ACCOUNT_FILTERS,
    days=14,
    refresh="30s",
)
