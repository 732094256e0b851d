"""Where the time of one session or run went."""

from kit.dashboard import Dashboard, Section, variable
from kit.fields import COUNT, FAULTS, GREY, MILLISECONDS, MODEL, TEXT, TIME, TOKENS, USD, Field, link
from kit.panels import LABEL_WIDTH, Panel, chart, lanes, stat, table
from kit.requests import request_table
from kit.shared import run_value
from kit.sql import PEOPLE_FILTERS, SINCE, UNTIL, between, chosen, key, label, range_keys, the_chosen
from kit.wording import VALUE, local, phrases

NEEDS_NOTES = "Recorded with `tokenledger note`"
DURATION = MILLISECONDS.set({"decimals": 1})
CLOCK = Field({"unit": "dthms"}).missing("not reported")
STATES = {"Model": "blue", "Tools alone": "green", "Waiting for you": "yellow", "Other": GREY}
PHASES = {
    "plan": "super-light-blue",
    "build": "purple",
    "review": "super-light-green",
    "other": "dark-purple",
}
PHASE = TEXT.states(PHASES).width(90)

# They narrow the list of sessions and runs.
FILTERS = (*PEOPLE_FILTERS, "sender", "machine", "project")
NAME = phrases(
    "if(kind = 'run', concat('run of ', if(agent = '', 'an agent', agent)), project)",
    local("first_seen", "%b %d, %R"),
    "if(title != '', title, left(id, 8))",
)
# A run's value lists the runs and sessions below it. A session's is its id, which links can give.
SUBJECT = variable(
    "session",
    f"""
    SELECT {key(f"if(kind = 'run', {run_value('ids')}, id)")} AS value, {NAME} AS text
    FROM {between("timelines", FILTERS)} AS t
    LEFT ANY JOIN (
      SELECT workspace, session_id AS id, title, '' AS agent FROM session_titles
      UNION ALL
      SELECT workspace, run_id, '', agent FROM merged_runs) AS named USING (workspace, id)
    ORDER BY last_seen DESC, id
    LIMIT 1000""",
    many=False,
) | {"label": "Session or run"}
IDS = the_chosen("session")
ID_LIST = f"splitByChar(',', {IDS})"


def is_covered(column: str) -> str:
    return f"{column} != '' AND has({ID_LIST}, {column})"


def view(name: str) -> str:
    filters = f"map('workspace', {chosen('workspace')}, 'id', {ID_LIST})"
    return f"{name}_between(since = {SINCE}, until = {UNTIL},\n      filters = {filters})"


WHOLE = f"(SELECT * FROM {view('timeline')} WHERE slice = 0 ORDER BY wall_ms DESC LIMIT 1)"


def parts(columns: dict[str, str]) -> str:
    """Parts of the total in whole seconds. Their running sums are rounded, so that they still add up."""
    selected, before = [], "0"
    for name, column in columns.items():
        so_far = f"{before} + ifNull({column}, 0)"
        seconds = f"intDiv({so_far} + 500, 1000) - intDiv({before} + 500, 1000)"
        selected.append(f'if({column} IS NULL, NULL, {seconds}) AS "{name}"')
        before = so_far
    return ",\n      ".join(selected)


STATE_COLUMNS = dict(zip(STATES, ["model_ms", "tool_ms", "waiting_ms", "other_ms"], strict=True))

SPLIT = stat(
    "Where the time went",
    "The four parts add up to the total, since things that overlap count once: a tool that runs beside a "
    "request is the model's time. What a program does not report is under Other. "
    "Only what is in the range counts: click the total to fit the range to it.",
    f"""
    SELECT
      intDiv(wall_ms + 500, 1000) AS "Total",
      {parts(STATE_COLUMNS)},
      {key(IDS)} AS session_key,
      {range_keys("least(started_at, began) - 1", "greatest(ended_at, ended) + 2", may_go_on=True)}
    FROM {WHOLE} AS part
    CROSS JOIN (
      SELECT minOrNull(time) - 60 AS began, maxOrNull(last_time) + 60 AS ended
      FROM usage_names
      WHERE {is_covered("session_id")}) AS sessions""",
    {
        "Total": CLOCK.links(
            link("run", "Fit the range to all of it", has_range=True, session="session_key")
        ),
        **{name: CLOCK.colour(colour) for name, colour in STATES.items()},
    },
    empty="Nothing was recorded in this range",
).sized(17)

