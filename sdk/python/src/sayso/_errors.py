"""How a request can end without the API's answer."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, get_args

from ._text import plain

EndReason = Literal["completed", "withdrawn", "terminated", "expired", "revoked"]


class Error(Exception):
    """Its text says what to do next and holds no secret, so it can go straight to a model."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Task queues pickle errors, and the default would hand the finished text to `__init__`.
        return _unpickle, (type(self), self.args), self.__dict__


def _unpickle(kind: type[Error], args: tuple[object, ...]) -> Error:
    return kind.__new__(kind, *args)


class Denied(Error):
    """The person, or a policy, said no. `note` is what the person wrote for the agent."""

    def __init__(self, note: object = None) -> None:
        self.note = plain(note) if isinstance(note, str) else None
        wrote = f"; they wrote: {self.note}" if self.note else ""
        super().__init__(
            "the request was denied and not carried out; "
            f"do not repeat it unless the person asks{wrote}"
        )


class Expired(Error):
    """Nobody decided in time."""

    def __init__(self, resumed: bool = False) -> None:
        super().__init__(
            "the saved approval has expired; if it was resumed before, the request may have been "
            "carried out, so check that, and with the person, before sending it again"
            if resumed
            else "nobody approved the request in time, so it was not carried out; "
            "check with the person before sending it again"
        )


class ApprovalPending(Error):
    """A person has yet to decide, and the agent has `wait=False`.

    Any process can go on from `saved`, which is a secret.
    """

    def __init__(self, reason: str, url: str | None, expires_at: datetime, saved: str) -> None:
        where = f" at {url}" if url else ""
        super().__init__(
            f"the request is not carried out yet, as it needs approval ({reason}); "
            f"ask the person to decide{where}, and do not send it anew"
        )
        self.reason = reason
        self.url = url
        self.expires_at = expires_at
        self.saved = saved


class AlreadyCollected(Error):
    """The token of a saved approval has been delivered before."""

    def __init__(self) -> None:
        super().__init__(
            "this approval has been collected before, so the request may have been carried out; "
            "check whether it took effect before asking again"
        )


class Ended(Error):
    """The work is over, for good."""

    def __init__(self, reason: object) -> None:
        known: tuple[EndReason, ...] = get_args(EndReason)
        self.reason: EndReason = next((it for it in known if it == reason), "revoked")
        super().__init__(
            f"the work has ended ({self.reason}), so nothing was carried out; "
            "stop, and start another only if the person asks"
        )


class OutOfBounds(Error):
    """The request is outside the approved bounds. The attributes are the API's word, unchecked."""

    def __init__(
        self,
        description: str,
        remaining: Mapping[str, Any],
        suggested: Sequence[Mapping[str, Any]],
        profile_uri: str | None,
        obstacle: str | None = None,
        budget_page: str | None = None,
    ) -> None:
        # Without guidance, other bounds would not help, and the API's words say what would.
        is_guided = profile_uri or remaining or budget_page or suggested
        super().__init__(
            f"the request was not carried out: {description}"
            if description and not is_guided
            else "the request is outside the approved bounds and was not carried out"
            + (f" ({description})" if description else "")
            + (f"; {obstacle}" if obstacle else "")
            + "; do something that fits, or tell the person"
            + (f", who can give or renew a budget at {budget_page}" if budget_page else "")
        )
        self.description = description
        self.remaining = remaining
        self.suggested = suggested
        self.profile_uri = profile_uri


class LoginRequired(Error):
    """The agent acts for a person, and has no live tokens of theirs for `resource`."""

    def __init__(self, resource: str) -> None:
        super().__init__(f"the person must log in and connect this agent to {resource}")
        self.resource = resource


class Refused(Error):
    """The authorization server answered with the OAuth error `code`."""

    def __init__(self, code: str, description: str) -> None:
        super().__init__(f"the authorization server refused with {code}: {description}")
        self.code = code
        self.description = description


class Unavailable(Error):
    """A server is limiting the agent's own requests, or is out of order."""

    def __init__(self, retry_after: float) -> None:
        super().__init__(
            "a server cannot take the request now; "
            f"try again in {max(1, math.ceil(retry_after))} seconds or later"
        )
        self.retry_after = retry_after


class ChallengedAgain(Error):
    """The API asked for a third approval of one request."""

    def __init__(self) -> None:
        super().__init__(
            "the API still asks for approval after two were given, so the request was not "
            "carried out; its terms, such as a price, may keep changing"
        )


class TokenLost(Error):
    """Each approved token went missing on its way here."""

    def __init__(self) -> None:
        super().__init__(
            "the approval was lost in delivery, so the request was not carried out; try again later"
        )


class Untrusted(Error):
    """A server, URL or message failed a check of where it comes from or leads to."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"not trusted: {problem}")


class Unreachable(Error):
    """One of the agent's own requests failed. The caller's fail with its client's errors."""

    def __init__(self, origin: str, cause: str) -> None:
        super().__init__(
            f"the connection to {origin} failed ({cause}), so the request was not carried out; "
            "try again later"
        )


class ProtocolError(Error):
    """A server broke the protocol."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"a server broke the protocol, which its operator must fix: {problem}")


class InvalidInput(Error, ValueError):
    """A setting or argument cannot be used."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"invalid input: {problem}")
