"""Calls the SDKs for two customers at once, and then hands work to Claude Code."""

import asyncio
import subprocess
import sys

from bot import async_calls
from opentelemetry import baggage, context
from tokenledger_otel import child_env, task


async def plan(customer):
    with task(task_type="plan", customer=customer):
        await async_calls(f"key/orchestrator/{customer}")


async def plan_all():
    await asyncio.gather(plan("acme"), plan("globex"))


def claude(agent, customer, **variables):
    command = ["tokenledger", "run", "--agent", agent, "--", "claude", "-p", f"CANARY_PROMPT [[{agent}]]"]
    command += ["--permission-mode", "manual", "--allowedTools", "Bash(sh *)"]
    with task(task_type="fix", customer=customer):
        variables["ANTHROPIC_API_KEY"] = f"key/{agent}/{customer}"
        subprocess.run(command, env=child_env() | variables, check=True)


context.attach(baggage.set_baggage("enduser.id", "from-baggage"))
asyncio.run(plan_all())
claude("coder", "globex")
claude("reviewer", "initech", CLAUDE_CONFIG_DIR=sys.argv[1])
