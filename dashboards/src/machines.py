"""Who is sending, and how far the figures can be trusted."""

from kit.dashboard import Dashboard, Section
from kit.fields import (
    AGO,
    COUNT,
    FAULTS,
    GREY,
    MODEL,
    NAME,
    PERCENT,
    TEXT,
    TOKENS,
    USD,
    USD_AXIS,
    Field,
    link,
)
from kit.panels import chart, stat, table
from kit.sql import IN_RANGE, between, key, label, matches, over_time
from kit.wording import VALUE

STATES = {"active": "green", "idle": "blue", "silent": "red", "unwatched": GREY}
ABOUT_STATES = (
    "An active machine made a request in the last 15 minutes. An idle one still sends heartbeats. A silent "
    "one is off, or its exporter has stopped. An unwatched one has never sent a heartbeat."
)
QUALITY = between("quality")
SOURCES = (
    "Transcripts know the project and the branch. Telemetry adds durations, the client's own cost, and "
    "side calls that leave no transcript."
)

COUNTS = stat(
    "Machines now",
    ABOUT_STATES,
    f"""
    SELECT {", ".join(f"countIf(state = '{state}') AS {state.capitalize()}" for state in STATES)}
    FROM {between("machines")}""",
    {state.capitalize(): COUNT.warns({1: colour}) for state, colour in STATES.items()},
).sized(9)

TOTALS = stat(
    "Data quality",
    f"{SOURCES} Chat on claude.ai and in the apps, cloud sessions, and machines that send nothing count "
    "toward the same limits, but leave no trace here.",
    f"""
    SELECT
      sum(requests) AS "Requests",
      sum(in_both) / nullIf("Requests", 0) AS "Seen by both",
      sum(transcript_only) / nullIf("Requests", 0) AS "Transcript only",
      sum(telemetry_only) / nullIf("Requests", 0) AS "Telemetry only",
      sum(unpriced_calls) AS "Unpriced calls",
      sum(disagreeing_calls) AS "Price disagreements"
    FROM {QUALITY}""",
    {
        "Requests": COUNT,
        **dict.fromkeys(["Seen by both", "Transcript only", "Telemetry only"], PERCENT),
        "Unpriced calls": FAULTS,
        "Price disagreements": FAULTS,
    },
)

# It comes last, because Grafana keeps the room for sixty rows even if there are three.
MACHINES = table(
    "Machines",
    f"{ABOUT_STATES} The share is of the workspace's value, and models are listed from the one worth most. "
    "Click a machine for its sessions.",
    f"""
    SELECT
      {label("machine")} AS "Machine",
      state AS "State",
      workspace AS "Workspace",
      arrayStringConcat(arrayMap(name -> replaceOne(name, 'claude-', ''), models), ', ') AS "Models",
      sessions AS "Sessions",
      last_request AS "Last activity",
      last_upload AS "Last upload",
      share AS "Share",
      value_usd AS "Value",
      {key("machine")} AS machine_key
    FROM {between("machines")}
    ORDER BY value_usd DESC, machine, workspace""",
    {
        "Machine": NAME.width(180).links(link("sessions", "Sessions on this machine", machine="machine_key")),
        "Workspace": TEXT.width(120),
        "Sessions": COUNT.width(90),
        "State": TEXT.states(STATES).width(110),
        "Last activity": AGO.width(150),
        "Last upload": AGO.width(150),
        "Share": PERCENT.width(80),
        "Value": USD.bar().width(220),
    },
    empty="No machine has sent anything",
).sized(height=62)

BY_SOURCE = chart(
    "Requests by source",
    SOURCES,
    over_time(
        "multiIf(NOT in_otel, 'Transcript only', NOT in_transcript, 'Telemetry only', 'Both')",
        "sum(requests)",
    ),
    COUNT,
    fields={
        "Both": Field().colour("green"),
        "Transcript only": Field().colour("blue"),
        "Telemetry only": Field().colour("purple"),
    },
)

