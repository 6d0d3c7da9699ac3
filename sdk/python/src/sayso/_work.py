"""Bounded work: a job that a person approves once, and all that is done inside it."""

import copy
import json
from collections.abc import Mapping
from typing import Any

from ._auth import Auth
from ._document import Document, copy_object
from ._errors import InvalidInput
from ._exchange import Inside, Shared
from ._grant import Grant, Subject, exchange, locations_of
from ._runtime import COOPERATIVE
from ._tokens import Tokens
from ._wait import load, save


class Work(Auth):
    """An approved work, or a task of one. It is the httpx auth for requests inside it."""

    def __init__(self, shared: Shared, grant: Grant, subject: Subject | None) -> None:
        super().__init__(shared, Inside(grant, subject))
        self._grant = grant
        self._subject = subject

    @property
    def id(self) -> str:
        """The `work_id` that the server assigned. A task has its work's."""
        return self._grant.id

    @property
    def bounds(self) -> dict[str, Any]:
        """The instance as it was approved, with whatever the server filled in."""
        return copy.deepcopy(self._grant.bounds)

    def task(self, narrower: Mapping[str, Any]) -> "Work":
        """A narrower work that shares this one's budget. State only what differs."""
        grant, bounds = self._grant, copy_object("a task", narrower)
        # The server fills in a task's common fields, but wants its type and whole boundary.
        bounds.setdefault("type", grant.bounds.get("type"))
        boundary = Document("a task", bounds, InvalidInput).optional("boundary", dict) or {}
        if "boundary" in grant.bounds:
            bounds["boundary"] = grant.bounds["boundary"] | boundary
        resource = (locations_of(bounds) or grant.locations)[0]
        asked = {"authorization_details": json.dumps([bounds]), "resource": str(resource)}
        token = grant.tokens.access(grant.locations[0]).token
        return Work(self._shared, exchange(self._shared.server, token, asked), self._subject)

    async def task_async(self, narrower: Mapping[str, Any]) -> "Work":
        return await COOPERATIVE.call(lambda: self.task(narrower))

    def hand_over(self) -> str:
        """A fresh, secret token for another agent to `accept`. Hand over a task, not the work."""
        return self._grant.tokens.access(self._grant.locations[0], fresh=True).token

    async def hand_over_async(self) -> str:
        return await COOPERATIVE.call(self.hand_over)

    def complete(self) -> None:
        """Reports the job as done, which ends this and every task below it. Safe to repeat."""
        self._grant.tokens.complete()

    async def complete_async(self) -> None:
        await COOPERATIVE.call(self.complete)

    def save(self) -> str:
        """A secret from which `Agent.restore_work` goes on. Use this object no more."""
        members = {
            "bounds": self._grant.bounds,
            "refresh_token": self._grant.tokens.refresh_token(),
            "subject": self._subject and {"sub": self._subject.sub},
        }
        return save(self._shared.server, members)

    def __repr__(self) -> str:
        return f"<sayso.Work {self.id}>"


def restore(shared: Shared, saved: str) -> Work:
    work = load(shared.server, "the saved work", saved)
    tokens = Tokens(shared.server, "work", work.required("refresh_token", str))
    has_subject = work.optional("subject", dict) is not None
    subject = Subject(work.inner("subject").optional("sub", str)) if has_subject else None
    return Work(shared, Grant.of(work.inner("bounds"), tokens), subject)
