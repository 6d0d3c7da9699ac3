"""What the caller chooses about approvals, and what it is told."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

from ._errors import InvalidInput

Channel = Literal["sse", "websocket", "poll"]


@dataclass(frozen=True)
class Waiting:
    """An approval that the agent has begun to wait for."""

    reason: str
    """What is to be decided, as one line of plain text."""
    url: str | None
    """The page on which the person decides, if the server has one. Show it; never fetch it."""
    expires_in: float
    """The seconds that the person has."""
    browser_opened: bool
    """If not, give the person the URL."""


@dataclass(frozen=True)
class Settings:
    wait: bool
    timeout: int | None
    channels: tuple[Channel, ...]
    open_browser: bool
    on_waiting: Callable[[Waiting], object] | None

    def __post_init__(self) -> None:
        if self.timeout is not None and (type(self.timeout) is not int or self.timeout < 1):
            raise InvalidInput("`approval_timeout` must be a whole number of seconds, from 1")
        if not set(self.channels) <= set(get_args(Channel)):
            raise InvalidInput(f"`channels` must be a list from {get_args(Channel)}")