DELEGATED = stat(
    "The same time, by who worked",
    "These two add up to the total as well. Subagents that overlap count once.",
    f"""
    SELECT {parts({"Subagents": "subagent_ms", "Main thread alone": "glue_ms"})}
    FROM {WHOLE}""",
    {"Subagents": CLOCK, "Main thread alone": CLOCK},
)

TIMELINE = chart(
    "Timeline",
    "The share of each moment, in 240 slices. A moment is the model's if any request was in flight, else a "
    "tool's if any was running.",
    f"""
    SELECT started_at AS time, {", ".join(f'{column} AS "{name}"' for name, column in STATE_COLUMNS.items())}
    FROM {view("timeline")}
    WHERE slice > 0 AND wall_ms > 0
    ORDER BY time""",
    MILLISECONDS,
    legend="names",
    fields={name: Field().colour(colour) for name, colour in STATES.items()},
).sized(height=7)
TIMELINE.body["fieldConfig"]["defaults"]["custom"] |= {
    "barWidthFactor": 1,
    "stacking": {"mode": "percent", "group": "A"},
    "axisWidth": LABEL_WIDTH,
    "axisLabel": "Share of the time",
}

LANES = lanes(
    "Subagents at work",
    "A lane for each type of subagent, in the colour of its phase, from its start to its last sign of life.",
    f"""
    SELECT time, agent_type AS series, if(running > 0, indexOf({list(PHASES)}, phase), NULL) AS value
    FROM (
      SELECT time, agent_type, any(phase) AS phase,
        sum(sum(event.2)) OVER (PARTITION BY agent_type ORDER BY time) AS running
      FROM (
        SELECT agent_type, any(phase) AS phase, groupArray((started_at, ended_at)) AS spans,
          groupUniqArrayArray(arrayConcat(spans.1, spans.2)) OVER () AS times
        FROM {view("timeline_hops")}
        GROUP BY agent_type)
      -- Grafana ends a lane's bar at any time for which the lane has no value.
      ARRAY JOIN arrayConcat(arrayMap(at -> (at, 0), times), arrayMap(span -> (span.1, 1), spans),
        arrayMap(span -> (span.2, -1), spans)) AS event
      GROUP BY event.1 AS time, agent_type)
    ORDER BY time, series""",
    PHASES,
    empty="No subagents were reported",
)

MISSING = table(
    "Missing transcripts",
    "Telemetry or a parent told of them, but no exporter has sent them.",
    f"""
    SELECT concat('Transcripts that are missing: ', missing_transcripts,
      '. Some of their time is under Other, and their value may be too low.') AS "Remark"
    FROM {WHOLE}
    WHERE missing_transcripts > 0""",
    {"Remark": TEXT.wrapped()},
    empty="None is missing",
).sized(height=3)
MISSING.body["options"]["showHeader"] = False

STARTED = TIME.set({"unit": "time:HH:mm:ss"}).width(100)
THREAD = "if(thread = '', 'Main thread', thread)"

RETRIES = table(
    "Retries",
    "Requests that had failed attempts. The time runs from the first attempt to the one that was answered. "
    "Without telemetry it runs to the answer's first line, so it can be too long.",
    f"""
    SELECT started_at AS "Started", arrayStringConcat(causes, ', ') AS "Cause", failures AS "Failed",
      outcome AS "In the end", duration_ms AS "Time lost"
    FROM {view("timeline_retries")}
    ORDER BY duration_ms DESC, started_at
    LIMIT 200""",
    {
        "Started": STARTED,
        "Failed": COUNT.width(70),
        "In the end": TEXT.width(100),
        "Time lost": DURATION.width(100),
    },
    empty="No failed attempt was reported",
).sized(11, 6)