BY_AGENT = table(
    "Sources by agent",
    f"{SOURCES} A transcript is any agent's own file.",
    f"""
    SELECT
      sender AS "Agent",
      sum(requests) AS "Requests",
      sum(in_both) AS "Seen by both",
      sum(transcript_only) AS "Transcript only",
      sum(telemetry_only) AS "Telemetry only",
      sum(unpriced_calls) AS "Unpriced calls"
    FROM {QUALITY}
    GROUP BY sender
    ORDER BY "Requests" DESC, sender""",
    {
        "Agent": NAME,
        **dict.fromkeys(["Requests", "Seen by both", "Transcript only", "Telemetry only"], COUNT),
        "Unpriced calls": FAULTS,
    },
    empty="No usage in this range",
).sized(height=6)

UNPRICED = table(
    "Unpriced models",
    "Their calls are in no dollar figure. Add them to prices.toml, which also prices their history.",
    f"""
    SELECT {label("model")} AS "Model", sum(unpriced_calls) AS "Calls", sum(unpriced_tokens) AS "Tokens"
    FROM {QUALITY}
    GROUP BY model
    HAVING "Calls" > 0
    ORDER BY "Calls" DESC, model""",
    {"Model": MODEL, "Calls": COUNT.width(70), "Tokens": TOKENS.width(90)},
    empty="Every call has a price",
).sized(7, 6)

DISAGREEMENT = table(
    "Our value against the client's cost",
    "Models with calls on which the two disagree, and both totals over all their compared calls. "
    "Either the client or prices.toml has an old price.",
    f"""
    SELECT
      {label("model")} AS "Model",
      sum(disagreeing_calls) AS "Calls",
      sum(compared_value_usd) AS "Ours",
      sum(compared_reported_usd) AS "Client's"
    FROM {QUALITY}
    GROUP BY model
    HAVING "Calls" > 0
    ORDER BY abs("Ours" - "Client's") DESC, model""",
    {"Model": MODEL, "Calls": COUNT.width(70), "Ours": USD.width(90), "Client's": USD.width(90)},
    empty="No disagreement found",
).sized(height=6)

SKIPPED = table(
    "Lines not understood",
    "Transcript lines that were damaged or of an unknown type. A new type after an update of an agent "
    "may call for a newer tokenledger. Only the workspace and machine filters apply.",
    f"""
    SELECT
      {label("machine")} AS "Machine",
      if(record_type = '', replaceAll(reason, '_', ' '), record_type) AS "Type",
      sum(lines) AS "Lines"
    FROM skipped_lines
    WHERE {IN_RANGE} AND {matches("workspace", "machine")}
    GROUP BY ALL
    ORDER BY "Lines" DESC, "Machine", "Type"
    LIMIT 200""",
    {"Machine": NAME, "Lines": COUNT.width(70)},
    empty="Every line was understood",
).sized(8, 6)

REFUSED = table(
    "Refused uploads",
    "Machines signed in to a Claude account that their workspace does not take, so their usage is missing. "
    "Log each in to the right workspace, or admit the account. Only the workspace and machine filters apply.",
    f"""
    SELECT
      {label("machine")} AS "Machine",
      workspace AS "Workspace",
      if(reason = 'other_account', 'Another account', 'E-mail address not listed') AS "Reason",
      max(last_time) AS "Last refused"
    FROM refusals
    WHERE {IN_RANGE} AND {matches("workspace", "machine")}
    GROUP BY ALL
    ORDER BY "Last refused" DESC, "Machine"
    LIMIT 200""",
    {"Machine": NAME, "Last refused": AGO.width(150)},
    empty="No upload was refused",
).sized(height=5)

DASHBOARD = Dashboard(
    "Machines",
    "Each machine's state and share, and what the ledger lacks or cannot price.",
    [
        [COUNTS, TOTALS],
        [chart("Value by machine", VALUE, over_time("machine", "sum(value_usd)"), USD_AXIS), BY_SOURCE],
        [BY_AGENT],
        Section("Gaps in the ledger", [[UNPRICED, DISAGREEMENT, SKIPPED], [REFUSED]], is_optional=True),
        Section("Every machine", [[MACHINES]]),
    ],
)
