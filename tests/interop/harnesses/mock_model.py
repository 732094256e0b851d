"""A Responses API that plays a script: a prompt names one with [[name]], and gets its steps in turn."""

import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {
    "input_tokens": 1000,
    "input_tokens_details": {"cached_tokens": 0},
    "output_tokens": 100,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 1100,
}


def next_item(scripts, request):
    """A step is a tool's call, or makes one from the results so far. After the last comes an answer."""
    prompts = json.dumps([item for item in request["input"] if item.get("role") == "user"])
    names = re.findall(r"\[\[(\w+)\]\]", prompts)
    results = [item["output"] for item in request["input"] if item.get("type") == "function_call_output"]
    steps = scripts[names[-1]] if names and request.get("tools") else []
    item = {"id": uuid.uuid4().hex, "status": "completed"}
    if len(results) >= len(steps):
        text = {"type": "output_text", "text": "CANARY_REPLY", "annotations": []}
        return item | {"type": "message", "role": "assistant", "content": [text]}
    step = steps[len(results)]
    call = step(results) if callable(step) else step
    item |= {"type": "function_call", "call_id": f"call_{item['id']}"}
    return item | call | {"arguments": json.dumps(call["arguments"])}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        if self.path != "/v1/responses":
            return self.send_error(404)
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        item = next_item(self.server.scripts, request)
        response = {"id": f"resp_{item['id']}", "created_at": 1, "model": request["model"]}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.added", "output_index": 0, "item": item},
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": response | {"usage": USAGE, "output": [item]}},
        ]:
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


def start(scripts):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.scripts = scripts
    server.url = f"http://127.0.0.1:{server.server_port}/v1"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
