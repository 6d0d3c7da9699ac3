"""Connecting a person to the agent: the authorization code flow, with PKCE."""

import secrets

from ._document import digest
from ._errors import Denied, InvalidInput, ProtocolError, Untrusted
from ._exchange import Shared
from ._reply import refusal
from ._runtime import COOPERATIVE
from ._tokens import MINIMAL_SCOPE, RefreshHook
from ._urls import Identifier, parse_url


class Login:
    """A login that waits for the person's browser to come back, from `Agent.login`."""

    url: str
    """Where to send the person's browser."""

    def __init__(
        self,
        shared: Shared,
        resource: Identifier,
        redirect_uri: str,
        keep: RefreshHook | None = None,
    ) -> None:
        self._shared = shared
        self._resource = resource
        self._keep = keep
        self._state, self._verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
        self._target = {"redirect_uri": redirect_uri, "resource": str(resource)}
        server = shared.server
        query = self._target | {
            "response_type": "code",
            "client_id": server.client_id,
            "scope": MINIMAL_SCOPE,
            "state": self._state,
            "code_challenge": digest(self._verifier.encode()),
            "code_challenge_method": "S256",
        }
        if server.dpop_key:
            query["dpop_jkt"] = server.dpop_key._thumbprint
        self.url = str(server.endpoint("authorization_endpoint").copy_merge_params(query))

    def finish(self, callback_url: str) -> None:
        """Takes the whole URL at which the browser came back. The agent then acts for them."""
        grant = self._target | {
            "grant_type": "authorization_code",
            "code": self._code_in(callback_url),
            "code_verifier": self._verifier,
        }
        response = self._shared.server.call("token_endpoint", grant)
        self._shared.sessions.connect(self._resource, response, self._keep)

    async def finish_async(self, callback_url: str) -> None:
        await COOPERATIVE.call(lambda: self.finish(callback_url))

    def _code_in(self, callback_url: str) -> str:
        if (url := parse_url(callback_url)) is None:
            raise InvalidInput("the callback is not an absolute URL")
        # A repeated parameter counts as absent.
        query = {name: it for name, it in url.params.items() if len(url.params.get_list(name)) == 1}
        if not secrets.compare_digest(query.get("state", "").encode(), self._state.encode()):
            raise Untrusted("the callback's state is not this login's")
        if Identifier.parse(query.get("iss")) != (issuer := self._shared.server.issuer):
            raise Untrusted(f"the callback's iss is not {issuer}")
        if "error" in query:
            raise Denied() if query["error"] == "access_denied" else refusal(query)
        if "code" not in query:
            raise ProtocolError("the callback has no code")
        return query["code"]
