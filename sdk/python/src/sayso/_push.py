"""Reading the push channels: Server-Sent Events and WebSocket."""

import base64
import codecs
import hashlib
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import httpx
from wsproto import events
from wsproto.connection import Connection, ConnectionState, ConnectionType

from ._document import MAX_BYTES, parse_object

SUBPROTOCOL = "aauth.agent-flow"
WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


@dataclass(frozen=True, repr=False)
class Message:
    kind: object
    data: str


class Reader(Protocol):
    """One connection's bytes in, messages out."""

    headers: dict[str, str]
    status: int
    is_over: bool
    retry: float | None

    def accepts(self, headers: httpx.Headers) -> bool: ...

    def feed(self, chunk: bytes) -> Iterator[Message]: ...

    def outgoing(self, *, closing: bool = False) -> bytes: ...


class EventReader:
    status = 200

    def __init__(self) -> None:
        self.headers = {"accept": "text/event-stream"}
        self.is_over = False
        self.retry: float | None = None
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._room = MAX_BYTES
        self._partial = self._kind = ""
        self._after_return = False
        self._data: list[str] = []

    def accepts(self, headers: httpx.Headers) -> bool:
        return str(headers.get("content-type")).lower().startswith("text/event-stream")

    def feed(self, chunk: bytes) -> Iterator[Message]:
        self._room -= len(chunk)
        self.is_over = self._room < 0
        if self.is_over or not (text := self._decoder.decode(chunk)):
            return
        # One line ending may straddle two chunks.
        fresh = text.removeprefix("\n") if self._after_return else text
        self._after_return = text.endswith("\r")
        *lines, self._partial = re.split(r"\r\n|\r|\n", self._partial + fresh)
        for line in lines:
            name, _, value = line.partition(":")
            value = value.removeprefix(" ")
            if not line:
                if self._data:
                    yield Message(self._kind, "\n".join(self._data))
                self._kind, self._data = "", []
            elif name == "event":
                self._kind = value
            elif name == "data":
                self._data.append(value)
            elif name == "retry" and re.fullmatch(r"[0-9]{1,12}", value):
                self.retry = int(value) / 1000

    def outgoing(self, *, closing: bool = False) -> bytes:
        return b""


class SocketReader:
    """The handshake goes through httpx, to share its TLS settings."""

    status = 101

    def __init__(self) -> None:
        self._key = base64.b64encode(secrets.token_bytes(16)).decode()
        self.headers = {
            "connection": "Upgrade",
            "upgrade": "websocket",
            "sec-websocket-version": "13",
            "sec-websocket-protocol": SUBPROTOCOL,
            "sec-websocket-key": self._key,
        }
        self.is_over = False
        self.retry: float | None = None
        self._connection = Connection(ConnectionType.CLIENT)
        self._partial = ""
        self._outgoing = b""

    def accepts(self, headers: httpx.Headers) -> bool:
        proof = hashlib.sha1((self._key + WEBSOCKET_GUID).encode(), usedforsecurity=False)
        expected = (SUBPROTOCOL, base64.b64encode(proof.digest()).decode())
        sent = (headers.get("sec-websocket-protocol"), headers.get("sec-websocket-accept"))
        return bool(sent == expected)

    def feed(self, chunk: bytes) -> Iterator[Message]:
        self._connection.receive_data(chunk)
        for event in self._connection.events():
            if isinstance(event, events.Ping):
                self._outgoing += self._connection.send(event.response())
            elif isinstance(event, events.CloseConnection):
                self.is_over = True
                return
            elif isinstance(event, events.TextMessage):
                self._partial += event.data
                if len(self._partial.encode()) > MAX_BYTES:
                    self.is_over = True
                    return
                if event.message_finished:
                    text, self._partial = self._partial, ""
                    yield Message((parse_object(text) or {}).get("type"), text)

    def outgoing(self, *, closing: bool = False) -> bytes:
        data, self._outgoing = self._outgoing, b""
        can_close = (ConnectionState.OPEN, ConnectionState.REMOTE_CLOSING)
        if closing and self._connection.state in can_close:
            data += self._connection.send(events.CloseConnection(1000))
        return data
