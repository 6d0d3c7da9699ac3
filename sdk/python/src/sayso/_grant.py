"""Getting a work's tokens: by a person's approval, or in exchange for others."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ._document import Document, Json
from ._errors import AlreadyCollected, Denied, Expired, InvalidInput, Refused, TokenLost
from ._pace import Pace
from ._reply import Reply
from ._runtime import Runtime
from ._server import Form, Server
from ._settings import Settings
from ._tokens import MINIMAL_SCOPE, Tokens
from ._urls import Identifier
from ._wait import Ticket, Wait, deadline, page_in

JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
TOKEN_EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token"

DEFAULT_INTERVAL = 5
DEFAULT_EXPIRES_IN = 600
SLOW_DOWN = 5


@dataclass(frozen=True)
class Subject:
    """Whom a work is for: the person with this `sub`, or with `None` the agent itself."""

    sub: str | None


@dataclass(frozen=True, repr=False)
class Grant:
    id: str
    bounds: Json
    locations: list[Identifier]
    tokens: Tokens

    @staticmethod
    def of(bounds: Document, tokens: Tokens) -> "Grant":
        if not (locations := locations_of(bounds.members)):
            raise bounds.lacks("locations")
        return Grant(bounds.required("work_id", str), bounds.members, locations, tokens)

    @staticmethod
    def read(server: Server, response: Document, resource: str | None) -> "Grant":
        """From a token that was issued for `resource`, or else for the first location."""
        instances = response.all("authorization_details", dict)
        if len(instances) != 1:
            raise response.lacks("authorization_details")
        grant = Grant.of(Document("the granted instance", instances[0]), Tokens(server, "work"))
        grant.tokens.store(Identifier.parse(resource) or grant.locations[0], response)
        return grant


def locations_of(bounds: Json) -> list[Identifier]:
    """Empty unless all are good."""
    written = bounds.get("locations")
    parsed = [Identifier.parse(it) for it in written] if isinstance(written, list) else []
    return [it for it in parsed if it] if all(parsed) else []


def exchange(server: Server, token: str, asked: Form) -> Grant:
    form = {"grant_type": TOKEN_EXCHANGE, "subject_token": token, **asked}
    response = server.call("token_endpoint", {**form, "subject_token_type": ACCESS_TOKEN})
    return Grant.read(server, response, asked.get("resource"))


class Applicant:
    """Repeats a request that gets `interaction_required`, until a person decides."""

    def __init__(self, server: Server, settings: Settings, runtime: Runtime) -> None:
        self._server = server
        self._settings = settings
        self._runtime = runtime

    async def apply(self, bounds: Json, scopes: Iterable[str], subject: Subject) -> Grant:
        server, form = self._server, self._form(bounds, scopes, subject)
        reply = await self._runtime.call(
            lambda: server.post(server.endpoint("token_endpoint"), form)
        )
        if grant := self._granted(reply, form):
            return grant
        undecided = reply.document("the error response")
        ticket = Ticket(
            form,
            f"Start a work at {form['resource']}",
            page_in(server, undecided, "interaction_uri"),
            deadline(self._settings, undecided.seconds("expires_in", DEFAULT_EXPIRES_IN)),
            undecided.seconds("interval", DEFAULT_INTERVAL),
        )
        wait = Wait(server, self._settings, self._runtime, ticket)
        await wait.announce()
        await wait.pause(wait.pace.interval)
        return await self._repeat(wait)

    async def resume(self, ticket: Ticket) -> Grant:
        if ticket.page:
            # Otherwise a second use of the ticket would ask the person again.
            ticket = replace(ticket, form={**ticket.form, "sayso_interaction": ticket.page})
        wait = Wait(self._server, self._settings, self._runtime, ticket)
        try:
            await wait.catch_up()
            return await self._repeat(wait)
        except TokenLost:
            raise AlreadyCollected from None
        except Expired:
            raise Expired(resumed=True) from None
        except Refused as error:
            raise (AlreadyCollected() if error.code == "invalid_grant" else error) from None

    async def _repeat(self, wait: Wait) -> Grant:
        endpoint = await self._runtime.call(lambda: self._server.endpoint("token_endpoint"))
        while True:
            reply = await wait.poll(endpoint)
            if grant := self._granted(reply, wait.ticket.form):
                return grant
            page = page_in(self._server, reply.document("the error response"), "interaction_uri")
            # The first was answered, unheard. Nobody has been shown this second one.
            if reply.code == "interaction_required" and wait.ticket.page not in (None, page):
                raise TokenLost
            if reply.code == "slow_down":
                wait.pace = Pace(wait.pace.interval + SLOW_DOWN)
            await wait.pause(wait.pace.after_pending())

    def _form(self, bounds: Json, scopes: Iterable[str], subject: Subject) -> dict[str, str]:
        if not (locations := locations_of(bounds)):
            raise InvalidInput("a work's `locations` must list the URLs of its resources")
        form = {
            "grant_type": "client_credentials",
            "authorization_details": json.dumps([bounds]),
            "resource": str(locations[0]),
            "scope": " ".join(dict.fromkeys([MINIMAL_SCOPE, *scopes])),
        }
        if subject.sub is not None:
            form.update(grant_type=JWT_BEARER, assertion=self._server.assertion(subject.sub, "JWT"))
        return form

    def _granted(self, reply: Reply, form: Form) -> Grant | None:
        if reply.status == 200:
            response = reply.document("the token response")
            return Grant.read(self._server, response, form.get("resource"))
        match None if reply.is_retryable else reply.code:
            case "interaction_required" | "interaction_pending" | "slow_down":
                return None
            case "access_denied":
                raise Denied(reply.note)
            case "expired_token":
                raise Expired
            case _:
                raise reply.error()
