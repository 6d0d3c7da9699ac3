"""A login on the person's own machine: a loopback callback (RFC 8252), and a file to keep it in."""

import os
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from ._browser import open_page
from ._errors import Expired, InvalidInput, LoginRequired
from ._exchange import Shared
from ._login import Login
from ._runtime import Runtime
from ._server import Server
from ._settings import Settings, Waiting
from ._tokens import RefreshHook
from ._urls import Identifier, origin_of
from ._wait import load, save, saved_resource

LOGIN_TIMEOUT = 300
POLL_INTERVAL = 0.05


async def log_in(
    shared: Shared, runtime: Runtime, resource: Identifier, path: str | os.PathLike[str] | None
) -> None:
    file = None if path is None else LoginFile(shared.server, resource, path)
    keep = file.write if file else None
    if file and (refresh_token := await runtime.call(file.read)):
        tokens = shared.sessions.connect(resource, refresh_token, keep)
        try:
            await runtime.call(lambda: tokens.access(resource))
        except LoginRequired:
            pass
        else:
            return
    await _in_browser(shared, runtime, resource, keep)


async def _in_browser(
    shared: Shared, runtime: Runtime, resource: Identifier, keep: RefreshHook | None
) -> None:
    seconds = shared.settings.timeout or LOGIN_TIMEOUT
    deadline = time.monotonic() + seconds
    with Callback() as callback:
        login = await runtime.call(lambda: Login(shared, resource, callback.redirect_uri, keep))
        callback.state = login._state
        is_servers_own = origin_of(httpx.URL(login.url)) == shared.server.issuer.origin
        may_open = is_servers_own and shared.settings.open_browser
        opened = may_open and await runtime.call(lambda: open_page(login.url))
        _announce(shared.settings, Waiting(f"Connect to {resource}", login.url, seconds, opened))
        while (url := callback.url) is None:
            if time.monotonic() > deadline:
                raise Expired
            await runtime.sleep(POLL_INTERVAL)
    await runtime.call(lambda: login.finish(url))


def _announce(settings: Settings, waiting: Waiting) -> None:
    if settings.on_waiting:
        settings.on_waiting(waiting)
    else:
        print(f"Log in at {waiting.url}", file=sys.stderr, flush=True)


class Callback(ThreadingHTTPServer):
    """Takes the first URL that has the login's `state`, so that a stray request ends nothing."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.redirect_uri = f"{self.origin}/callback"
        self.state: str | None = None
        self.url: str | None = None
        threading.Thread(target=self.serve_forever, args=[POLL_INTERVAL], daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Callback
    timeout = 10

    def do_GET(self) -> None:
        callback, (path, _, query) = self.server, self.path.partition("?")
        states = httpx.QueryParams(query).get_list("state")
        if path != "/callback" or states != [callback.state]:
            self.send_error(404)
            return
        try:
            self.send_response(200)
            self.send_header("content-type", "text/plain")
            self.end_headers()
            self.wfile.write(b"You can close this tab.")
        finally:
            callback.url = callback.url or callback.origin + self.path

    def log_message(self, format: str, *args: object) -> None:
        """The default would print the authorization code."""


class LoginFile:
    def __init__(self, server: Server, resource: Identifier, path: str | os.PathLike[str]) -> None:
        self._server = server
        self._resource = resource
        self._path = Path(path).expanduser().resolve()

    def read(self) -> str | None:
        """The refresh token. Any other content is an error, so that it is not overwritten."""
        try:
            text = self._path.read_text("utf-8", errors="replace")
        except FileNotFoundError:
            return None
        saved = load(self._server, f"the login in {self._path}", text)
        if saved_resource(saved) != self._resource:
            raise InvalidInput(f"{saved.name} is for another resource; give each its own file")
        return saved.required("refresh_token", str)

    def write(self, resource: str, refresh_token: str) -> None:
        """Replaces the file in one step, with one that only this user can read."""
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        text = save(self._server, {"resource": resource, "refresh_token": refresh_token})
        descriptor, draft = tempfile.mkstemp(prefix=self._path.name, dir=self._path.parent)
        try:
            with open(descriptor, "w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, self._path)
        finally:
            Path(draft).unlink(missing_ok=True)
