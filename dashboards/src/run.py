"""Where the time of one session or run went."""

from kit.board import Board, variable
from kit.fields import COUNT, FAULTS, MILLISECONDS, TEXT, TIME, TOKENS, USD, Field, link
from kit.panels import Panel, chart, stat, table
from kit.shared import VALUE
from kit.sql import SINCE, UNTIL, between, chosen, key, label

NOT_AVAILABLE = "not available"
NEEDS_NOTES = "Recorded with `tokenledger note`"
DURATION = MILLISECONDS.set({"decimals": 1})
STATES = {"Model": "blue", "Tools": "green", "Waiting for the user": "yellow", "Other": "#8e8e8e"}
PHASE_COLOURS = {
    "plan": "super-light-blue",
    "build": "purple",
    "review": "super-light-green",
    "other": "text",
}

# A run's value lists the runs and sessions below it. A session's is its id, which links can give.
SUBJECT = variable(
    "session",
    f"""
    SELECT {key("arrayStringConcat(ids, ',')")} AS value,
      concat(if(kind = 'run', 'run', {label("project")}), ' ', left(id, 8)) AS text
    FROM {between("timelines")}
    ORDER BY last_seen DESC, id
    LIMIT 1000""",
    many=False,
) | {"label": "Session or run"}
IDS = f"arrayStringConcat(CAST({chosen('session')} AS Array(String)))"


def view(name: str) -> str:
    filters = f"map('workspace', {chosen('workspace')}, 'id', splitByChar(',', {IDS}))"
    return f"{name}_between(since = {SINCE}, until = {UNTIL},\n      filters = {filters})"


WHOLE = f"FROM {view('timeline')}\n    WHERE slice = 0\n    ORDER BY wall_ms DESC\n    LIMIT 1"

SPLIT = stat(
    "Where the time went",
    "Model, tools, waiting and other add up to the wall clock; overlapping spans count once. Glue is the "
    "time outside every subagent. Only what is in the range counts: click a figure to fit the range to it.",
    f"""
    SELECT
      wall_ms AS "Wall clock",
      if(over_budget, wall_ms - budget_ms, 0) AS "Over budget by",
      model_ms AS "Model",
      tool_ms AS "Tools",
      waiting_ms AS "Waiting for the user",
      other_ms AS "Other",
      glue_ms AS "Glue",
      missing_transcripts AS "Missing transcripts",
      {key(IDS)} AS session_key,
      toString(toUnixTimestamp64Milli(started_at) - 1000) AS since_ms,
      toString(toUnixTimestamp64Milli(ended_at) + 1000) AS until_ms
    {WHOLE}""",
    {
        "/.*/": DURATION.missing(NOT_AVAILABLE).links(
            link("run", "Fit the range to this run", ("since_ms", "until_ms"), session="session_key")
        ),
        "Over budget by": Field().warns({1: "orange"}),
        **{name: Field().colour(colour) for name, colour in STATES.items()},
        "Missing transcripts": FAULTS,
    },
    empty="Nothing was recorded in this range",
)

TIMELINE = chart(
    "Timeline",
    "The wall clock in 240 equal slices. A moment is the model's if any request was in flight, else a "
    "tool's if any was running.",
    f"""
    SELECT
      started_at AS time,
      model_ms AS "Model",
      tool_ms AS "Tools",
      waiting_ms AS "Waiting for the user",
      other_ms AS "Other"
    FROM {view("timeline")}
    WHERE slice > 0 AND wall_ms > 0
    ORDER BY time""",
    MILLISECONDS,
    fields={name: Field().colour(colour) for name, colour in STATES.items()},
).sized(height=7)

LANES = chart(
    "Subagents at work",
    "One line for each, from its start to its last sign of life, in the colour of its phase.",
    f"""
    SELECT time, concat(hop, ' (', phase, ')') AS series, max(lane) AS value
    FROM (
      SELECT *, row_number() OVER (ORDER BY started_at DESC, hop) AS lane
      FROM {view("timeline_hops")})
    ARRAY JOIN [started_at, ended_at] AS time
    GROUP BY time, series
    ORDER BY time, series""",
    COUNT,
    style="lines",
    fields={rf"/\({phase}\)$/": Field().colour(colour) for phase, colour in PHASE_COLOURS.items()},
).sized(height=7)
# Both charts span the whole width and have only a time axis, so that they line up.
TIME_AXIS = Field({"custom.axisPlacement": "auto"}).override("time") | {
    "matcher": {"id": "byType", "options": "time"}
}
for panel, style in (TIMELINE, {"barWidthFactor": 1}), (LANES, {"lineWidth": 8, "showPoints": "never"}):
    panel.body["fieldConfig"]["defaults"]["custom"] |= style | {"axisPlacement": "hidden"}
    panel.body["fieldConfig"]["overrides"].append(TIME_AXIS)
    panel.body["options"]["legend"] = {"showLegend": True, "displayMode": "list", "placement": "bottom"}
LANES.body["options"]["tooltip"] = {"mode": "single", "sort": "none"}

HOPS = table(
    "Subagents",
    "In order. One that was sent back to work has a row for each stretch.",
    f"""
    SELECT
      hop AS "Subagent",
      phase AS "Phase",
      started_at AS "Started",
      arrayStringConcat(arrayFilter(remark -> remark != '', [
        if(ifNull(finished, true), '', 'UNFINISHED'),
        if(shape = 'background', shape, ''),
        if(resumed > 0, 'resumed', ''),
        if(parent_hop = '', '', concat('in ', parent_hop))]), ', ') AS "Remarks",
      duration_ms AS "Took"
    FROM {view("timeline_hops")}
    ORDER BY started_at, hop
    LIMIT 2000""",
    {
        "Phase": TEXT.width(90),
        "Started": TIME.set({"unit": "time:HH:mm:ss"}).width(100),
        "Took": DURATION.bar().width(240),
    },
    empty="No subagents were reported",
).sized(16, 8)

