"""Copilot CLI has no flag to fork a session, so this asks its server, as its SDK does."""

import json
import subprocess

from workplace import Workplace


def fork(place: Workplace, session: str) -> str:
    call = json.dumps(
        {"jsonrpc": "2.0", "id": 1, "method": "sessions.fork", "params": {"sessionId": session}}
    )
    command = ["timeout", "60", "copilot", "--headless", "--stdio"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=place.project, env=place.env, stdin=pipe, stdout=pipe) as server:
        assert server.stdin and server.stdout
        server.stdin.write(f"Content-Length: {len(call)}\r\n\r\n{call}".encode())
        server.stdin.flush()
        while header := server.stdout.readline():
            server.stdout.readline()
            message = json.loads(server.stdout.read(int(header.removeprefix(b"Content-Length:"))))
            if message.get("id") == 1:
                assert "result" in message, message
                server.communicate()
                return str(message["result"]["sessionId"])
    raise AssertionError("Copilot CLI's server did not answer")
