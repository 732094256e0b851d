"""Where the value went, and what came of it."""

from kit.dashboard import Dashboard, Section
from kit.fields import AGO, COUNT, NAME, PERCENT, SECONDS, TIME, USD, USD_AXIS, Field, link
from kit.panels import chart, stat, table
from kit.sql import ACCOUNT_FILTERS, BUCKET, EVENTS, USAGE, between, key, label, over_time
from kit.wording import NEEDS_TELEMETRY, NO_TELEMETRY, VALUE

# A commit has no model.
ACTIVITY_FILTERS = (*ACCOUNT_FILTERS, "sender", "machine", "project")
ACTIVITY = f"activity WHERE {EVENTS}"
ABOUT_ACTIVITY = f"{NEEDS_TELEMETRY} The model filter does not apply."
ABOUT_OUTPUT = (
    "Dollars per commit and per pull request are the value of the sessions that report their activity, "
    f"over their count. {ABOUT_ACTIVITY}"
)
# Each session's activity and value. One that reports no activity would only inflate the ratios.
SESSIONS = f"""(
      SELECT *, max(metric != 'usd') OVER (PARTITION BY workspace, session_id) AS reports_activity
      FROM (
        SELECT workspace, session_id, toString(project) AS project, toString(metric) AS metric, type,
          sum(value) AS amount
        FROM {ACTIVITY}
        GROUP BY ALL
        UNION ALL
        SELECT workspace, session_id, toString(project), 'usd', '', ifNull(sum(value_usd), 0)
        FROM {between("rollups", ACTIVITY_FILTERS)}
        WHERE session_id != ''
        GROUP BY workspace, session_id, project))
    WHERE reports_activity"""
OUTPUT = """sumIf(amount, metric = 'commits') AS "Commits",
      sumIf(amount, metric = 'usd') / nullIf("Commits", 0) AS "Per commit",
      sumIf(amount, metric = 'pull_requests') AS "Pull requests",
      sumIf(amount, metric = 'usd') / nullIf("Pull requests", 0) AS "Per pull request",
      sumIf(amount, metric = 'lines' AND type = 'added') AS "Lines added",
      sumIf(amount, metric = 'lines' AND type = 'removed') AS "Lines removed",
      sumIf(amount, metric = 'edit_decisions' AND type = 'accept')
        / nullIf(sumIf(amount, metric = 'edit_decisions'), 0) AS "Edits accepted",
      sumIfOrNull(amount, metric = 'active_seconds') AS "Active time\""""
OUTPUT_FIELDS = {
    **dict.fromkeys(["Lines added", "Lines removed", "Commits", "Pull requests"], COUNT),
    **dict.fromkeys(["Per commit", "Per pull request"], USD),
    "Edits accepted": PERCENT,
    "Active time": SECONDS,
}
PROJECT = NAME.links(link("sessions", "Sessions in this project", project="project_key"))

PROJECTS = table(
    "Projects",
    "A project is the repository in which a session started. Click one for its sessions. Calls of your own "
    f"agents may have neither, and are on the Agents dashboard. {VALUE}",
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
    {"Project": NAME, "Value": USD.bar().width(170)},
)

LINES_CHANGED = chart(
    "Lines changed",
    ABOUT_ACTIVITY,
    f"""
    SELECT
      {BUCKET} AS bucket,
      sumIfOrNull(value, type = 'added') AS "Lines added",
      sumIfOrNull(value, type = 'removed') AS "Lines removed"
    FROM {ACTIVITY} AND metric = 'lines'
    GROUP BY bucket
    ORDER BY bucket""",
    COUNT,
    fields={"Lines added": Field().colour("green"), "Lines removed": Field().colour("purple")},
    empty=NO_TELEMETRY,
)

TOTALS = stat(
    "What came of it",
    ABOUT_OUTPUT,
    f"SELECT {OUTPUT}\nFROM {SESSIONS}\nHAVING count() > 0",
    OUTPUT_FIELDS,
    empty=NO_TELEMETRY,
)

BY_PROJECT = table(
    "Activity by project",
    ABOUT_OUTPUT,
    f"""
    SELECT
      {label("project")} AS "Project",
      {OUTPUT},
      {key("project")} AS project_key
    FROM {SESSIONS}
    GROUP BY project
    ORDER BY "Commits" DESC, project
    LIMIT 500""",
    OUTPUT_FIELDS | {"Project": PROJECT},
    empty=NO_TELEMETRY,
).sized(height=8)

MERGES = between("pull_requests")
ABOUT_MERGES = (
    "Of the pull requests that were merged in the range. Each has the value of all calls on its branch up to "
    "its merge, also those before the range. A merge with no usage is not in the cost per merge."
)
NO_MERGES = "No merge in this range. An owner imports them with `tokenledger merges import`"
PER_MERGE = """count() AS "Merged",
      countIf(requests > 0) AS "With usage",
      sum(value_usd) / nullIf("With usage", 0) AS "Per merge",
      quantileExactInclusiveOrNullIf(0.5)(value_usd, requests > 0) AS "Median",
      sum(value_usd) AS "Value\""""
MERGE_FIELDS = {"Merged": COUNT, "With usage": COUNT, "Per merge": USD, "Median": USD, "Value": USD}

MERGE_TOTALS = stat(
    "Cost per merged pull request",
    ABOUT_MERGES,
    f"SELECT {PER_MERGE}\nFROM {MERGES}\nHAVING count() > 0",
    MERGE_FIELDS,
    empty=NO_MERGES,
)

MERGES_BY_REPOSITORY = table(
    "Merges by repository",
    f"The 500 worth most. {ABOUT_MERGES}",
    f"""
    SELECT repository AS "Repository", {PER_MERGE}
    FROM {MERGES}
    GROUP BY repository
    ORDER BY "Value" DESC, repository
    LIMIT 500""",
    MERGE_FIELDS | {"Repository": NAME},
    empty=NO_MERGES,
).sized(11, 12)

PULL_REQUESTS = table(
    "Pull requests",
    f"The 500 worth most. {ABOUT_MERGES}",
    f"""
    SELECT
      concat(repository, '#', number) AS "Pull request",
      branch AS "Branch",
      nullIf(owner, '') AS "Owner",
      merged_at AS "Merged",
      value_usd AS "Value"
    FROM {MERGES}
    ORDER BY value_usd DESC, merged_at DESC, workspace, repository, number
    LIMIT 500""",
    {"Merged": TIME.width(125), "Value": USD.bar().width(170)},
    empty=NO_MERGES,
)

DASHBOARD = Dashboard(
    "Projects",
    "Value by project and branch, and the commits and pull requests that came of it.",
    [
        [chart("Value by project", VALUE, over_time("project", "sum(value_usd)"), USD_AXIS)],
        [PROJECTS.sized(14), BRANCHES],
        Section(
            "Merged pull requests", [[MERGE_TOTALS], [MERGES_BY_REPOSITORY, PULL_REQUESTS]], is_optional=True
        ),
        Section("Activity", [[TOTALS], [BY_PROJECT], [LINES_CHANGED]]),
    ],
)
