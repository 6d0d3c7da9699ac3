"""One wait for a person: its deadline, its pauses, and leaving it to another process."""

import json
import time
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import Self

import httpx

from ._browser import open_page
from ._document import Document, Json
from ._errors import ApprovalPending, Error, Expired, InvalidInput, Unreachable
from ._pace import Pace
from ._reply import Reply
from ._runtime import Runtime
from ._server import Server
from ._settings import Settings, Waiting
from ._text import plain
from ._transport import REQUEST_TIMEOUT
from ._urls import Identifier, origin_of


@dataclass(frozen=True, repr=False)
class Ticket:
    """An open request for approval. Times are by the wall clock, which processes share."""

    form: dict[str, str]
    """What to post to the token endpoint, to learn the decision."""
    reason: str
    page: str | None
    expires_at: float
    interval: float
    last_pause: float = 0
    not_before: float = 0

    @classmethod
    def read(cls, saved: Document) -> Self:
        ticket = saved.inner("ticket")
        form = ticket.inner("form")
        return cls(
            {name: form.required(name, str) for name in form.members},
            plain(ticket.required("reason", str), 1100),
            ticket.optional("page", str),
            *map(ticket.number, ("expires_at", "interval", "last_pause", "not_before")),
        )


class Suspended(Exception):
    """Carries a ticket up to the code that knows what the approval is for."""

    def __init__(self, ticket: Ticket) -> None:
        self.ticket = ticket

    def pending(self, server: Server, purpose: Json) -> ApprovalPending:
        ticket = self.ticket
        saved = save(server, {**purpose, "ticket": asdict(ticket)})
        expires_at = datetime.fromtimestamp(ticket.expires_at, UTC)
        return ApprovalPending(ticket.reason, ticket.page, expires_at, saved)


def save(server: Server, members: Json) -> str:
    return json.dumps({**_owner(server), **members})


def load(server: Server, name: str, saved: str) -> Document:
    if not isinstance(saved, str):
        raise InvalidInput(f"{name} must be a string")
    document = Document.parse(name, saved, InvalidInput)
    for member, value in _owner(server).items():
        if document.members.get(member) != value:
            raise InvalidInput(f"{name} is from an agent with another `{member}`")
    return document


def saved_resource(saved: Document) -> Identifier:
    if (resource := Identifier.parse(saved.members.get("resource"))) is None:
        raise saved.lacks("resource")
    return resource


def _owner(server: Server) -> Json:
    return {
        "issuer": str(server.issuer).rstrip("/"),
        "client_id": server.client_id,
        "dpop_key": server.dpop_key._thumbprint if server.dpop_key else None,
    }


class Wait:
    def __init__(self, server: Server, settings: Settings, runtime: Runtime, ticket: Ticket):
        self.server = server
        self.settings = settings
        self.runtime = runtime
        self.ticket = ticket
        self.pace = Pace(ticket.interval, ticket.last_pause)

    def left(self, at_most: float) -> float:
        """The seconds until the deadline, if it has not passed."""
        # Time for one more poll, since the person may have approved after the last.
        last_look = 0 if self.settings.timeout else min(self.ticket.interval, 10) + 1
        if (left := self.ticket.expires_at + last_look - time.time()) <= 0:
            raise Expired
        return min(left, at_most)

    async def announce(self) -> None:
        """Puts the approval page before the person, through the browser and the caller's hook."""
        page, opened = self.ticket.page, False
        is_servers_own = page and origin_of(httpx.URL(page)) == self.server.issuer.origin
        if page and is_servers_own and self.settings.open_browser:
            opened = await self.runtime.call(lambda: open_page(page))
        if self.settings.on_waiting:
            expires_in = max(0, self.ticket.expires_at - time.time())
            self.settings.on_waiting(Waiting(self.ticket.reason, page, expires_in, opened))

    async def catch_up(self) -> None:
        """Keeps the pause that the process which saved the ticket began."""
        rest = max(0, self.ticket.not_before - time.time())
        await (self._sleep(rest) if rest <= self.pace.interval else self.pause(rest))

    async def pause(self, seconds: float) -> None:
        if self.settings.wait:
            return await self._sleep(seconds)
        self.left(seconds)
        pace, not_before = self.pace, time.time() + seconds
        raise Suspended(
            replace(
                self.ticket, interval=pace.interval, last_pause=pace.last, not_before=not_before
            )
        )

    async def poll(self, endpoint: httpx.URL) -> Reply:
        """Asks once, and again for as long as the server is busy or out of reach."""

        def ask() -> Reply:
            return self.server.post(endpoint, self.ticket.form, self.left(REQUEST_TIMEOUT))

        while True:
            try:
                reply = await self.runtime.call(ask)
            except Unreachable:
                retry_after = None
            else:
                if not reply.is_retryable:
                    return reply
                retry_after = reply.retry_after()
            await self.pause(self.pace.after_failure(retry_after))

    async def _sleep(self, seconds: float) -> None:
        allowed = self.left(seconds)
        await self.runtime.sleep(allowed)
        if allowed < seconds:
            raise Expired


def deadline(settings: Settings, expires_in: float) -> float:
    return time.time() + min(expires_in, settings.timeout or expires_in)


def page_in(server: Server, response: Document, member: str) -> str | None:
    try:
        return str(server.transport.endpoint(member, response.members.get(member)))
    except Error:
        return None
