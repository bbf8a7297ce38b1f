"""How a run's options combine with the limits and filters that its crawl remembers.

A run that names its seeds *describes* the crawl: a filter that it gives replaces the old one, and a
new round drops the limits that it omits. A run with no seeds *amends* the crawl: it adds to the
filters, and keeps the limits.
"""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from swarm.agent.settings import Settings, flag

FILTERS = ("domain", "include", "exclude")
LIMITS = (
    "max_pages",
    "max_depth",
    "max_time",
    "max_bytes",
    "max_pages_per_domain",
    "max_bytes_per_domain",
)
# As a value of a filter, it clears all that came before it.
CLEAR = "none"


def combine(
    old: Settings, given: Mapping[str, Any], *, amends: bool, afresh: bool
) -> dict[str, Any]:
    """The options that a run sets, when it is `given` these and the crawl has the `old` ones.

    `afresh` says that the run names its seeds and begins a new round.
    """
    options = dict(given)
    for name in FILTERS:
        if given.get(name):
            kept = getattr(old, name) if amends else ()
            options[name] = _since_last_clear([*kept, *given[name]])
    if afresh:
        return dict.fromkeys(LIMITS) | options
    return options


def remembered(settings: Settings, given: Mapping[str, Any]) -> list[str]:
    """The limits and filters in force that the run was not `given`, as they would be typed."""
    found = [
        f"{flag(name)} {shlex.quote(text)}"
        for name in FILTERS
        for text in getattr(settings, name)
        if text not in given.get(name, ())
    ]
    for name in LIMITS:
        if name not in given and (value := getattr(settings, name)) is not None:
            found.append(f"{flag(name)} {value:.15g}")
    return found


def _since_last_clear(values: Sequence[str]) -> tuple[str, ...]:
    while CLEAR in values:
        values = values[values.index(CLEAR) + 1 :]
    return tuple(dict.fromkeys(values))
