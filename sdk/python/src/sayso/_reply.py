"""The authorization server's answer, and the error that it may amount to."""

import time
from collections.abc import Sequence
from email.utils import mktime_tz, parsedate_tz

import httpx

from ._document import MAX_SECONDS, Document, Json, parse_object
from ._errors import Ended, Error, ProtocolError, Refused, Unavailable
from ._text import plain

DEFAULT_RETRY_AFTER = 5


class Reply:
    def __init__(self, response: httpx.Response, body: bytes, secrets: Sequence[str]) -> None:
        self.status = response.status_code
        self.headers = response.headers
        self.is_retryable = self.status == 429 or self.status >= 500
        self._body = body
        self._members = parse_object(body) or {}
        self._secrets = secrets
        self.code = self._members.get("error")
        self.note = self._members.get("sayso_note")

    def document(self, name: str) -> Document:
        return Document.parse(name, self._body)

    def retry_after(self) -> float | None:
        # Repeating at the pace that a failing server names would be no exponential back-off.
        if self.status == 500:
            return None
        value = self.headers.get("retry-after", "")
        try:
            date = parsedate_tz(value)
            seconds = mktime_tz(date) - time.time() + 1 if date else int(value)
        except (ValueError, OverflowError):
            return None
        return min(seconds, MAX_SECONDS) if seconds >= 0 else None

    def error(self) -> Error:
        if self.is_retryable:
            return Unavailable(self.retry_after() or DEFAULT_RETRY_AFTER)
        if not isinstance(self.code, str):
            return ProtocolError(
                f"the authorization server answered {self.status} without an OAuth error"
            )
        return refusal(self._members, self._secrets)


def refusal(members: Json, secrets: Sequence[str] = ()) -> Error:
    """`secrets` must not come back out, should the server quote them."""

    def shown(member: str) -> str:
        text = str(members.get(member) or "")
        for secret in filter(None, secrets):
            text = text.replace(secret, "[hidden]")
        return plain(text)

    if members.get("sayso_ended") is not None:
        return Ended(members["sayso_ended"])
    return Refused(shown("error"), shown("error_description"))
