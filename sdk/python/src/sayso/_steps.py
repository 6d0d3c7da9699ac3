"""The Agent Authorization Grant: from an API's challenge to an approved token."""

from ._decision import Lost, await_token, poll_for_token
from ._document import Document, decode_object
from ._errors import (
    AlreadyCollected,
    ChallengedAgain,
    Denied,
    Expired,
    ProtocolError,
    TokenLost,
    Unavailable,
    Untrusted,
)
from ._pace import Pace
from ._reply import Reply
from ._runtime import Runtime
from ._server import Server
from ._settings import Settings
from ._text import plain
from ._tokens import Access
from ._urls import Identifier
from ._wait import Ticket, Wait, deadline, page_in

AGENT_AUTHORIZATION = "urn:ietf:params:oauth:grant-type:agent_authorization"

# The second is for terms that changed while the person decided.
MAX_APPROVALS = 2
MAX_LOST_TOKENS = 3
MAX_POSTPONEMENTS = 3

# The longest pause for a busy server, when the caller set no timeout.
DEFAULT_PATIENCE = 60
DEFAULT_POLL_INTERVAL = 5
MAX_REASON_CHARS = 1000


class Steps:
    """The approvals sought for one request."""

    def __init__(self, server: Server, settings: Settings, runtime: Runtime) -> None:
        self.approved = 0
        self._server = server
        self._settings = settings
        self._runtime = runtime
        self._lost = self._postponed = 0
        self._pace = Pace(1)

    async def obtain(self, resource: Identifier, challenge: str) -> Access | None:
        """The approved token, or `None` to start over with a new challenge."""
        if self.approved >= MAX_APPROVALS:
            raise ChallengedAgain
        reason = _reason_in(challenge, resource)
        reply = await self._runtime.call(lambda: self._submit(challenge))
        if reply.is_retryable:
            # The server may have used up this challenge, or it may expire meanwhile.
            await self._postpone(reply)
            return None
        if reply.status != 200:
            raise Denied() if reply.status == 403 else reply.error()
        pending = reply.document("the authorization response")
        code = pending.required("request_code", str)
        ticket = Ticket(
            {"grant_type": AGENT_AUTHORIZATION, "request_code": code},
            reason,
            page_in(self._server, pending, "user_approval_endpoint"),
            deadline(self._settings, pending.seconds("expires_in")),
            pending.seconds("poll_interval", DEFAULT_POLL_INTERVAL),
        )
        try:
            return self._accept(await await_token(self._wait(ticket), pending))
        except Lost:
            self._lost += 1
            if self._lost == MAX_LOST_TOKENS:
                raise TokenLost from None
            return None

    async def resume(self, ticket: Ticket) -> Access:
        # From the metadata, so that nothing in a saved string says where credentials go.
        endpoint = await self._runtime.call(lambda: self._server.endpoint("token_endpoint"))
        wait = self._wait(ticket)
        try:
            await wait.catch_up()
            return self._accept(await poll_for_token(wait, endpoint))
        except Lost:
            # Another process may have it, so starting over could do the thing twice.
            raise AlreadyCollected from None
        except Expired:
            raise Expired(resumed=True) from None

    def _wait(self, ticket: Ticket) -> Wait:
        return Wait(self._server, self._settings, self._runtime, ticket)

    def _accept(self, response: Document) -> Access:
        self.approved += 1
        return Access.read(response, self._server)

    def _submit(self, challenge: str) -> Reply:
        form = {"grant_type": AGENT_AUTHORIZATION, "scope_challenge": challenge}
        if self._settings.timeout:
            form["timeout"] = str(self._settings.timeout)
        return self._server.post(self._server.endpoint("agent_authorization_endpoint"), form)

    async def _postpone(self, reply: Reply) -> None:
        pause = self._pace.after_failure(reply.retry_after())
        self._postponed += 1
        patience = (self._settings.timeout or DEFAULT_PATIENCE) if self._settings.wait else 0
        if self._postponed > MAX_POSTPONEMENTS or pause > patience:
            raise Unavailable(pause)
        await self._runtime.sleep(pause)


def _reason_in(challenge: str, resource: Identifier) -> str:
    """Verifying the challenge is the server's job."""
    parts = challenge.split(".")
    if len(parts) != 3 or (members := decode_object(parts[1])) is None:
        raise ProtocolError(f"{resource} sent a malformed scope challenge")
    claims = Document("the scope challenge", members)
    # Otherwise one API could relay another's challenge, and be handed the token for that one.
    if Identifier.parse(claims.required("iss", str)) != resource:
        raise Untrusted(f"{resource} sent another resource's challenge")
    return plain(claims.required("reason", str), MAX_REASON_CHARS)
