"""Which tokens go to which resource, and how they are renewed."""

import math
import re
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, Self

import httpx

from ._document import MAX_SECONDS, Document
from ._errors import Ended, LoginRequired, ProtocolError, Refused
from ._server import Server
from ._urls import Identifier, innermost

MINIMAL_SCOPE = "ai-agent-minimal"

# A token is renewed this long before it expires, or a tenth of its life if that is less.
RENEWAL_MARGIN = 30

RefreshHook = Callable[[str, str], object]


@dataclass(frozen=True)
class Access:
    token: str = field(repr=False)
    is_key_bound: bool
    renew_at: float = math.inf

    @classmethod
    def read(cls, response: Document, server: Server) -> Self:
        token = response.required("access_token", str)
        kind = response.required("token_type", str).lower()
        if not re.fullmatch(r"[!-~]+", token):
            raise response.lacks("access_token")
        if kind != "bearer" and not (kind == "dpop" and server.dpop_key):
            raise ProtocolError("the token is of a type that this agent did not ask for")
        life = response.seconds("expires_in", MAX_SECONDS)
        return cls(token, kind == "dpop", time.time() + life - min(RENEWAL_MARGIN, life / 10))


class Tokens:
    """The tokens of one grant. A work has an access token for each of its locations.

    Whatever takes the lock runs in a thread of its own under async, and so outlives a cancelled
    caller: a rotated refresh token is not lost.
    """

    def __init__(
        self,
        server: Server,
        holder: Literal["client", "person", "work"],
        refresh_token: str | None = None,
        on_refresh: Iterable[RefreshHook] = (),
    ) -> None:
        self._server = server
        self._holder = holder
        self._refresh_token = refresh_token
        self._on_refresh = tuple(on_refresh)
        self._access: dict[Identifier, Access] = {}
        self._ending = "expired"
        self._lock = threading.Lock()

    def live(self, resource: Identifier) -> Access | None:
        access = self._access.get(resource)
        return access if access and time.time() < access.renew_at else None

    def access(self, resource: Identifier, *, fresh: bool = False) -> Access:
        with self._lock:
            live = None if fresh and self._refresh_token else self.live(resource)
            return live or self._renew(resource)

    def discard(self, rejected: Access) -> None:
        """Forgets a token that the API refused, unless another request has replaced it."""
        with self._lock:
            self._access = {at: it for at, it in self._access.items() if it != rejected}

    def store(self, resource: Identifier, response: Document) -> Access:
        if refresh_token := response.optional("refresh_token", str):
            self._refresh_token = refresh_token
            for hook in self._on_refresh:
                hook(str(resource), refresh_token)
        access = self._access[resource] = Access.read(response, self._server)
        return access

    def refresh_token(self) -> str:
        with self._lock:
            if self._refresh_token is None:
                raise Ended(self._ending)
            return self._refresh_token

    def complete(self) -> None:
        with self._lock:
            token = self._refresh_token or next((it.token for it in self._access.values()), None)
            if token:
                self._server.call("sayso_completion_endpoint", {"token": token})
                self._end("completed")

    def _renew(self, resource: Identifier) -> Access:
        if self._holder == "client":
            grant = {"grant_type": "client_credentials", "scope": MINIMAL_SCOPE}
            return self._ask(resource, grant)
        if self._refresh_token:
            grant = {"grant_type": "refresh_token", "refresh_token": self._refresh_token}
            try:
                return self._ask(resource, grant)
            except Ended as ended:
                self._end(ended.reason)
            except Refused as refused:
                if refused.code != "invalid_grant":
                    raise
                self._end("revoked")
        raise LoginRequired(str(resource)) if self._holder == "person" else Ended(self._ending)

    def _ask(self, resource: Identifier, grant: dict[str, str]) -> Access:
        response = self._server.call("token_endpoint", {**grant, "resource": str(resource)})
        return self.store(resource, response)

    def _end(self, reason: str) -> None:
        self._access, self._refresh_token, self._ending = {}, None, reason


@dataclass(frozen=True)
class Session:
    """A grant, as used at one resource."""

    resource: Identifier
    tokens: Tokens


class Sessions:
    """The agent's ordinary tokens, one set for each resource."""

    def __init__(self, server: Server, on_refresh: RefreshHook | None) -> None:
        self.acts_for_person = False
        self._server = server
        self._on_refresh = on_refresh
        self._known: dict[Identifier, Session] = {}
        self._lock = threading.Lock()

    def covering(self, url: httpx.URL) -> Session | None:
        with self._lock:
            resource = innermost(self._known, url)
            return self._known[resource] if resource else None

    def open(self, resource: Identifier) -> Session:
        with self._lock:
            tokens = Tokens(self._server, "person" if self.acts_for_person else "client")
            return self._known.setdefault(resource, Session(resource, tokens))

    def connect(
        self, resource: Identifier, granted: Document | str, keep: RefreshHook | None = None
    ) -> Tokens:
        """Takes on a person's token response or refresh token. The agent's own tokens all go."""
        refresh_token = granted if isinstance(granted, str) else None
        hooks = [hook for hook in (keep, self._on_refresh) if hook]
        tokens = Tokens(self._server, "person", refresh_token, hooks)
        if isinstance(granted, Document):
            tokens.store(resource, granted)
        with self._lock:
            if not self.acts_for_person:
                self._known.clear()
            self.acts_for_person = True
            self._known[resource] = Session(resource, tokens)
        return tokens
