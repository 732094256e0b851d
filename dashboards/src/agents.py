"""What your own agents cost, and for whom."""

from kit.board import Board, variable
from kit.fields import COUNT, FAULTS, PERCENT, SECONDS, TEXT, TIME, TOKENS, USD, USD_AXIS
from kit.panels import chart, ranking, stat, table
from kit.shared import VALUE
from kit.sql import IN_RANGE, NAMES, USAGE, between, chosen, key, label, largest, matches, over_time

DIMENSIONS = "agent task_type owner ticket pr outcome run_type query_source billing sender provider"
HOW_TO = "Start a program with `tokenledger run --agent NAME`"
COLOURS = {"success": {"color": "green"}, "failure": {"color": "red"}, "cancelled": {"color": "orange"}}
OUTCOME = TEXT.colour("text").coloured().set({"mappings": [{"type": "value", "options": COLOURS}]})

BREAKDOWN = variable(
    "breakdown",
    f"""
    SELECT {key("name")} AS value, name AS text
    FROM (
      SELECT arrayJoin(arrayConcat(
        splitByChar(' ', '{DIMENSIONS}'),
        arrayMap(k -> concat('attr:', k), arraySort(groupUniqArrayArray(200)(mapKeys(attributes)))))) AS name
      FROM {NAMES})""",
    many=False,
)


def breakdown(dimension: str) -> str:
    """Totals for each value of the dimension that a SQL expression names."""
    return between("breakdown").replace("(", f"(dimension = {dimension}, ", 1)


TOTALS = stat(
    "Agents in the range",
    "Calls that name an agent or belong to a run. Metered is spend; subscription is value that a plan "
    "paid for. Nested runs each count. The cost of a success includes that of the runs that failed.",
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

CHOSEN = table(
    "Breakdown",
    f"By the dimension or custom attribute chosen above, for the calls that have it. {VALUE}",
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
    FROM {breakdown(f"arrayStringConcat(CAST({chosen('breakdown')} AS Array(String)))")}
    WHERE name != ''
    ORDER BY value_usd DESC, name, workspace
    LIMIT 500""",
    {
        **dict.fromkeys(["Requests", "Runs", "Succeeded"], COUNT.width(110)),
        "Tokens": TOKENS.width(110),
        **dict.fromkeys(["Per success", "Metered"], USD.width(120)),
        "Value": USD.bar().width(240),
    },
    empty=f"No call in this range has it. {HOW_TO}",
).sized(height=8)

RUNS = table(
    "Runs",
    "The latest runs, each above the runs that it started. Value includes theirs, and Own does not.",
    f"""
    SELECT
      concat(if(depth = 0, '', concat(repeat('· ', depth - 1), '└ ')), {label("agent")}) AS "Agent",
      task_type AS "Task",
      ticket AS "Ticket",
      left(run_id, 8) AS "Run",
      started AS "Started",
      dateDiff('second', started, finished) AS "Took",
      nullIf(outcome, '') AS "Outcome",
      requests AS "Requests",
      own_value_usd AS "Own",
      value_usd AS "Value"
    FROM {between("runs")}
    ORDER BY path_started[1] DESC, workspace, arrayZip(path_started, path)
    LIMIT 500""",
    {
        "Run": COUNT.set({"unit": "string"}).width(100),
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
    "These came with no token counts, so no total has them. The project and model filters do not apply.",
    f"""
    SELECT {label("agent")} AS "Agent", model AS "Model", count() AS "Calls", remedy AS "Remedy"
    FROM calls_without_usage
    WHERE {IN_RANGE} AND {matches("workspace", "machine")}
    GROUP BY agent, model, remedy
    ORDER BY "Calls" DESC, agent, model
    LIMIT 100""",
    {"Agent": TEXT.width(200), "Model": TEXT.width(200), "Calls": FAULTS.coloured().width(90)},
    empty="Every call came with its usage",
).sized(height=5)


def having(column: str) -> str:
    return f"{USAGE}\nWHERE {column} != ''"


BOARD = Board(
    "Agents",
    "What your own agents cost, by agent, ticket, owner or any attribute, and the tree of their runs.",
    [
        [TOTALS],
        [chart("Value by agent", VALUE, over_time("agent", "sum(value_usd)", having("agent")), USD_AXIS)],
        [CHOSEN],
        [
            ranking("Top tickets", VALUE, largest("ticket", "sum(value_usd)", having("ticket")), USD),
            ranking("Top pull requests", VALUE, largest("pr", "sum(value_usd)", having("pr")), USD),
            ranking("Top owners", VALUE, largest("owner", "sum(value_usd)", having("owner")), USD),
        ],
        [RUNS],
        [WITHOUT_USAGE],
    ],
    variables=[BREAKDOWN],
)
