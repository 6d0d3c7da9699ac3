"""The object that callers hold."""

import json
import os
import ssl
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import httpx

from ._auth import Auth
from ._document import copy_object, digest
from ._dpop import Prover
from ._errors import InvalidInput
from ._exchange import Shared
from ._grant import Applicant, Subject, exchange
from ._key import Key
from ._local import log_in
from ._login import Login
from ._remedy import Remedies
from ._runtime import BLOCKING, COOPERATIVE, Runtime, finish
from ._server import Server
from ._settings import Channel, Settings, Waiting
from ._tokens import Sessions
from ._transport import Transport
from ._urls import Identifier
from ._wait import Suspended, Ticket, load
from ._work import Work, restore


class Agent(Auth):
    """An httpx auth, for `Client` and `AsyncClient`, that gets tokens and waits for approvals.

    It trusts the authorization server `issuer` and no other, and acts for one subject: itself, or
    one person. Threads and event loops may share it. Nothing is sent until the first request.

    Args:
        client_secret, private_key: How the client authenticates. Give one.
        dpop_key: Binds tokens to this key.
        tls: For the agent's own requests, such as to trust a private CA.
        wait: If false, an undecided approval raises `ApprovalPending`.
        approval_timeout: The most seconds for one approval. By default the server decides.
        on_waiting: Called once for each approval. It must not block.
        open_browser: Whether to open the approval page on this machine.
        channels: The ways to wait, best first. Polling is always the last resort.
        ceilings: Bounds within which a denial may be answered by asking for one more work.
        on_refresh: Called with the resource and each of a person's refresh tokens, to save.
    """

    def __init__(
        self,
        issuer: str,
        client_id: str,
        *,
        client_secret: str | None = None,
        private_key: Key | None = None,
        dpop_key: Key | None = None,
        tls: ssl.SSLContext | None = None,
        wait: bool = True,
        approval_timeout: int | None = None,
        on_waiting: Callable[[Waiting], object] | None = None,
        open_browser: bool = True,
        channels: Sequence[Channel] = ("sse", "websocket", "poll"),
        ceilings: Iterable[Mapping[str, Any]] = (),
        on_refresh: Callable[[str, str], object] | None = None,
    ) -> None:
        credential = client_secret or private_key
        if not credential or (client_secret and private_key):
            raise InvalidInput("give either `client_secret` or `private_key`")
        # A PEM string taken for a secret would be sent to the server.
        if not all(isinstance(key, Key | None) for key in (private_key, dpop_key)):
            raise InvalidInput("`private_key` and `dpop_key` must each be a `sayso.Key`")
        settings = Settings(wait, approval_timeout, tuple(channels), open_browser, on_waiting)
        remedies = Remedies(ceilings)
        trusted = Identifier.given("the issuer", issuer)
        server = Server(trusted, client_id, credential, dpop_key, Transport(trusted, tls))
        prover = Prover(dpop_key) if dpop_key else None
        super().__init__(Shared(server, settings, Sessions(server, on_refresh), remedies, prover))

    def start_work(
        self,
        bounds: Mapping[str, Any],
        *,
        sub: str | None = None,
        scopes: Sequence[str] = (),
        resuming: str | None = None,
    ) -> Work:
        """Asks for a work, and waits for its approval.

        Args:
            bounds: One instance of `authorization_details`, with its `locations`.
            sub: The connected person to ask, in place of the agent's owner. Needs `private_key`.
            scopes: To ask for beside `ai-agent-minimal`.
            resuming: The `saved` of the `ApprovalPending` that this same call raised.
        """
        return finish(self._start_work(BLOCKING, bounds, sub, scopes, resuming))

    async def start_work_async(
        self,
        bounds: Mapping[str, Any],
        *,
        sub: str | None = None,
        scopes: Sequence[str] = (),
        resuming: str | None = None,
    ) -> Work:
        return await self._start_work(COOPERATIVE, bounds, sub, scopes, resuming)

    def start_plan(
        self,
        resource: str,
        plan: Mapping[str, Any],
        *,
        sub: str | None = None,
        resuming: str | None = None,
    ) -> Work:
        """As `start_work`, for a plan: `calls`, and `minutes` if not 60.

        The calls that it covers then need no prompt, with the `Work` or this agent as their auth.
        """
        return self.start_work(_as_work(resource, plan), sub=sub, resuming=resuming)

    async def start_plan_async(
        self,
        resource: str,
        plan: Mapping[str, Any],
        *,
        sub: str | None = None,
        resuming: str | None = None,
    ) -> Work:
        return await self.start_work_async(_as_work(resource, plan), sub=sub, resuming=resuming)

    def restore_work(self, saved: str) -> Work:
        """Goes on with the work that `Work.save` gave last. Nothing is sent."""
        return restore(self._shared, saved)

    def accept(self, token: str) -> Work:
        """Takes on what another agent gave with `Work.hand_over`, as that one's delegate."""
        return Work(self._shared, exchange(self._shared.server, token, {}), None)

    async def accept_async(self, token: str) -> Work:
        return await COOPERATIVE.call(lambda: self.accept(token))

    def login(self, resource: str, redirect_uri: str) -> Login:
        """Begins connecting a person to this agent at `resource`."""
        return Login(self._shared, self._resource(resource), redirect_uri)

    async def login_async(self, resource: str, redirect_uri: str) -> Login:
        return await COOPERATIVE.call(lambda: self.login(resource, redirect_uri))

    def login_in_browser(self, resource: str, file: str | os.PathLike[str] | None = None) -> None:
        """Connects the person at this machine, and waits for them.

        The client must have the redirect URI `http://127.0.0.1/callback`.

        Args:
            file: Keeps the login, so that a later process needs no browser. It serves one
                resource, and one process at a time.
        """
        finish(log_in(self._shared, BLOCKING, self._resource(resource), file))

    async def login_in_browser_async(
        self, resource: str, file: str | os.PathLike[str] | None = None
    ) -> None:
        await log_in(self._shared, COOPERATIVE, self._resource(resource), file)

    def restore_login(self, resource: str, refresh_token: str) -> None:
        """Acts for a person at `resource`, from what `on_refresh` gave last. Nothing is sent."""
        self._shared.sessions.connect(self._resource(resource), refresh_token)

    def close(self) -> None:
        """Closes the agent's own connections. It ends no work."""
        self._shared.server.transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        server = self._shared.server
        return f"<sayso.Agent {server.client_id} of {server.issuer}>"

    async def _start_work(
        self,
        runtime: Runtime,
        bounds: Mapping[str, Any],
        sub: str | None,
        scopes: Sequence[str],
        resuming: str | None,
    ) -> Work:
        shared, instance = self._shared, copy_object("a work", bounds)
        if sub is None and shared.sessions.acts_for_person:
            raise InvalidInput("this agent acts for a person; name them with `sub`")
        if isinstance(scopes, str):
            raise InvalidInput("`scopes` must be a list")
        applicant = Applicant(shared.server, shared.settings, runtime)
        asked = digest(json.dumps([instance, sub, list(scopes)], sort_keys=True).encode())
        try:
            if resuming is None:
                grant = await applicant.apply(instance, scopes, Subject(sub))
            else:
                saved = load(shared.server, "the saved approval", resuming)
                if saved.members.get("work") != asked:
                    raise InvalidInput("the saved approval is for other bounds, `sub` or `scopes`")
                grant = await applicant.resume(Ticket.read(saved))
        except Suspended as suspended:
            raise suspended.pending(shared.server, {"work": asked}) from None
        return Work(shared, grant, Subject(sub))

    def _resource(self, written: str) -> Identifier:
        resource = Identifier.given("the resource", written)
        self._shared.server.transport.require_secure(httpx.URL(resource.origin))
        return resource


def _as_work(resource: str, plan: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "api_calls", "locations": [resource], "boundary": copy_object("a plan", plan)}
