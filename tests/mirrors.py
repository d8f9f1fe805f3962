"""A mirror on loopback that can misbehave."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Mirror(ThreadingHTTPServer):
    """Each request takes the next of `faults`. `requests` keeps each name and starting byte."""

    def __init__(self, files, faults=(), tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.faults, self.requests = files, iter(faults), []
        self.closing = threading.Event()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}/data"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *arguments):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"", length=None, **headers):
        self.send_response(status)
        if length != "unknown":
            self.send_header("Content-Length", str(length or len(body)))
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        name, fault = unquote(self.path.rpartition("/")[2]), next(self.server.faults, "")
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.requests.append((name, start))
        data = self.server.files.get(name)
        if isinstance(fault, int) or data is None:
            return self.answer(fault or 404)
        if fault == "page":
            return self.answer(200, b"<html>Sign in</html>", Content_Type="text/html")
        if fault == "redirect":
            return self.answer(302, Location=f"/elsewhere/{name}")
        if fault == "endless":
            return self.answer(200, data * 3, "unknown")
        if "no range" in fault:
            start = 0
        if start >= len(data):
            return self.answer(416)
        body = data[start:][::-1] if fault == "wrong" else data[start:]
        sent = body[: len(data) // 8] if "drop" in fault or fault == "stall" else body
        where = {"Content_Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
        self.answer(206 if start else 200, sent, len(body), **where)
        if fault == "stall":
            self.server.closing.wait()
        return None
