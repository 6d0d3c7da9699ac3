"""Reading and writing JSON, and its base64url form."""

import base64
import hashlib
import json
import math
from collections.abc import Callable
from typing import Any, Self, TypeVar

from ._errors import Error, InvalidInput, ProtocolError

# The most that is read of one document, WebSocket message or event stream.
MAX_BYTES = 256 * 1024
MAX_SECONDS = 365 * 24 * 3600

Json = dict[str, Any]
T = TypeVar("T")


def parse_object(text: str | bytes) -> Json | None:
    try:
        value = json.loads(text, parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def copy_object(name: str, value: object) -> Json:
    """A caller's object as it would be on the wire, and safe from their later changes."""
    try:
        copy = parse_object(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"{name} cannot be written as JSON: {error}") from None
    if copy is None:
        raise InvalidInput(f"{name} must be one JSON object")
    return copy


def decode_object(encoded: str) -> Json | None:
    try:
        return parse_object(base64.urlsafe_b64decode(encoded + "=="))
    except ValueError:
        return None


def digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


class Document:
    """A JSON object whose members are checked as they are read. Errors never quote a value."""

    def __init__(
        self, name: str, members: Json, error: Callable[[str], Error] = ProtocolError
    ) -> None:
        self.name = name
        self.members = members
        self._error = error

    @classmethod
    def parse(
        cls, name: str, text: str | bytes, error: Callable[[str], Error] = ProtocolError
    ) -> Self:
        if (members := parse_object(text)) is None:
            raise error(f"{name} is not a JSON object")
        return cls(name, members, error)

    def optional(self, member: str, kind: type[T]) -> T | None:
        value = self.members.get(member)
        if value is None or isinstance(value, kind):
            return value
        raise self.lacks(member)

    def required(self, member: str, kind: type[T]) -> T:
        if (value := self.optional(member, kind)) is None:
            raise self.lacks(member)
        return value

    def all(self, member: str, kind: type[T]) -> list[T]:
        values = self.optional(member, list) or []
        if not all(isinstance(value, kind) for value in values):
            raise self.lacks(member)
        return values

    def inner(self, member: str) -> "Document":
        return Document(self.name, self.required(member, dict), self._error)

    def number(self, member: str, default: float | None = None) -> float:
        value = self.members.get(member)
        value = default if value is None else value
        if isinstance(value, bool) or not isinstance(value, int | float) or value < 0:
            raise self.lacks(member)
        return value

    def seconds(self, member: str, default: float | None = None) -> float:
        return min(self.number(member, default), MAX_SECONDS)

    def lacks(self, member: str) -> Error:
        return self._error(f"{self.name} has no usable `{member}`")
