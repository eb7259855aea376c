"""A file server on this machine that knows byte ranges, and misbehaves on request."""

import contextlib
import re
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        with server.lock:
            server.requests.append(self.path)
            server.flying += 1
            server.most_flying = max(server.most_flying, server.flying)
            trouble = server.trouble(len(server.requests), self)
        time.sleep(server.delay)
        with server.lock:
            server.flying -= 1
        self.answer(trouble)

    def do_HEAD(self):
        """With this, the server can stand in for an S3 bucket whose objects are read."""
        status = (self.server.root / unquote(urlsplit(self.path).path).lstrip("/")).stat()
        self.send_response(200)
        self.send_header("ETag", f'"{status.st_mtime_ns}"')
        self.send_header("Content-Length", status.st_size)
        self.end_headers()

    def answer(self, trouble):
        path = self.server.root / unquote(urlsplit(self.path).path).lstrip("/")
        if trouble == "drop":
            return self.hang_up()
        if isinstance(trouble, tuple):
            return self.send(*trouble, b"")
        if isinstance(trouble, int) or not path.is_file():
            return self.send(trouble if isinstance(trouble, int) else 404, {}, b"no")
        status, size = path.stat(), path.stat().st_size
        headers = {"ETag": f'"{status.st_mtime_ns}"'}
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if trouble == "chunked":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            return self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (size, path.read_bytes()))
        if not asked or trouble == "no ranges":
            return self.send(200, headers, path.read_bytes(), trouble)
        first, last = int(asked[1]), min(int(asked[2]), size - 1)
        if trouble == "pieces":
            last = min(last, first + 2999)
        if first >= size:
            return self.send(416, headers | {"Content-Range": f"bytes */{size}"}, b"")
        with open(path, "rb") as file:
            file.seek(first)
            body = file.read(last + 1 - first)
        headers["Content-Range"] = f"bytes {first}-{last}/{size}"
        return self.send(206, headers, body[:-1] if trouble == "less" else body, trouble)

    def send(self, status, headers, body, trouble=None):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        with self.server.lock:
            self.server.sent += len(body) * (status < 300)
        self.wfile.write(body[: len(body) // 2] if trouble == "short" else body)
        if trouble == "short":
            self.hang_up()

    def hang_up(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):  # Clients hang up on purpose.
        pass


@contextlib.contextmanager
def serving(root, delay=0.0, tls=None):
    """`trouble(number, request)` may give a status, one with headers, or a word from `answer`."""
    with Server(("127.0.0.1", 0), Handler) as server:
        vars(server).update(root=root, delay=delay, trouble=lambda *_: None, lock=threading.Lock())
        vars(server).update(requests=[], sent=0, flying=0, most_flying=0)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
