"""What an API says is left after a charge."""

import json
from collections.abc import Mapping
from typing import Any, Protocol


class HasHeaders(Protocol):
    @property
    def headers(self) -> Mapping[str, str]: ...


def remaining(response: HasHeaders) -> dict[str, Any]:
    """What is left after this response's charge, as in `OutOfBounds.remaining`. It may be empty."""
    try:
        left = json.loads(response.headers.get("sayso-remaining", "{}"))
    except (ValueError, RecursionError):
        return {}
    return left if isinstance(left, dict) else {}
