"""Four model APIs: what a request asks, and how a reply and its usage are streamed."""

import json
from dataclasses import dataclass
from typing import Any, Protocol

Json = dict[str, Any]
ANSWER = "CANARY_REPLY"


@dataclass(frozen=True)
class Usage:
    """No token is in two of these counts."""

    uncached_input: int
    cache_read: int
    cache_write: int
    text_output: int
    reasoning: int

    @property
    def prompt(self) -> int:
        return self.uncached_input + self.cache_read + self.cache_write

    @property
    def output(self) -> int:
        return self.text_output + self.reasoning


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Json
    namespace: str | None = None


class Dialect(Protocol):
    # The counts that the API has no field for.
    lacks: tuple[str, ...]

    def prompts(self, request: Json) -> list[str]: ...

    def usage(self, usage: Usage) -> Json: ...

    def stream(self, key: str, model: str, reply: Call | str, usage: Json) -> list[Json]: ...


def user_texts(messages: list[Json], field: str) -> list[str]:
    """Leaves out tools' results, which two of the APIs send as the user's."""
    texts = []
    for content in (message[field] for message in messages if message.get("role") == "user"):
        texts += [content] if isinstance(content, str) else [p["text"] for p in content if "text" in p]
    return texts


class Responses:
    lacks: tuple[str, ...] = ()

    def prompts(self, request: Json) -> list[str]:
        return user_texts(request["input"], "content")

    def usage(self, usage: Usage) -> Json:
        cache = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
        return {
            "input_tokens": usage.prompt,
            "input_tokens_details": cache,
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.prompt + usage.output,
        }

    def stream(self, key: str, model: str, reply: Call | str, usage: Json) -> list[Json]:
        item: Json = {"id": f"item_{key}", "status": "completed"}
        if isinstance(reply, Call):
            delta = json.dumps(reply.arguments)
            item |= {"type": "function_call", "call_id": f"call_{key}", "name": reply.name}
            item |= {"arguments": delta} | ({"namespace": reply.namespace} if reply.namespace else {})
            opened, kind = item | {"arguments": ""}, "function_call_arguments"
        else:
            delta = reply
            text = {"type": "output_text", "text": reply, "annotations": []}
            item |= {"type": "message", "role": "assistant", "content": [text]}
            opened, kind = item | {"content": []}, "output_text"
        response = {"id": key, "object": "response", "created_at": 1, "model": model, "output": []}
        finished = response | {"status": "completed", "output": [item], "usage": usage}
        place = {"output_index": 0, "content_index": 0, "item_id": item["id"]}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.added", "output_index": 0, "item": opened},
            {"type": f"response.{kind}.delta", "delta": delta} | place,
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": finished},
        ]


class ChatCompletions:
    lacks: tuple[str, ...] = ("cache_write",)

    def prompts(self, request: Json) -> list[str]:
        return user_texts(request["messages"], "content")

    def usage(self, usage: Usage) -> Json:
        return {
            "prompt_tokens": usage.prompt,
            "prompt_tokens_details": {"cached_tokens": usage.cache_read},
            "completion_tokens": usage.output,
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.prompt + usage.output,
        }

    def stream(self, key: str, model: str, reply: Call | str, usage: Json) -> list[Json]:
        delta: Json = {"role": "assistant"}
        if isinstance(reply, Call):
            function = {"name": reply.name, "arguments": json.dumps(reply.arguments)}
            delta["tool_calls"] = [
                {"index": 0, "id": f"call_{key}", "type": "function", "function": function}
            ]
        else:
            delta["content"] = reply
        reason = "tool_calls" if isinstance(reply, Call) else "stop"
        chunk = {"id": key, "object": "chat.completion.chunk", "created": 1, "model": model}
        return [
            chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
            chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]},
            chunk | {"choices": [], "usage": usage},
        ]


class Messages:
    lacks: tuple[str, ...] = ("reasoning",)

    def prompts(self, request: Json) -> list[str]:
        return user_texts(request["messages"], "content")

    def usage(self, usage: Usage) -> Json:
        return {
            "input_tokens": usage.uncached_input,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.cache_write,
            "output_tokens": usage.output,
        }

    def stream(self, key: str, model: str, reply: Call | str, usage: Json) -> list[Json]:
        block: Json
        if isinstance(reply, Call):
            block = {"type": "tool_use", "id": f"toolu_{key}", "name": reply.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}
        message = {"id": key, "type": "message", "role": "assistant", "model": model, "content": []}
        end = {"stop_reason": "tool_use" if isinstance(reply, Call) else "end_turn", "stop_sequence": None}
        return [
            {"type": "message_start", "message": message | {"usage": usage | {"output_tokens": 1}}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": end, "usage": usage},
            {"type": "message_stop"},
        ]


class GenerateContent:
    lacks: tuple[str, ...] = ("cache_write",)

    def prompts(self, request: Json) -> list[str]:
        return user_texts(request["contents"], "parts")

    def usage(self, usage: Usage) -> Json:
        return {
            "promptTokenCount": usage.prompt,
            "cachedContentTokenCount": usage.cache_read,
            "candidatesTokenCount": usage.text_output,
            "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.prompt + usage.output,
        }

    def stream(self, key: str, model: str, reply: Call | str, usage: Json) -> list[Json]:
        part: Json = {"text": reply}
        if isinstance(reply, Call):
            part = {"functionCall": {"name": reply.name, "args": reply.arguments}}
        candidate = {"index": 0, "content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        return [{"responseId": key, "modelVersion": model, "candidates": [candidate], "usageMetadata": usage}]


BY_PATH: dict[str, Dialect] = {
    "/responses": Responses(),
    "/chat/completions": ChatCompletions(),
    "/messages": Messages(),
    ":streamGenerateContent": GenerateContent(),
}
