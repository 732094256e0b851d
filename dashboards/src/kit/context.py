"""What filled the context, as tables of `context_shares_between`."""

from .fields import COUNT, PERCENT, TOKENS, USD
from .panels import Panel, table

METHOD = (
    "Whatever is added to the context is sent, and paid for, again in each later request until a "
    "compaction. Estimated from how the prompt grew."
)
_SOURCE = """multiIf(
          kind = 'prefix', if(is_subagent, 'Prefix of subagents', 'Fixed prefix'),
          kind = 'mcp_server', concat('MCP ', if(name = '', '(server unknown)', name)),
          kind = 'tool', name,
          map('replies', 'The model''s replies', 'prompts', 'Prompts and notices',
            'summary', 'Compaction summaries', 'side', 'Side requests')[kind])"""


def sources_table(title: str, about: str, shares: str) -> Panel:
    return table(
        title,
        f"{METHOD} The rows add up to the value of the prompts, which leaves out output. {about}",
        f"""
        SELECT {_SOURCE} AS "Source",
          nullIf(sumIf(calls, tool != ''), 0) AS "Calls",
          sum(added_tokens) AS "Tokens added",
          sum(prompt_tokens) AS "Tokens sent",
          sum(value_usd) / nullIf(sum(sum(value_usd)) OVER (), 0) AS "Share",
          sum(value_usd) AS "Estimated value"
        FROM {shares}
        GROUP BY "Source"
        ORDER BY "Estimated value" DESC, "Tokens sent" DESC, "Source"
        LIMIT 500""",
        {
            "Calls": COUNT.width(70),
            "Tokens added": TOKENS.width(115),
            "Tokens sent": TOKENS.width(110),
            "Share": PERCENT.width(70),
            "Estimated value": USD.bar().width(170),
        },
    ).sized(height=11)
