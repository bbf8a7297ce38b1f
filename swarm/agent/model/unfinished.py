"""The work that a crawl leaves when it ends `incomplete`, which a plain resume may finish.

Each agent lists its own in its answers to the termination waves. The agent that ends the crawl adds
the lists up, and writes the result into the shared state beside the ending.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum

from swarm.ring.waves import Unfinished

# The names travel in every wave, and are shown on one line.
MAX_NAMES = 5


class Cause(StrEnum):
    """Why work is left. Users see these strings and the roster stores them, so reword none."""

    HOSTS_AWAY = "hosts away"  # Counts hosts that have queued URLs, and names some.
    NO_ROOM = "no room"  # Counts URLs whose bodies the disk could not take.
    LOGGED_OUT = "logged out"  # Counts hosts where the user's session has lapsed, and names some.
    UNRENDERED = "pages unrendered"  # Counts pages that wait for a URL which is out of reach.

    AGENTS_AWAY = "agents away"  # Counts the peers of an agent that was resumed and met none.
    BUDGET_AWAY = "budget away"  # Counts the absent agents that may hold the rest of a limit.
    # Counts the pages that agents had for their programs, as last heard, and names the agents.
    UNDELIVERED = "pages undelivered"


# What the user is told of one, and of several. `{names}` is empty or starts with a space.
_MESSAGES: dict[str, tuple[str, str]] = {
    Cause.UNDELIVERED: (
        "a page or more may not have reached the program that runs its agent{names}",
        "about {count:,} pages have not reached the programs that run their agents{names}",
    ),
    Cause.AGENTS_AWAY: (
        "1 agent is absent{names}: start it too, or `swarm forget` it if its disk is gone",
        "{count:,} agents are absent{names}: start them too, or `swarm forget` a lost one",
    ),
    Cause.BUDGET_AWAY: (
        "1 absent agent{names} may hold the rest of the limit: start it, or `swarm forget` it",
        "{count:,} absent agents{names} may hold the rest of the limit: start or forget them",
    ),
    Cause.LOGGED_OUT: (
        "1 host asks for a login{names}: give fresh --cookies, or --exclude what is not yours",
        "{count:,} hosts ask for a login{names}: give fresh --cookies",
    ),
    Cause.UNRENDERED: (
        "1 page is not rendered yet, since something that it loads is out of reach",
        "{count:,} pages are not rendered yet, since something that they load is out of reach",
    ),
    Cause.NO_ROOM: (
        "1 URL is too large for the room on the disk",
        "{count:,} URLs are too large for the room on the disk",
    ),
    Cause.HOSTS_AWAY: (
        "1 host is away{names}, and its URLs are still queued",
        "{count:,} hosts are away{names}, and their URLs are still queued",
    ),
}


@dataclass(frozen=True)
class UnfinishedWork:
    """One cause of an `incomplete` ending. Its fields are public."""

    cause: str  # A `Cause`, which says what is counted and named.
    count: int
    names: tuple[str, ...]  # The first few.
    message: str  # All of this in words.


def of_agents(cause: Cause, names: Collection[str]) -> Unfinished:
    return Unfinished(str(cause), len(names), tuple(sorted(names)[:MAX_NAMES]))


def undelivered(pages: int, agents: Collection[str]) -> UnfinishedWork:
    """What is left when a program has not taken the pages of these agents."""
    return describe(of_agents(Cause.UNDELIVERED, agents)._replace(amount=pages))


def add_up(parts: Iterable[Unfinished]) -> tuple[Unfinished, ...]:
    """Gives one item for each cause, with the sum of its counts and the first of its names."""
    sums: dict[str, Unfinished] = {}
    for part in parts:
        old = sums.get(part.cause, Unfinished(part.cause, 0))
        names = tuple(sorted({*old.names, *part.names})[:MAX_NAMES])
        sums[part.cause] = Unfinished(str(part.cause), old.amount + part.amount, names)
    return tuple(sorted(sums.values()))


def describe(work: Unfinished) -> UnfinishedWork:
    one, several = _MESSAGES.get(work.cause, ("{cause}: {count:,}{names}",) * 2)
    names = f" ({', '.join(work.names)})" if work.names else ""
    text = one if work.amount == 1 else several
    message = text.format(cause=work.cause, count=work.amount, names=names)
    return UnfinishedWork(work.cause, work.amount, work.names, message)