PHASES = table(
    "Phases",
    "By the agent's type, as the receiver's `phases` setting maps it. Overlapping subagents count once.",
    f"""
    SELECT phase AS "Phase", count() AS "Subagents", any(phase_ms) AS "Time"
    FROM {view("timeline_hops")}
    GROUP BY workspace, phase
    ORDER BY indexOf(['plan', 'build', 'review', 'other'], phase)""",
    {"Subagents": COUNT.width(100), "Time": DURATION.bar().width(220)},
    empty="No subagents were reported",
).sized(height=8)

TOOLS = table(
    "Tool calls",
    "By tool. The rows in brackets are among the shell's calls: tests, and the programs that you named.",
    f"""
    SELECT
      multiIf(kind = 'tool', name, kind = 'test', '(test runs)', concat('(runs of ', name, ')')) AS "Tool",
      calls AS "Calls",
      failures AS "Failed",
      duration_ms AS "Time"
    FROM {view("timeline_tools")}
    ORDER BY kind = 'tool', duration_ms DESC, name""",
    {"Calls": COUNT.width(80), "Failed": COUNT.width(80), "Time": DURATION.bar().width(240)},
    empty="No tool calls were reported",
).sized(14, 11)

FILES = table(
    "Files read most often",
    "Only a salted hash of the path leaves a machine. There, `tokenledger report run` shows the names.",
    f"""
    SELECT file_id AS "Hash of the path", reads AS "Reads", bytes AS "Size", tokens AS "Estimated tokens"
    FROM {view("timeline_files")}
    ORDER BY reads DESC, tokens DESC, file_id
    LIMIT 100""",
    {"Reads": COUNT.width(80), "Size": Field({"unit": "decbytes"}).width(100), "Estimated tokens": TOKENS},
    empty="No reads were reported",
)


def value_by(dimension: str) -> Panel:
    return table(
        f"Value by {dimension}",
        f"{VALUE} A * marks a row that has some.",
        f"""
        SELECT concat({label("name")}, if(unpriced_calls > 0, ' *', '')) AS "Name",
          total_tokens AS "Tokens", value_usd AS "Value"
        FROM {view("timeline_costs")}
        WHERE dimension = '{dimension}'
        ORDER BY value_usd DESC, name""",
        {"Tokens": TOKENS.width(95), "Value": USD.width(80)},
        empty=NOT_AVAILABLE,
    ).sized(height=7)


ISSUES = table(
    "Issues",
    f"{NEEDS_NOTES}. An unfinished issue's window stays open.",
    f"""
    SELECT
      issue AS "Issue",
      size AS "Size",
      if(finished_at IS NULL, 'open', status) AS "Status",
      arrayStringConcat(arrayMap(
        (phase, ms) -> concat(phase, ifNull(concat(' ', toString(round(ms / 60000, 1)), ' min'), '')),
        phases, phase_ms), ', ') AS "Phases",
      duration_ms AS "Took"
    FROM {view("timeline_issues")}
    ORDER BY started_at, issue""",
    {
        "Issue": TEXT.width(120),
        "Size": TEXT.width(70),
        "Status": TEXT.width(90),
        "Took": DURATION.bar().width(220),
    },
    empty=f"No issues. {NEEDS_NOTES}",
).sized(16, 8)

SIZES = table(
    "Sizes",
    "A suggested score is the median relative to m = 2. It needs two sizes, m among them, with two "
    "finished issues each.",
    f"""
    SELECT size AS "Size", samples AS "Samples", median_ms AS "Median", score AS "Score"
    FROM {view("timeline_sizes")}
    ORDER BY median_ms, size""",
    {"Samples": COUNT, "Median": DURATION, "Score": COUNT.missing("insufficient samples").width(160)},
    empty="No issues",
).sized(height=8)

WAVES = table(
    "Waves",
    "Barrier idle time is the sum of the wave's length less each issue's.",
    f"""
    SELECT wave AS "Wave", arrayStringConcat(issues, ', ') AS "Issues", wall_ms AS "Wall clock",
      slowest_issue AS "Slowest", idle_ms AS "Barrier idle"
    FROM {view("timeline_waves")}
    ORDER BY wave""",
    {
        "Wave": COUNT.width(70),
        "Slowest": TEXT.width(120),
        **dict.fromkeys(["Wall clock", "Barrier idle"], DURATION.width(120)),
    },
    empty="No waves",
).sized(16, 6)

FENCES = table(
    "Fence hits",
    "Issues whose files overlapped with other work.",
    f"""
    SELECT issue AS "Issue", length(overlap) AS "Files", action AS "Action"
    FROM {view("timeline_fences")}
    ORDER BY time, issue""",
    {"Files": COUNT},
    empty="No fence hits",
).sized(height=6)

BOARD = Board(
    "Run",
    "Where the time of one session or run went. The model filter does not apply.",
    [
        [SPLIT],
        [TIMELINE],
        [LANES],
        [HOPS, PHASES],
        [TOOLS, FILES],
        [value_by(dimension) for dimension in ("role", "model", "issue", "size")],
        [ISSUES, SIZES],
        [WAVES, FENCES],
    ],
    variables=[SUBJECT],
    days=2,
)
