"""Calls whose responses have all that changes a price, plain and streamed."""

import sys

import anthropic
import openai

messages = [{"role": "user", "content": "CANARY_PROMPT"}]
ask = {"model": "claude-opus-5", "max_tokens": 9, "messages": messages}
claude = anthropic.Anthropic(api_key=sys.argv[1])
claude.beta.messages.create(**ask)
list(claude.beta.messages.create(**ask, stream=True))
with claude.beta.messages.stream(**ask) as stream:
    stream.get_final_text()

gpt = openai.OpenAI(api_key=sys.argv[1])
chat = {"model": "gpt-5.4", "messages": messages}
gpt.chat.completions.create(**chat)
list(gpt.chat.completions.create(**chat, stream=True, stream_options={"include_usage": True}))
gpt.responses.with_raw_response.create(model="gpt-5.4", input="CANARY_PROMPT").parse()
list(gpt.responses.create(model="gpt-5.4", input="CANARY_PROMPT", stream=True))
