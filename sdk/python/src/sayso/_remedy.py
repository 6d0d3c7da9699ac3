"""Recovering from a denial: at most one kept work, and then at most one new one."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from ._ceiling import Misfit, from_profile, from_suggestion
from ._demand import Denial
from ._document import Document, Json, copy_object
from ._errors import Error, InvalidInput, Untrusted
from ._grant import Applicant, Grant, Subject
from ._runtime import Runtime
from ._server import Server
from ._settings import Settings
from ._text import plain
from ._tokens import Session, Tokens
from ._urls import Identifier, origin_of
from ._wait import Ticket

# An API chooses the references, so it must not be able to fill memory with them.
MAX_KEPT = 256

Key = tuple[Subject, Identifier, str]


class Remedies:
    """The caller's ceilings, and the works got under them that can serve again."""

    def __init__(self, ceilings: Iterable[Mapping[str, Any]]) -> None:
        self.ceilings: dict[str, Json] = {}
        self.kept: dict[Key, Session] = {}
        for given in ceilings:
            ceiling = Document("a ceiling", copy_object("each of `ceilings`", given), InvalidInput)
            ceiling.required("boundary", dict)
            self.ceilings[ceiling.required("type", str)] = ceiling.members

    def choose(self, denial: Denial, profile: Document | None, resource: Identifier) -> Json:
        if len(denial.suggested) > 1:
            # Each might fit the ceiling, and their sum not.
            raise denial.stands("the API wants several instances at once")
        try:
            if denial.suggested:
                exact = denial.suggested[0]
                return from_suggestion(exact, self._ceiling(denial, exact.get("type")), resource)
            if profile:
                ceiling = self._ceiling(denial, profile.required("schema_type", str))
                return from_profile(profile, ceiling, resource)
        except Misfit as why:
            raise denial.stands(f"what is needed does not fit the agent's ceiling: {why}") from None
        raise denial.stands("the API does not say what would allow it")

    def _ceiling(self, denial: Denial, schema_type: object) -> Json:
        if not isinstance(schema_type, str) or schema_type not in self.ceilings:
            raise denial.stands("the agent has no ceiling for the type that is needed")
        return self.ceilings[schema_type]


class Recovery:
    """The recovery of one request. With no `subject`, only a browser could ask for more."""

    def __init__(
        self,
        server: Server,
        settings: Settings,
        remedies: Remedies,
        runtime: Runtime,
        subject: Subject | None,
    ) -> None:
        self._server = server
        self._remedies = remedies
        self._runtime = runtime
        self._applicant = Applicant(server, settings, runtime)
        self._subject = subject
        self._in_use: Key | None = None
        self._asked = False
        self._for_one_use: Tokens | None = None

    async def after(self, denial: Denial, resource: Identifier) -> Session:
        """The tokens with which to try again."""
        remedies, subject = self._remedies, self._subject
        if self._asked or not remedies.ceilings:
            raise denial.stands()
        if subject is None:
            raise denial.stands("only the person's browser can ask for more")
        key = (subject, resource, denial.reference) if denial.reference else None
        if key and not self._in_use and (kept := remedies.kept.get(key)):
            self._in_use = key
            return kept

        self._asked = True
        uri, profile = denial.profile_uri, None
        if uri:
            profile = await self._runtime.call(lambda: self._fetch_profile(uri, resource))
        instance = remedies.choose(denial, profile, resource)
        scopes = profile.all("required_scope", str) if profile else []
        # Always a new work, never a task, so the server can get the confirmation of a person.
        return self._use(await self._applicant.apply(instance, scopes, subject), resource, key)

    async def resume(self, ticket: Ticket, resource: Identifier) -> Session:
        return self._use(await self._applicant.resume(ticket), resource, None)

    def suspend(self) -> Json:
        """Leaves the work for one use to whoever resumes, since a pending step ends with it."""
        tokens, self._for_one_use = self._for_one_use, None
        return {"asked": self._asked, "one_use": tokens.refresh_token() if tokens else None}

    def restore(self, saved: Document) -> None:
        self._asked = saved.required("asked", bool)
        if refresh_token := saved.optional("one_use", str):
            self._for_one_use = Tokens(self._server, "work", refresh_token)

    def forget_ended(self) -> None:
        if self._in_use:
            self._remedies.kept.pop(self._in_use, None)

    def disown(self) -> None:
        self._for_one_use = None

    async def finish(self) -> None:
        if self._for_one_use:
            # The API's answer matters more, and nobody else holds this work's tokens.
            with suppress(Error):
                await self._runtime.call(self._for_one_use.complete)

    def _use(self, grant: Grant, resource: Identifier, key: Key | None) -> Session:
        session, kept = Session(resource, grant.tokens), self._remedies.kept
        self._in_use = key
        if key is None:
            self._for_one_use = grant.tokens
        else:
            if len(kept) >= MAX_KEPT:
                kept.clear()
            kept[key] = session
        return session

    def _fetch_profile(self, uri: str, resource: Identifier) -> Document:
        transport, issuer = self._server.transport, self._server.issuer
        url = transport.endpoint("schema_profile_uri", uri)
        if origin_of(url) != resource.origin:
            raise Untrusted(f"{resource} names a profile on another origin")
        profile = transport.fetch("the resource's profile", url)
        if Identifier.parse(wanted := profile.required("auth_server", str)) != issuer:
            raise Untrusted(
                f"{resource} wants a token from {plain(wanted, 200)}, "
                f"and this agent uses only {issuer}"
            )
        return profile
