"""A real HTTP server that answers from a script and records what it is sent."""

import itertools
import json
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from wsproto.connection import Connection, ConnectionState, ConnectionType
from wsproto.events import Ping
from wsproto.utilities import generate_accept_token


@dataclass
class Answer:
    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)
    stays_open: bool = False
    frames: list | None = None
    gate: threading.Event | None = None


def events(text, **rest):
    return Answer(200, text, {"content-type": "text/event-stream"}, **rest)


def socket(frames, subprotocol="aauth.agent-flow"):
    """Sends `frames`, waiting for an answer to each ping, and listens until the agent leaves."""
    headers = {"connection": "upgrade", "upgrade": "websocket"}
    if subprotocol:
        headers["sec-websocket-protocol"] = subprotocol
    return Answer(101, headers=headers, frames=frames)


@dataclass
class Seen:
    at: float
    headers: Message
    query: dict
    form: dict
    body: bytes


class Scripted(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.answers = {}
        self.seen = defaultdict(list)
        self.frames = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def on(self, path, *answers):
        """Answers `path` with each in turn, and with the last from then on. Others get 404."""
        self.answers[path] = list(answers)

    def count(self, path):
        return len(self.seen[path])

    def tokens(self, path):
        return [seen.headers.get("authorization") for seen in self.seen[path]]

    def gaps(self, path):
        return [later.at - earlier.at for earlier, later in itertools.pairwise(self.seen[path])]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        query, form = dict(parse_qsl(url.query)), dict(parse_qsl(body.decode(errors="replace")))
        self.server.seen[url.path].append(Seen(time.monotonic(), self.headers, query, form, body))
        answers = self.server.answers.get(url.path, [Answer(404)])
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if answer.gate:
            answer.gate.wait()
        self.close_connection = True
        with suppress(ConnectionError):
            self.respond(answer)

    do_POST = do_GET

    def respond(self, answer):
        self.send_response(answer.status)
        for name, value in {"connection": "close", **answer.headers}.items():
            self.send_header(name, value)
        if answer.frames is not None:
            accept = generate_accept_token(self.headers["sec-websocket-key"].encode())
            self.send_header("sec-websocket-accept", accept.decode())
            self.end_headers()
            self.converse(answer.frames)
            return
        self.end_headers()
        body = answer.body if isinstance(answer.body, str | bytes) else json.dumps(answer.body)
        self.wfile.write(body.encode() if isinstance(body, str) else body)
        if answer.stays_open:
            self.rfile.read()

    def converse(self, frames):
        connection = Connection(ConnectionType.SERVER)

        def receive():
            if data := self.rfile.read1():
                connection.receive_data(data)
                self.server.frames.extend(connection.events())
            return data and connection.state is not ConnectionState.CLOSED

        for frame in frames:
            self.wfile.write(connection.send(frame))
            if isinstance(frame, Ping):
                receive()
        while receive():
            pass

    def log_message(self, *_):
        pass


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
