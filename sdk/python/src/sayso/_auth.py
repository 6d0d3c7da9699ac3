"""The auth for httpx, which also gives those for other HTTP clients."""

import importlib.metadata
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ._document import Document
from ._exchange import Exchange, Inside, Shared
from ._flow import Flows
from ._wait import load

if TYPE_CHECKING:
    import httpx2
    from requests import PreparedRequest


class Auth(Flows):
    def __init__(
        self, shared: Shared, inside: Inside | None = None, saved: Document | None = None
    ) -> None:
        super().__init__(partial(Exchange, shared, inside=inside, saved=saved))
        self._shared = shared
        self._inside = inside

    def resuming(self, saved: str) -> "Auth":
        """The auth with which to repeat the very request that raised `ApprovalPending`."""
        approval = load(self._shared.server, "the saved approval", saved)
        return Auth(self._shared, self._inside, approval)

    # Not `__call__`: httpx2 and Pydantic AI would each take a callable for something else.
    def for_requests(self) -> "Callable[[PreparedRequest], PreparedRequest]":
        """This auth, for `requests`."""
        from ._requests import RequestsAuth

        return RequestsAuth(self._begin)

    def for_httpx2(self) -> "httpx2.Auth":
        """This auth, for the clients of `httpx2`."""
        from ._httpx2 import Httpx2Auth

        return Httpx2Auth(Flows(self._begin))

    def for_mcp(self) -> Any:
        """This auth, for the installed MCP SDK and the frameworks that use it.

        It lets the gateway hold a call that needs approval. The link or the refusal is then the
        tool's result, which the model reads, where an exception would end the run.
        """
        flows = Flows(partial(self._begin, may_be_held=True))
        if importlib.metadata.version("mcp").startswith("1."):
            return flows
        from ._httpx2 import Httpx2Auth

        return Httpx2Auth(flows)