LOOPS = table(
    "Loops",
    "One call or a short cycle, made many times in a row in one thread: on the same file, running tests, "
    "failing, in replies of like length, or 50 calls and more. The value is that of the requests that "
    "asked for them.",
    f"""
    SELECT
      arrayStringConcat(arrayMap(
        (tool, program, file_id) -> concat(tool, multiIf(file_id != '', ' (one file)', program != '',
          concat(' (', program, ')'), '')), tools, programs, file_ids), ' then ') AS "Loop",
      rounds AS "Times", {THREAD} AS "In", started_at AS "Started", duration_ms AS "Took",
      value_usd AS "Value"
    FROM {view("timeline_loops")}
    ORDER BY value_usd DESC, started_at
    LIMIT 200""",
    {
        "Times": COUNT.width(70),
        "In": TEXT.width(120),
        "Started": STARTED,
        "Took": DURATION.width(90),
        "Value": USD.width(90),
    },
    empty="No loop was found",
).sized(height=6)

TURNS = table(
    "Slowest turns",
    "A turn is the work after a prompt. Its time is that in which a request or a tool ran.",
    f"""
    SELECT started_at AS "Started", requests AS "Requests", tool_calls AS "Tool calls", value_usd AS "Value",
      duration_ms AS "Working"
    FROM {view("timeline_turns")}
    ORDER BY duration_ms DESC, started_at
    LIMIT 25""",
    {
        "Started": STARTED,
        **dict.fromkeys(["Requests", "Tool calls"], COUNT.width(90)),
        "Value": USD.width(90),
        "Working": DURATION.bar(),
    },
    empty="No prompt was reported",
).sized(11, 8)

SLOWEST = table(
    "Slowest calls",
    "Requests and tool calls. Calls that only wait for you or for a subagent are left out.",
    f"""
    SELECT multiIf(kind = 'request', concat('Request to ', name), is_test, concat(name, ' (tests)'), name)
        AS "Call", {THREAD} AS "In", started_at AS "Started", duration_ms AS "Took"
    FROM {view("timeline_durations")}
    ORDER BY duration_ms DESC, started_at, name
    LIMIT 25""",
    {"In": TEXT.width(120), "Started": STARTED, "Took": DURATION.bar().width(180)},
    empty="No call has a known time",
).sized(height=8)

HOPS = table(
    "Subagents",
    "In order. One that was sent back to work has a row for each stretch.",
    f"""
    SELECT
      hop AS "Subagent",
      phase AS "Phase",
      started_at AS "Started",
      arrayStringConcat(arrayFilter(remark -> remark != '', [
        if(ifNull(finished, true), '', 'unfinished'),
        if(shape = 'background', shape, ''),
        if(resumed > 0, 'resumed', ''),
        if(parent_hop = '', '', concat('in ', parent_hop))]), ', ') AS "Remarks",
      duration_ms AS "Took"
    FROM {view("timeline_hops")}
    ORDER BY started_at, hop
    LIMIT 2000""",
    {
        "Phase": PHASE,
        "Started": STARTED,
        "Took": DURATION.bar().width(240),
    },
    empty="No subagents were reported",
).sized(16, 8)

BY_PHASE = table(
    "Phases",
    "By the agent's type, as the receiver's `phases` setting maps it. Overlapping subagents count once.",
    f"""
    SELECT phase AS "Phase", count() AS "Subagents", any(phase_ms) AS "Time"
    FROM {view("timeline_hops")}
    GROUP BY workspace, phase
    ORDER BY indexOf({list(PHASES)}, phase)""",
    {"Phase": PHASE, "Subagents": COUNT.width(100), "Time": DURATION.bar().width(220)},
    empty="No subagents were reported",
).sized(height=8)

TOOLS = table(
    "Tool calls",
    "Each call's whole time, so calls that overlap add up to more than the total above. The last rows are "
    "among the shell's calls: tests, and the programs that you named.",
    f"""
    SELECT
      multiIf(kind = 'tool', name, kind = 'test', 'Among them, test runs',
        concat('Among them, runs of ', name)) AS "Tool",
      calls AS "Calls",
      failures AS "Failed",
      duration_ms AS "Time"
    FROM {view("timeline_tools")}
    ORDER BY kind != 'tool', duration_ms DESC, name""",
    {"Calls": COUNT.width(80), "Failed": COUNT.width(80), "Time": DURATION.bar().width(240)},
    empty="No tool calls were reported",
).sized(14, 11)

