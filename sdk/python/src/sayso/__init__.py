"""An httpx auth for AI agents: it gets tokens, and waits when a person must approve."""

from ._agent import Agent
from ._errors import (
    AlreadyCollected,
    ApprovalPending,
    ChallengedAgain,
    Denied,
    Ended,
    Error,
    Expired,
    InvalidInput,
    LoginRequired,
    OutOfBounds,
    ProtocolError,
    Refused,
    TokenLost,
    Unavailable,
    Unreachable,
    Untrusted,
)
from ._key import Key
from ._login import Login
from ._remaining import remaining
from ._settings import Channel, Waiting
from ._work import Work

__all__ = [
    "Agent",
    "AlreadyCollected",
    "ApprovalPending",
    "ChallengedAgain",
    "Channel",
    "Denied",
    "Ended",
    "Error",
    "Expired",
    "InvalidInput",
    "Key",
    "Login",
    "LoginRequired",
    "OutOfBounds",
    "ProtocolError",
    "Refused",
    "TokenLost",
    "Unavailable",
    "Unreachable",
    "Untrusted",
    "Waiting",
    "Work",
    "remaining",
]
