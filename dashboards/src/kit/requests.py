"""The table of single requests, and who made each."""

from .fields import COUNT, MILLISECONDS, MODEL, TIME, USD
from .panels import Panel, table

# The client's own small calls, as for a title, leave no transcript and name their purpose.
SIDE_CALL = "NOT in_transcript AND NOT match(query_source, '^(repl_main_thread|sdk|$)')"
SUBAGENT = "if(subagent_type = '', 'subagent', subagent_type)"
WHO = f"multiIf(is_subagent, {SUBAGENT}, {SIDE_CALL}, 'Side call', 'Main thread')"


def request_table(calls: str) -> Panel:
    return table(
        "Every request",
        "In order, up to 20,000. Reported cost and duration come from telemetry.",
        f"""
        SELECT
          time AS "Time",
          canonical_model AS "Model",
          {WHO} AS "Made by",
          input_tokens AS "Input",
          cache_read_tokens AS "Cache read",
          cache_write_5m_tokens + cache_write_1h_tokens AS "Cache write",
          output_tokens AS "Output",
          duration_ms AS "Duration",
          reported_usd AS "Reported",
          value_usd AS "Value"
        FROM {calls}
        ORDER BY time, request_id
        LIMIT 20000""",
        {
            "Time": TIME.set({"unit": "time:MMM D, HH:mm:ss"}).width(150),
            "Model": MODEL.width(240),
            **dict.fromkeys(["Input", "Cache read", "Cache write", "Output"], COUNT),
            "Duration": MILLISECONDS,
            "Reported": USD.set({"decimals": 4}),
            "Value": USD.set({"decimals": 4}).bar().width(200),
        },
    ).sized(height=17)
