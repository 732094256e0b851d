"""Where the value went, and what came of it."""

from kit.board import Board
from kit.fields import AGO, COUNT, HIDDEN, PERCENT, SECONDS, TEXT, USD, USD_AXIS, Field, link
from kit.panels import chart, stat, table
from kit.shared import NEEDS_TELEMETRY, VALUE
from kit.sql import BUCKET, IN_RANGE, USAGE, between, key, label, matches, over_time

ACTIVITY = f"activity WHERE {IN_RANGE} AND {matches('workspace', 'machine', 'project')}"
ABOUT_ACTIVITY = f"{NEEDS_TELEMETRY} The model filter does not apply."
LINES = """sumIfOrNull(value, metric = 'lines' AND type = 'added') AS "Lines added",
      sumIfOrNull(value, metric = 'lines' AND type = 'removed') AS "Lines removed\""""
OUTPUT = f"""{LINES},
      sumIfOrNull(value, metric = 'commits') AS "Commits",
      sumIfOrNull(value, metric = 'pull_requests') AS "Pull requests",
      sumIf(value, metric = 'edit_decisions' AND type = 'accept')
        / nullIf(sumIf(value, metric = 'edit_decisions'), 0) AS "Edits accepted",
      sumIfOrNull(value, metric = 'active_seconds') AS "Active time\""""
OUTPUT_FIELDS = {
    **dict.fromkeys(["Lines added", "Lines removed", "Commits", "Pull requests"], COUNT),
    "Edits accepted": PERCENT,
    "Active time": SECONDS,
}
PROJECT = TEXT.links(link("sessions", "Sessions in this project", project="project_key"))

PROJECTS = table(
    "Projects",
    f"A project is the repository in which a session started. Click one for its sessions. {VALUE}",
    f"""
    SELECT
      {label("project")} AS "Project",
      workspace AS "Workspace",
      sessions AS "Sessions",
      cache_hit_rate AS "Cache hits",
      last_request AS "Last used",
      value_usd AS "Value",
      {key("project")} AS project_key
    FROM {between("projects")}
    ORDER BY value_usd DESC, project, workspace
    LIMIT 500""",
    {
        "Project": PROJECT,
        "Sessions": COUNT.width(90),
        "Cache hits": PERCENT.width(100),
        "Last used": AGO.width(130),
        "Value": USD.bar().width(190),
        "project_key": HIDDEN,
    },
)

BRANCHES = table(
    "Branches",
    f"The 200 worth most. {VALUE}",
    f"""
    SELECT {label("branch")} AS "Branch", {label("project")} AS "Project", sum(value_usd) AS "Value"
    FROM {USAGE}
    GROUP BY project, branch
    ORDER BY "Value" DESC, project, branch
    LIMIT 200""",
    {"Value": USD.bar().width(190)},
)

LINES_CHANGED = chart(
    "Lines changed",
    ABOUT_ACTIVITY,
    f"""
    SELECT
      {BUCKET} AS bucket,
      {LINES}
    FROM {ACTIVITY} AND metric = 'lines'
    GROUP BY bucket
    ORDER BY bucket""",
    COUNT,
    fields={"Lines added": Field().colour("green"), "Lines removed": Field().colour("purple")},
)

BY_PROJECT = table(
    "Activity by project",
    ABOUT_ACTIVITY,
    f"""
    SELECT
      {label("project")} AS "Project",
      {OUTPUT},
      {key("project")} AS project_key
    FROM {ACTIVITY}
    GROUP BY project
    ORDER BY "Lines added" DESC, project
    LIMIT 500""",
    OUTPUT_FIELDS | {"Project": PROJECT, "project_key": HIDDEN},
    empty="No telemetry in this range",
).sized(height=8)

BOARD = Board(
    "Projects and activity",
    "Value by project and branch, and the lines, commits and pull requests that came of it.",
    [
        [chart("Value by project", VALUE, over_time("project", "sum(value_usd)"), USD_AXIS)],
        [PROJECTS.sized(14), BRANCHES],
        [stat("Activity", ABOUT_ACTIVITY, f"SELECT {OUTPUT}\nFROM {ACTIVITY}", OUTPUT_FIELDS)],
        [LINES_CHANGED],
        [BY_PROJECT],
    ],
)