FILES = table(
    "Files read most often",
    "Only a salted hash of the path leaves a machine. There, `tokenledger report run` shows the names.",
    f"""
    SELECT file_id AS "File (a hash)", reads AS "Reads", bytes AS "Size", tokens AS "Estimated tokens"
    FROM {view("timeline_files")}
    ORDER BY reads DESC, tokens DESC, file_id
    LIMIT 100""",
    {"Reads": COUNT.width(80), "Size": Field({"unit": "decbytes"}).width(100), "Estimated tokens": TOKENS},
    empty="No reads were reported",
)


def value_by(dimension: str, name: Field = TEXT) -> Panel:
    return table(
        f"Value by {dimension}",
        f"{VALUE} Unpriced counts them.",
        f"""
        SELECT if(dimension = 'role' AND name = 'orchestrator', 'Main thread', {label("name")})
            AS "{dimension.capitalize()}", total_tokens AS "Tokens",
          nullIf(unpriced_calls, 0) AS "Unpriced", value_usd AS "Value"
        FROM {view("timeline_costs")}
        WHERE dimension = '{dimension}'
        QUALIFY max(name != '(outside issues)') OVER ()
        ORDER BY value_usd DESC, name""",
        {
            dimension.capitalize(): name,
            "Tokens": TOKENS.width(95),
            "Unpriced": FAULTS.coloured().width(90),
            "Value": USD.bar().width(170),
        },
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
    "Time by size of issue",
    "A suggested score is the median relative to m = 2. It needs two sizes, m among them, with two "
    "finished issues each.",
    f"""
    SELECT size AS "Size", samples AS "Finished", median_ms AS "Median", score AS "Score"
    FROM {view("timeline_sizes")}
    ORDER BY median_ms, size""",
    {"Finished": COUNT, "Median": DURATION, "Score": COUNT.missing("too few issues").width(160)},
    empty="No issues",
).sized(height=8)

WAVES = table(
    "Waves of issues",
    "A wave is issues that were worked on together. Idle is how long they waited for the slowest, in all.",
    f"""
    SELECT wave AS "Wave", arrayStringConcat(issues, ', ') AS "Issues", wall_ms AS "Took",
      slowest_issue AS "Slowest", idle_ms AS "Idle"
    FROM {view("timeline_waves")}
    ORDER BY wave""",
    {
        "Wave": COUNT.width(70),
        "Slowest": TEXT.width(120),
        **dict.fromkeys(["Took", "Idle"], DURATION.width(120)),
    },
    empty="No waves",
).sized(16, 6)

FENCES = table(
    "Issues that touched the same files",
    "Their files overlapped with other work: the fence hits of `tokenledger note`.",
    f"""
    SELECT issue AS "Issue", length(overlap) AS "Files", action AS "Action"
    FROM {view("timeline_fences")}
    ORDER BY time, issue""",
    {"Files": COUNT},
    empty="No issues overlapped",
).sized(height=6)

CALLS = f"{between('usage', ['workspace'])}\nWHERE {is_covered('session_id')} OR {is_covered('run_id')}"

DASHBOARD = Dashboard(
    "Run",
    "Where the time of one session or run went.",
    [
        [SPLIT, DELEGATED],
        [TIMELINE],
        Section("Why it was slow or dear", [[RETRIES, LOOPS], [TURNS, SLOWEST]], is_optional=True),
        Section("Subagents", [[LANES], [HOPS, BY_PHASE]], is_optional=True),
        Section("Tools and files", [[TOOLS, FILES]], is_optional=True),
        Section("Value", [[value_by("role"), value_by("model", MODEL)]], is_optional=True),
        Section(
            "Issues",
            [[ISSUES, SIZES], [value_by("issue"), value_by("size")], [WAVES.sized(14), FENCES]],
            is_optional=True,
        ),
        Section("Requests", [[request_table(CALLS)]], is_optional=True),
        Section("Gaps", [[MISSING]], is_optional=True),
    ],
    filters=FILTERS,
    variables=[SUBJECT],
    days=7,
)
