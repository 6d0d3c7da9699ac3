"""The URLs that name issuers and resources."""

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import unquote

import httpx

from ._errors import InvalidInput


def parse_url(text: object) -> httpx.URL | None:
    """An absolute URL with no login."""
    if not isinstance(text, str):
        return None
    try:
        url = httpx.URL(text)
        return url if url.scheme and url.host and not url.userinfo else None
    except (httpx.InvalidURL, UnicodeError):
        return None


def origin_of(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def path_of(url: httpx.URL) -> str:
    return url.raw_path.decode().partition("?")[0]


def is_loopback(url: httpx.URL) -> bool:
    try:
        return ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        return url.host == "localhost"


@dataclass(frozen=True)
class Identifier:
    """Prints as it was written, and compares as a URL: `https://host` equals `https://host/`."""

    origin: str
    path: str
    written: str = field(compare=False)

    @staticmethod
    def parse(text: object) -> "Identifier | None":
        url = parse_url(text)
        if url is None or url.scheme not in ("http", "https") or re.search(r"[?#\s]", str(text)):
            return None
        return Identifier(origin_of(url), path_of(url), str(text))

    @staticmethod
    def given(name: str, text: object) -> "Identifier":
        if (identifier := Identifier.parse(text)) is None:
            raise InvalidInput(f"{name} must be a URL such as https://api.example, with no query")
        return identifier

    def covers(self, url: httpx.URL) -> bool:
        """Whether `url` is at or below this, by whole path segments."""
        if origin_of(url) != self.origin:
            return False
        path = path_of(url)
        # httpx leaves encoded dot segments, which a server may resolve to somewhere else.
        if self.path != "/" and ".." in re.split(r"[/\\]", unquote(path)):
            return False
        return path == self.path or path.startswith(self.path.removesuffix("/") + "/")

    def well_known(self, name: str) -> str:
        return f"{self.origin}/.well-known/{name}{'' if self.path == '/' else self.path}"

    def __str__(self) -> str:
        return self.written


def innermost(resources: Iterable[Identifier], url: httpx.URL) -> Identifier | None:
    covering = (resource for resource in resources if resource.covers(url))
    return max(covering, key=lambda resource: len(resource.path), default=None)
