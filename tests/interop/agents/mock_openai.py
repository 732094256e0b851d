"""Adds OpenAI's endpoints to the mock API, and one that keeps whatever telemetry it is sent.

Each caller says who it is in its API key, as `key/AGENT/CUSTOMER`, so the mock's account of whose
call it was owes nothing to the code under test.
"""

import json
import select

from mock_api import Handler, MockApi

# What a caller with the customer `priced` is told.
COMPACTION = {
    "type": "compaction",
    "input_tokens": 1,
    "output_tokens": 20,
    "cache_read_input_tokens": 300,
    "cache_creation_input_tokens": 54_000,
    "cache_creation": {"ephemeral_5m_input_tokens": 4000, "ephemeral_1h_input_tokens": 50_000},
}
PRICED = {
    "speed": "fast",
    "inference_geo": "us",
    "service_tier": "priority",
    "server_tool_use": {"web_search_requests": 3, "web_fetch_requests": 0},
}
SEARCHES = [
    {"type": "web_search_call", "id": "w", "status": "completed", "action": {"type": kind, "query": "CANARY"}}
    for kind in ("search", "open_page", "search")
]


def is_priced(headers):
    return caller(headers)["key"].endswith("/priced")


def caller(headers):
    key = headers["x-api-key"] or headers["authorization"].removeprefix("Bearer ")
    return {"key": key, "baggage": headers["baggage"]}


def start(scripts, folder):
    def on_request(entry, headers, _body):
        entry.update(caller(headers))
        if is_priced(headers):
            usage = entry["usage"]
            usage.update(PRICED, iterations=[COMPACTION, {**usage, "type": "message"}])

    api = MockApi(scripts, folder, "agents", on_request=on_request)
    api.RequestHandlerClass, api.telemetry, api.telemetry_headers = OpenAiHandler, [], []
    return api


class OpenAiHandler(Handler):
    def do_POST(self):
        reply = {
            "/v1/chat/completions": self.chat,
            "/v1/responses": self.respond,
            "/v1/embeddings": self.embeddings,
        }.get(self.path)
        if self.path == "/v1/traces":
            self.server.telemetry.append(self.body())
            self.server.telemetry_headers.append(self.headers)
            return self.send_json(200, {})
        if reply is None:
            return super().do_POST()
        body = json.loads(self.body())
        if body["model"] == "refused":
            return self.send_json(400, {"error": {"message": "CANARY_ERROR", "type": "invalid_request"}})
        reply(body)

    def body(self):
        if "content-length" in self.headers:
            return self.rfile.read(int(self.headers["content-length"]))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def bill(self, body, is_reported=True, is_embedding=False):
        """Enters a call in the ledger. Returns its id, prompt, cached, output and reasoning tokens."""
        with self.server.lock:
            pick = self.server.random.randint
            fresh, cached, output, reasoning = pick(9, 900), pick(1024, 9000), pick(99, 900), pick(1, 90)
            if is_embedding:
                cached = output = reasoning = 0
            usage = {"input_tokens": fresh, "cache_read_input_tokens": cached, "output_tokens": output}
            self.entry = {
                **caller(self.headers),
                "model": body["model"],
                **({"usage": {**usage, "reasoning": reasoning}} if is_reported else {}),
            }
            self.server.ledger.append(self.entry)
            return self.server.new_id(""), fresh + cached, cached, output, reasoning

    def send_events(self, events, is_endless=False):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("connection", "close")
        self.end_headers()
        self.close_connection = True
        for event in events:
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
        if is_endless:
            # Only the caller's hanging up makes the connection readable.
            self.entry["was_cancelled"] = bool(select.select([self.connection], [], [], 30)[0])
        else:
            self.wfile.write(b"data: [DONE]\n\n")

    def chat(self, body):
        is_reported = not body.get("stream") or "stream_options" in body
        name, prompt, cached, output, reasoning = self.bill(body, is_reported)
        usage = {
            "prompt_tokens": prompt,
            "completion_tokens": output,
            "total_tokens": prompt + output,
            "prompt_tokens_details": {"cached_tokens": cached},
            "completion_tokens_details": {"reasoning_tokens": reasoning},
        }
        reply = {"id": f"chatcmpl-{name}", "created": 1, "model": body["model"]}
        if is_priced(self.headers):
            reply["service_tier"] = "flex"
        message = {"role": "assistant", "content": "CANARY_REPLY"}
        choice = {"index": 0, "finish_reason": "stop"}
        if not body.get("stream"):
            whole = {"object": "chat.completion", "choices": [{**choice, "message": message}], "usage": usage}
            return self.send_json(200, reply | whole)
        reply["object"] = "chat.completion.chunk"
        chunks = [{**reply, "choices": [{**choice, "delta": message}]}]
        chunks += [{**reply, "choices": [], "usage": usage}] * is_reported
        self.send_events(chunks, is_endless=body.get("user") == "endless")

    def respond(self, body):
        name, prompt, cached, output, reasoning = self.bill(body)
        usage = {
            "input_tokens": prompt,
            "output_tokens": output,
            "total_tokens": prompt + output,
            "input_tokens_details": {"cached_tokens": cached},
            "output_tokens_details": {"reasoning_tokens": reasoning},
        }
        content = [{"type": "output_text", "text": "CANARY_REPLY", "annotations": []}]
        message = {"type": "message", "id": "m", "role": "assistant", "content": content}
        begun = {"id": f"resp_{name}", "object": "response", "model": body["model"], "output": []}
        done = {**begun, "status": "completed", "output": [message], "usage": usage}
        if is_priced(self.headers):
            begun["service_tier"] = "auto"
            done |= {"service_tier": "flex", "output": [*SEARCHES, message]}
        if not body.get("stream"):
            return self.send_json(200, done)
        self.send_events([
            {"type": "response.created", "sequence_number": 0, "response": begun},
            {"type": "response.completed", "sequence_number": 1, "response": done},
        ])

    def embeddings(self, body):
        prompt = self.bill(body, is_embedding=True)[1]
        data = [{"object": "embedding", "index": 0, "embedding": [0.5]}]
        usage = {"prompt_tokens": prompt, "total_tokens": prompt}
        self.send_json(200, {"object": "list", "model": body["model"], "data": data, "usage": usage})
