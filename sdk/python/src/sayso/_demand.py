"""Reading what an API wants before it will carry out a request (RFC 6750, RFC 9449)."""

import re
from dataclasses import dataclass
from typing import Self

import httpx

from ._document import MAX_BYTES, Json, decode_object, parse_object
from ._errors import Ended, OutOfBounds
from ._text import plain

_TOKEN = r"[\w!#$%&'*+.^`|~-]+"
# A scheme, or a parameter. Unquoted values may be padded, against HTTP's grammar.
_PART = re.compile(rf'({_TOKEN})(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,"]*)))?')


def parameters_of(response: httpx.Response) -> dict[str, str] | None:
    """Those of the Bearer and DPoP challenges. One that names an error has the last word."""
    challenges: list[dict[str, str]] = []
    for header in response.headers.get_list("www-authenticate"):
        current: dict[str, str] = {}
        for part in _PART.finditer(header):
            name, quoted, bare = part[1].lower(), part[2], part[3]
            if quoted is None and bare is None:
                current = {}
                if name in ("bearer", "dpop"):
                    challenges.append(current)
            else:
                current.setdefault(name, bare or re.sub(r"\\(.)", r"\1", quoted or ""))
    ordered = sorted(challenges, key=lambda challenge: "error" in challenge)
    return {name: it[name] for it in ordered for name in it} if challenges else None


@dataclass(frozen=True)
class Denial:
    """What comes with `insufficient_authorization`."""

    description: str
    remaining: Json
    profile_uri: str | None
    suggested: list[Json]
    reference: str | None
    """What a work that clears this denial can be kept under."""
    budget_page: str | None

    @classmethod
    def read(cls, parameters: dict[str, str], content: bytes) -> Self:
        """Raises `Ended` if the API says so. A denial that is unclear counts as out of bounds."""
        body = parse_object(content[:MAX_BYTES]) or {}
        if body.get("sayso_ended") is not None:
            raise Ended(body["sayso_ended"])
        description = body.get("error_description") or parameters.get("error_description", "")
        remaining = body.get("sayso_remaining")
        budget_page = body.get("sayso_budget_uri")
        profile_uri = parameters.get("schema_profile_uri")
        remediation = decode_object(parameters.get("authorization_remediation", "")) or {}
        details = remediation.get("authorization_details")
        if isinstance(details, list) and all(isinstance(it, dict) for it in details):
            suggested, reference = details, remediation.get("authorization_reference")
        else:
            suggested, reference = [], profile_uri
        return cls(
            plain(str(description)),
            remaining if isinstance(remaining, dict) else {},
            profile_uri,
            suggested,
            reference if isinstance(reference, str) else None,
            plain(budget_page) if isinstance(budget_page, str) else None,
        )

    def stands(self, obstacle: str | None = None) -> OutOfBounds:
        obstacle = obstacle and plain(obstacle)
        return OutOfBounds(
            self.description,
            self.remaining,
            self.suggested,
            self.profile_uri,
            obstacle,
            self.budget_page,
        )
