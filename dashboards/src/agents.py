"""What your own agents cost, and for whom."""

from kit.dashboard import Dashboard, Section, dimension_variable
from kit.fields import COUNT, FAULTS, NAME, PERCENT, SECONDS, TEXT, TIME, TOKENS, USD, USD_AXIS, link
from kit.panels import chart, stat, table
from kit.shared import run_value
from kit.sql import IN_RANGE, NAMES, between, key, label, matches, over_time, range_keys, the_chosen
from kit.wording import VALUE

DIMENSIONS = "agent task_type owner ticket pr outcome run_type query_source billing sender provider"
HOW_TO = "Start a program with `tokenledger run --agent NAME`"
OUTCOME = TEXT.states({"success": "green", "failure": "red", "cancelled": "orange"})

BREAKDOWN = dimension_variable("breakdown", DIMENSIONS, NAMES)


def broken_down(view: str) -> str:
    """The rows of a view that have a `name` in the dimension that is chosen."""
    dimension = the_chosen("breakdown")
    return between(view).replace("(", f"(dimension = {dimension}, ", 1) + "\n    WHERE name != ''"


TOTALS = stat(
    "Agents in the range",
    "Calls that name an agent, as every coding agent but Claude Code does, or belong to a run. Metered is "
    "spend; subscription is value that a plan paid for. Nested runs each count. The cost of a success "
    "includes that of the runs that failed.",
    f"""
    SELECT
      sum(if(billing = 'metered', value_usd, 0)) AS "Metered",
      sum(if(billing = 'subscription', value_usd, 0)) AS "Subscription",
      uniqExactIf((workspace, run_id), run_id != '') AS "Runs",
      uniqExactIf((workspace, run_id), run_id != '' AND outcome = 'success') / nullIf("Runs", 0)
        AS "Succeeded",
      sumIf(value_usd, run_id != '') / nullIf("Runs" * "Succeeded", 0) AS "Per success",
      sum(if(billing = 'beyond_plan', value_usd, 0)) AS "Beyond the plan"
    FROM {between("agent_rollups")}
    WHERE agent != '' OR run_id != ''""",
    {
        **dict.fromkeys(["Metered", "Subscription", "Per success", "Beyond the plan"], USD),
        "Runs": COUNT,
        "Succeeded": PERCENT,
    },
)

ABOUT_BREAKDOWN = f"By the dimension or custom attribute chosen above, for the calls that have it. {VALUE}"
NO_NAMES = f"No call in this range has it. {HOW_TO}"
NAMED = f"(SELECT time, name AS its_name, value_usd FROM {broken_down('named_rollups')})"

OVER_TIME = chart(
    "Value by ${breakdown:text}",
    ABOUT_BREAKDOWN,
    over_time("its_name", "sum(value_usd)", NAMED),
    USD_AXIS,
    empty=NO_NAMES,
)

CHOSEN = table(
    "Breakdown",
    ABOUT_BREAKDOWN,
    f"""
    SELECT
      name AS "Name",
      workspace AS "Workspace",
      requests AS "Requests",
      total_tokens AS "Tokens",
      runs AS "Runs",
      successes AS "Succeeded",
      usd_per_success AS "Per success",
      metered_usd AS "Metered",
      value_usd AS "Value"
    FROM {broken_down("breakdown")}
    ORDER BY value_usd DESC, name, workspace
    LIMIT 500""",
    {
        "Name": NAME,
        **dict.fromkeys(["Requests", "Runs", "Succeeded"], COUNT.width(110)),
        "Tokens": TOKENS.width(110),
        **dict.fromkeys(["Per success", "Metered"], USD.width(120)),
        "Value": USD.bar().width(240),
    },
    empty=NO_NAMES,
).sized(height=8)

RUNS = table(
    "Runs",
    "The latest runs, each above the runs that it started. Value includes theirs, and Own does not. "
    "Click a run to see where its time went.",
    f"""
    SELECT
      concat(if(depth = 0, '', concat(repeat('· ', depth - 1), '└ ')), {label("agent")}) AS "Agent",
      nullIf(task_type, '') AS "Task",
      nullIf(ticket, '') AS "Ticket",
      left(run_id, 8) AS "Run",
      started AS "Started",
      dateDiff('second', started, finished) AS "Took",
      nullIf(outcome, '') AS "Outcome",
      requests AS "Requests",
      own_value_usd AS "Own",
      value_usd AS "Value",
      {key(run_value("if(empty(ids), [run_id], ids)"))} AS session_key,
      {range_keys("started - 60", "greatest(ifNull(finished, started), last_seen) + 60", may_go_on=True)}
    FROM {between("runs")} AS r
    LEFT ANY JOIN (
      SELECT workspace, id AS run_id, ids, last_seen
      FROM {between("timelines", ["workspace"])}
      WHERE kind = 'run') AS t USING (workspace, run_id)
    ORDER BY path_started[1] DESC, workspace, arrayZip(path_started, path)
    LIMIT 500""",
    {
        "Run": TEXT.set({"unit": "string"})
        .width(100)
        .links(link("run", "Where its time went", has_range=True, session="session_key")),
        "Started": TIME.width(130),
        "Took": SECONDS.width(100),
        "Outcome": OUTCOME.width(110),
        "Requests": COUNT.width(95),
        "Own": USD.width(100),
        "Value": USD.bar().width(200),
    },
    empty=f"No runs in this range. {HOW_TO}",
).sized(height=14)

WITHOUT_USAGE = table(
    "Calls without usage",
    "These came with no token counts, so no total has them. "
    "Only the workspace, agent and machine filters apply.",
    f"""
    SELECT {label("agent")} AS "Agent", model AS "Model", count() AS "Calls", remedy AS "Remedy"
    FROM calls_without_usage
    WHERE {IN_RANGE} AND {matches("workspace", "sender", "machine")}
    GROUP BY agent, model, remedy
    ORDER BY "Calls" DESC, agent, model
    LIMIT 100""",
    {"Agent": TEXT.width(200), "Model": TEXT.width(200), "Calls": FAULTS.coloured().width(90)},
    empty="Every call came with its usage",
).sized(height=5)

DASHBOARD = Dashboard(
    "Agents",
    "What your own agents cost, by agent, ticket, owner or any attribute, and the tree of their runs.",
    [[TOTALS], [OVER_TIME], [CHOSEN], [RUNS], Section("Gaps", [[WITHOUT_USAGE]], is_optional=True)],
    variables=[BREAKDOWN],
)
