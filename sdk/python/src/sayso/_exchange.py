"""One request, from its first attempt to the API's answer.

An attempt is repeated only when the API refused it and said what it wants, so nothing is carried
out twice. Each kind of remedy has its own small allowance, so the loop ends.
"""

from dataclasses import dataclass

import httpx

from ._demand import Denial, parameters_of
from ._document import Document, digest
from ._dpop import Prover
from ._errors import AlreadyCollected, Ended, InvalidInput, Unavailable, Unreachable
from ._grant import Grant, Subject
from ._remedy import Recovery, Remedies
from ._runtime import Runtime
from ._server import Server
from ._settings import Settings
from ._steps import Steps
from ._tokens import Access, Session, Sessions
from ._urls import Identifier, innermost, origin_of
from ._wait import Suspended, Ticket, saved_resource

CREDENTIALS = ("authorization", "dpop")


@dataclass(frozen=True)
class Shared:
    """What an agent and its works have in common."""

    server: Server
    settings: Settings
    sessions: Sessions
    remedies: Remedies
    prover: Prover | None
    """For resources, whose nonces are not the server's even on one origin."""


@dataclass(frozen=True)
class Inside:
    """The work that a request is part of."""

    grant: Grant
    subject: Subject | None


class Exchange:
    def __init__(
        self,
        shared: Shared,
        runtime: Runtime,
        request: httpx.Request,
        inside: Inside | None,
        saved: Document | None,
        may_be_held: bool = False,
    ) -> None:
        shared.server.transport.require_secure(request.url)
        if inside is None:
            session = shared.sessions.covering(request.url)
            subject = None if shared.sessions.acts_for_person else Subject(None)
        elif resource := innermost(inside.grant.locations, request.url):
            session, subject = Session(resource, inside.grant.tokens), inside.subject
        else:
            origin = origin_of(request.url)
            raise InvalidInput(f"this URL on {origin} is at none of the work's locations")
        self._shared = shared
        self._runtime = runtime
        self._request = request
        self._saved = saved
        self._may_be_held = may_be_held
        self._session = session
        self._may_discover = inside is None
        self._may_renew = self._may_take_nonce = True
        self._sent: httpx.Request | None = None
        self._presented: Access | None = None
        self._steps = Steps(shared.server, shared.settings, runtime)
        self.recovery = Recovery(shared.server, shared.settings, shared.remedies, runtime, subject)

    async def next(self, response: httpx.Response | None) -> httpx.Request | None:
        """What to send first, or after `response`. `None` if that is the API's answer."""
        try:
            if response is not None:
                return await self._after(response)
            return await self._attempt(await self._resume(self._saved) if self._saved else None)
        except Suspended as suspended:
            purpose = {
                "request": self._fingerprint(),
                "resource": self._session and str(self._session.resource),
                "approved": self._steps.approved,
                **await self._runtime.call(self.recovery.suspend),
            }
            raise suspended.pending(self._shared.server, purpose) from None
        except Ended:
            self.recovery.forget_ended()
            raise
        except AlreadyCollected:
            # Whoever collected it may be using the work now.
            self.recovery.disown()
            raise
        except (Unavailable, Unreachable):
            # The caller may resume again, and the pending step would end with the work.
            if self._saved and response is None:
                self.recovery.disown()
            raise

    def onward(self, method: str, url: httpx.URL) -> dict[str, str]:
        """The credentials for following a redirect: the ordinary token, inside its resource."""
        session = self._session
        if session is None or not session.resource.covers(url):
            return {}
        return self._credentials(method, url, session.tokens.live(session.resource))

    async def _resume(self, saved: Document) -> Access | None:
        if saved.members.get("request") != self._fingerprint():
            raise InvalidInput("the saved approval is for another method, URL or body")
        resource, ticket = saved_resource(saved), Ticket.read(saved)
        if not resource.covers(self._request.url):
            raise saved.lacks("resource")
        if self._session is None or self._session.resource != resource:
            self._session = self._shared.sessions.open(resource)
        self._may_discover = False
        self._steps.approved = saved.required("approved", int)
        self.recovery.restore(saved)
        if "request_code" in ticket.form:
            return await self._steps.resume(ticket)
        self._session = await self.recovery.resume(ticket, resource)
        return None

    async def _after(self, response: httpx.Response) -> httpx.Request | None:
        # If the caller's client followed a redirect, the request may have been carried out.
        if response.request is not self._sent:
            return None
        prover, session, presented = self._shared.prover, self._session, self._presented
        has_nonce = prover and prover.take_nonce(self._request.url, response.headers)
        status = response.status_code
        if status not in (401, 403) or (demand := parameters_of(response)) is None:
            return None
        error = demand.get("error")
        if error == "use_dpop_nonce" and has_nonce and presented and self._may_take_nonce:
            self._may_take_nonce = False
            return await self._attempt(presented)
        self._may_take_nonce = True

        # The drafts differ on the status.
        if error == "insufficient_authorization" and session:
            denial = Denial.read(demand, response.content)
            self._session = await self.recovery.after(denial, session.resource)
            # Discovery would swap the work's tokens for ordinary ones.
            self._may_discover = False
            return await self._attempt()
        if status == 401:
            has_news = await self._discover(demand.get("resource_metadata"))
            if has_news or (error == "invalid_token" and await self._renew()):
                return await self._attempt()
        elif error == "insufficient_scope" and session and "scope_challenge" in demand:
            approved = await self._steps.obtain(session.resource, demand["scope_challenge"])
            return await self._attempt(approved)
        return None

    async def _attempt(self, access: Access | None = None) -> httpx.Request:
        """An approved token is given here, for one attempt, and is kept nowhere."""
        original, session = self._request, self._session
        if access is None and session:
            tokens, resource = session.tokens, session.resource
            access = tokens.live(resource) or await self._runtime.call(
                lambda: tokens.access(resource)
            )
        # Without this, a gateway holds the call, as it does for agents that know no better.
        preference = [] if self._may_be_held else [(b"prefer", b"scope-challenge")]
        headers = httpx.Headers([*original.headers.raw, *preference])
        for name in CREDENTIALS:
            headers.pop(name, None)
        headers.update(self._credentials(original.method, original.url, access))
        self._presented = access
        self._sent = httpx.Request(
            original.method,
            original.url,
            headers=headers,
            stream=httpx.ByteStream(original.content),
            extensions=original.extensions,
        )
        self._sent.read()
        return self._sent

    def _credentials(self, method: str, url: httpx.URL, access: Access | None) -> dict[str, str]:
        if access is None:
            return {}
        if access.is_key_bound and (prover := self._shared.prover):
            proof = prover.proof(method, url, access.token)
            return {"authorization": f"DPoP {access.token}", "dpop": proof}
        return {"authorization": f"Bearer {access.token}"}

    async def _discover(self, location: str | None) -> bool:
        """Whether the 401 led to a resource other than the one tried, which may lie inside that."""
        tried: Identifier | None = self._session.resource if self._session else None
        is_known = tried and location == tried.well_known("oauth-protected-resource")
        if not location or is_known or not self._may_discover:
            return False
        self._may_discover = False
        server, url = self._shared.server, self._request.url
        resource = await self._runtime.call(lambda: server.resource_of(url, location))
        if resource == tried:
            return False
        self._session = self._shared.sessions.open(resource)
        return True

    async def _renew(self) -> bool:
        session, rejected = self._session, self._presented
        if not (session and rejected and self._may_renew):
            return False
        self._may_renew = False
        await self._runtime.call(lambda: session.tokens.discard(rejected))
        return True

    def _fingerprint(self) -> str:
        request = self._request
        return digest(f"{request.method} {request.url}\n".encode() + request.content)
