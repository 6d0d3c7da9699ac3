"""Learning a step's decision on the best channel that works, with polling as the last resort."""

import enum
import itertools
import re

import httpx

from ._document import MAX_BYTES, Document
from ._errors import Denied, Expired, ProtocolError, Untrusted
from ._push import EventReader, Message, Reader, SocketReader
from ._reply import Reply, refusal
from ._runtime import Stream
from ._transport import REQUEST_TIMEOUT, USER_AGENT
from ._wait import Wait

# A push channel that drops this often gives way to the next.
MAX_CONNECTIONS = 3

# Servers send something every 30 seconds, so a push channel that misses two is dead.
MAX_SILENCE = 75


class Lost(Exception):
    """The server delivered the token, and it never arrived."""


class _Closed(enum.Enum):
    DROPPED = enum.auto()
    UNUSABLE = enum.auto()


async def await_token(wait: Wait, pending: Document) -> Document:
    """`pending` is the agent authorization response."""
    transport = wait.server.transport
    token_endpoint = transport.endpoint("token_endpoint", pending.members.get("token_endpoint"))
    await wait.announce()
    channels = wait.settings.channels if wait.settings.wait else ()
    for channel in itertools.takewhile(lambda it: it != "poll", channels):
        member = "poll_sse_endpoint" if channel == "sse" else "poll_ws_endpoint"
        try:
            url = transport.endpoint(member, re.sub("^ws", "http", str(pending.members[member])))
        except (KeyError, ProtocolError, Untrusted):
            continue
        if token := await _listen(wait, url, EventReader if channel == "sse" else SocketReader):
            return token
    return await poll_for_token(wait, token_endpoint)


async def poll_for_token(wait: Wait, endpoint: httpx.URL) -> Document:
    while (reply := await wait.poll(endpoint)).status == 202:
        await wait.pause(wait.pace.after_pending(reply.retry_after()))
    if reply.status != 200:
        raise _final_status(reply)
    return reply.document("the token response")


async def _listen(wait: Wait, url: httpx.URL, kind: type[Reader]) -> Document | None:
    reconnect_after = wait.pace.interval
    for _ in range(MAX_CONNECTIONS):
        match await _connect(wait, url, reader := kind()):
            case Document() as token:
                return token
            case Reply() as busy:
                await wait.pause(wait.pace.after_failure(busy.retry_after()))
                break
            case _Closed.UNUSABLE:
                break
            case _Closed.DROPPED:
                reconnect_after = reconnect_after if reader.retry is None else reader.retry
                await wait.pause(wait.pace.after_drop(reconnect_after))
    return None


async def _connect(wait: Wait, url: httpx.URL, reader: Reader) -> Document | Reply | _Closed:
    code = {"request_code": wait.ticket.form["request_code"]}
    headers, query, secrets = wait.server.authenticated(code)
    timeout = httpx.Timeout(wait.left(REQUEST_TIMEOUT), read=wait.left(MAX_SILENCE))
    request = httpx.Request(
        "GET",
        url.copy_merge_params(query),
        headers=headers | reader.headers | {"user-agent": USER_AGENT},
        extensions={"timeout": timeout.as_dict()},
    )
    try:
        async with wait.runtime.open(wait.server.transport, request) as stream:
            if stream.response.status_code != reader.status:
                return await _unopened(wait, stream, secrets)
            try:
                if not reader.accepts(stream.response.headers):
                    return _Closed.UNUSABLE
                return await _follow(wait, stream, reader, secrets) or _Closed.DROPPED
            finally:
                if goodbye := reader.outgoing(closing=True):
                    await stream.write(goodbye)
    except httpx.RequestError:
        return _Closed.UNUSABLE


async def _unopened(wait: Wait, stream: Stream, secrets: list[str]) -> Reply | _Closed:
    if stream.response.status_code < 400:
        return _Closed.UNUSABLE
    body = b""
    while len(body) <= MAX_BYTES and (chunk := await stream.read(wait.left(REQUEST_TIMEOUT))):
        body += chunk
    reply = Reply(stream.response, body, secrets)
    if reply.status in (400, 401, 403, 410):
        raise _final_status(reply)
    return reply if reply.is_retryable else _Closed.UNUSABLE


async def _follow(
    wait: Wait, stream: Stream, reader: Reader, secrets: list[str]
) -> Document | None:
    while not reader.is_over and (chunk := await stream.read(wait.left(MAX_SILENCE))):
        for message in reader.feed(chunk):
            if message.kind == "token_response":
                return Document.parse("the pushed token", message.data)
            if message.kind == "error":
                raise _final_message(message, secrets)
        if answer := reader.outgoing():
            await stream.write(answer)
    return None


def _final_status(reply: Reply) -> Exception:
    if reply.status == 403:
        return Denied(reply.note)
    if reply.status == 410:
        return Lost() if reply.code == "invalid_grant" else Expired()
    return reply.error()


def _final_message(message: Message, secrets: list[str]) -> Exception:
    error = Document.parse("the pushed error", message.data)
    match error.required("error", str):
        case "access_denied":
            return Denied(error.members.get("sayso_note"))
        case "expired_token":
            return Expired()
        case "invalid_grant":
            return Lost()
        case _:
            return refusal(error.members, secrets)
