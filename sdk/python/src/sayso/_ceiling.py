"""Choosing bounds to ask for, never beyond the caller's ceiling.

Type files are not at hand here, so a field is judged by its shape, and in doubt does not fit.
"""

import copy
from datetime import datetime
from fractions import Fraction
from typing import Any

from ._document import Document, Json
from ._grant import locations_of
from ._urls import Identifier

PERIODS = {"minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400, "month": 31 * 86400}

# The most periods of one kind that one of another touches, where they do not nest.
STRADDLING = {("week", "month"): 6, ("month", "week"): 2}

# An API has no say over which work an instance belongs to.
ASSIGNED_BY_SERVER = ("work_id", "work_ref", "evidence_ref")


class Misfit(Exception):
    """Its text says why."""


def from_suggestion(suggested: Json, ceiling: Json, resource: Identifier) -> Json:
    inherited = {name: value for name, value in ceiling.items() if name != "boundary"}
    return _confine(inherited | suggested, ceiling, resource)


def from_profile(profile: Document, ceiling: Json, resource: Identifier) -> Json:
    """The ceiling, narrowed to the values that the profile lists."""
    instance = copy.deepcopy(ceiling)
    for path in profile.optional("constraints", dict) or {}:
        descriptor = profile.inner("constraints").inner(path)
        name = path.removeprefix("boundary.")
        if path == "locations" or "." in name:
            continue
        holder = instance if name == path else instance.setdefault("boundary", {})
        own, listed = holder.get(name), descriptor.optional("enum", list)
        if listed is not None:
            allowed = own if isinstance(own, list) else [own]
            if not (values := [it for it in listed if own is None or it in allowed]):
                raise Misfit(f"`{path}` allows none of the values that the profile lists")
            is_list = isinstance(own, list) or descriptor.members.get("type") == "array"
            holder[name] = values if is_list else values[0]
        elif own is None and descriptor.optional("required", bool):
            raise Misfit(f"`{path}` is required by the resource's profile")
    return _confine(instance, ceiling, resource)


def _confine(instance: Json, ceiling: Json, resource: Identifier) -> Json:
    if "locations" in ceiling and resource not in locations_of(ceiling):
        raise Misfit(f"`locations` lacks {resource}")
    for name, outer in ceiling.items():
        is_exempt = name in ("boundary", "locations", *ASSIGNED_BY_SERVER)
        if not is_exempt and not _within(instance.get(name), outer):
            raise Misfit(f"`{name}` is beyond it")
    boundary, limits = instance.get("boundary", {}), ceiling.get("boundary", {})
    # An empty boundary permits nothing, so any field would widen it.
    if not isinstance(boundary, dict) or (boundary and not limits):
        raise Misfit("`boundary` is beyond it")
    for name, outer in limits.items():
        if not _within(boundary.get(name), outer):
            raise Misfit(f"`boundary.{name}` is left open or is beyond it")
    confined = {name: it for name, it in instance.items() if name not in ASSIGNED_BY_SERVER}
    return confined | {"locations": [str(resource)]}


def _within(inner: Any, outer: Any) -> bool:
    try:
        match outer:
            case bool():
                return inner is False or inner is outer
            case int() | float():
                return _amount(inner) <= _amount(outer)
            case list():
                return isinstance(inner, list) and all(it in outer for it in inner)
            case {"start": start, "end": end}:
                return _time(start) <= _time(inner["start"]) and _time(inner["end"]) <= _time(end)
            case {"value": _}:
                return _limit_within(inner, outer)
            case _:
                return bool(inner == outer)
    except (KeyError, TypeError, ValueError, AttributeError):
        return False


def _limit_within(inner: Json, outer: Json) -> bool:
    # A total that never renews fits any period, but a rate needs its own.
    keys = (
        outer.keys() - {"period"} if "currency" in outer and "period" not in inner else outer.keys()
    )
    if inner.keys() != keys or inner.get("currency") != outer.get("currency"):
        return False
    # A limit over a shorter period can be used up many times in the outer one.
    repeats = 1
    if "period" in inner:
        own, other = inner["period"], outer["period"]
        repeats = STRADDLING.get((own, other), PERIODS[other] // PERIODS[own])
    return _amount(inner["value"]) * max(repeats, 1) <= _amount(outer["value"])


def _amount(number: object) -> Fraction:
    if type(number) not in (int, float) or (amount := Fraction(str(number))) < 0:
        raise ValueError("not an amount")
    return amount


def _time(text: str) -> datetime:
    if (time := datetime.fromisoformat(text.upper())).tzinfo is None:
        raise ValueError("no offset")
    return time
