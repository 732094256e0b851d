"""Serves a release's npm packages on loopback, as a registry would."""

import contextlib
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def manifest(tarball):
    with tarfile.open(tarball) as archive:
        return json.load(archive.extractfile("package/package.json"))


@contextlib.contextmanager
def serving(release):
    replies = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = replies.get(self.path, b"{}")
            self.send_response(200 if self.path in replies else 404)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        for tarball in release.glob("*.tgz"):
            package = manifest(tarball) | {"dist": {"tarball": f"{url}/{tarball.name}"}}
            name, version = package["name"], package["version"]
            listing = {"name": name, "dist-tags": {"latest": version}, "versions": {version: package}}
            replies |= {f"/{name}": json.dumps(listing).encode(), f"/{tarball.name}": tarball.read_bytes()}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield url
        finally:
            server.shutdown()
