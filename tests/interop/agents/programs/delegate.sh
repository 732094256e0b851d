# What the coder has its Bash tool run: a plain `claude`, one in a run of its own, and an SDK.
set -e
ANTHROPIC_API_KEY=key/coder/globex claude -p 'CANARY_PROMPT [[plain]]' </dev/null
ANTHROPIC_API_KEY=key/tester/globex tokenledger run --agent tester claude -p 'CANARY_PROMPT [[tester]]' </dev/null
node --import tokenledger-otel bot.mjs key/coder/globex
