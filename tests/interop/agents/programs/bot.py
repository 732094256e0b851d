"""Each way of calling the two SDKs. Nothing here knows of tokenledger."""

import asyncio
import sys

import anthropic
import openai

MESSAGES = [{"role": "user", "content": "CANARY_PROMPT"}]
ASK = {"model": "claude-haiku-4-5", "max_tokens": 9, "system": "CANARY_SYSTEM", "messages": MESSAGES}
CHAT = {"model": "gpt-5.4", "messages": MESSAGES}
COUNTED = {**CHAT, "stream": True, "stream_options": {"include_usage": True}}


def calls(key):
    claude = anthropic.Anthropic(api_key=key)
    print(claude.messages.create(**ASK).content[0].text)
    print([event.type for event in claude.messages.create(**ASK, stream=True)])
    with claude.messages.stream(**ASK) as stream:
        print(stream.get_final_text())

    gpt = openai.OpenAI(api_key=key)
    print(gpt.chat.completions.create(**CHAT).choices[0].message.content)
    print([len(chunk.choices) for chunk in gpt.chat.completions.create(**COUNTED)])
    print([len(chunk.choices) for chunk in gpt.chat.completions.create(**CHAT, stream=True)])
    print(gpt.responses.create(model="gpt-5.4", input="CANARY_PROMPT").output_text)
    print([event.type for event in gpt.responses.create(model="gpt-5.4", input="CANARY", stream=True)])
    print(gpt.embeddings.create(model="text-embedding-3-small", input="CANARY", encoding_format="float").data)
    try:
        gpt.chat.completions.create(model="refused", messages=MESSAGES)
    except openai.BadRequestError as error:
        print(error)


async def async_calls(key):
    async with anthropic.AsyncAnthropic(api_key=key) as claude, openai.AsyncOpenAI(api_key=key) as gpt:
        print((await claude.messages.create(**ASK)).content[0].text)
        async with claude.messages.stream(**ASK) as stream:
            print(await stream.get_final_text())
        print([len(chunk.choices) async for chunk in await gpt.chat.completions.create(**COUNTED)])


if __name__ == "__main__":
    calls(sys.argv[1])
    asyncio.run(async_calls(sys.argv[1]))
