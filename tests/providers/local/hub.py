"""A model hub on loopback: as much of its API as a download uses."""

import json
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

COMMIT = "c" * 40


class Hub(ThreadingHTTPServer):
    """Holds one model, `acme/tiny`."""

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = files
        self.requested = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def content(self, path):
        if path.startswith("/api/models/acme/tiny/tree/"):
            return json.dumps([self._entry(name) for name in self.files]).encode()
        if path.startswith("/api/models/acme/tiny"):
            siblings = [{"rfilename": name} for name in self.files]
            return json.dumps({"id": "acme/tiny", "sha": COMMIT, "siblings": siblings}).encode()
        return self.files.get(path.removeprefix(f"/acme/tiny/resolve/{COMMIT}/"))

    def _entry(self, name):
        content = self.files[name]
        return {"type": "file", "path": name, "size": len(content), "oid": _etag(content)}


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requested.append(path := urlsplit(self.path).path)
        content = self.server.content(path)
        self.send_response(404 if content is None else 200)
        content = content or b""
        self.send_header("Content-Length", len(content))
        self.send_header("ETag", _etag(content))
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


def _etag(content):
    return sha1(content).hexdigest()
