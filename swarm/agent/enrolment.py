"""How a run comes by its crawl: it founds one, joins one, or resumes its own.

Nothing here is committed. If any of it is refused, the folder stays as it was.
"""

from swarm.agent.charter import (
    FACTS,
    NAMED,
    NEEDS,
    OPTIONS,
    RECRAWL,
    RETRY,
    STOPPED,
    VERDICTS,
    Charter,
)
from swarm.agent.joining import join
from swarm.agent.settings import OPTIONS as DECLARED
from swarm.agent.settings import SHARED, Reach, Settings, check, check_schedule, flag
from swarm.agent.world import Launch, World
from swarm.errors import SwarmError, UsageError
from swarm.exchange.link import Link
from swarm.ring.membership import LEAVING, MEMBERS, WEIGHTS, Member
from swarm.ring.roster import digest_of
from swarm.web.domains import suffix_list_digest
from swarm.web.urls import split


async def enrol(charter: Charter, link: Link, launch: Launch, world: World, seeded: bool) -> bool:
    """Gives True if the crawl begins with this agent alone. `seeded`: it has seeds to give."""
    given = {name: check(name, value) for name, value in launch.options.items()}
    shared = {name: value for name, value in given.items() if name in SHARED}
    alone = not charter.crawl and not launch.join
    # Should two agents with this command both found a crawl, it is the same, and they merge.
    common = f"{digest_of(sorted(launch.join)):016x}"
    if charter.crawl:
        _agree(charter, shared, [n for n in shared if DECLARED[n].reach is Reach.FIXED], "resume")
        if charter.roster[STOPPED].get("") and not launch.revived:
            charter.set(STOPPED, "", False)
    elif alone:
        if not (seeded or given.get("stay")):
            raise UsageError(
                "there is nothing to crawl: give a URL, or a file of them with --seeds"
            )
        _found(charter, launch, f"{world.random.getrandbits(64):016x}")
    elif await join(charter, link, launch, world, common if seeded else ""):
        _agree(charter, shared, list(shared), "join")
    else:
        _found(charter, launch, common)
    _check_fit(charter, given)
    for name, value in shared.items():
        if value != getattr(charter.settings, name):
            charter.set(OPTIONS, name, value)
    if charter.settings.robots != "obey" and not charter.settings.contact:
        raise UsageError(
            f"--robots {charter.settings.robots} needs --contact, so sites can reach you"
        )
    if given.get("continuous", True):  # --no-continuous may come on top of a file with a schedule.
        check_schedule(charter.settings, given)
    for seed in launch.named:
        charter.set(NAMED, split(seed.url)[0], True)
        if seed.bare:
            charter.set(NAMED, split(seed.url)[0].replace("https", "http", 1), False)
    charter.set(MEMBERS, charter.me, Member(link.address, world.machine))
    if "weight" in given:
        charter.set(WEIGHTS, charter.me, given["weight"])
    if launch.leave or charter.me in charter.view.left:
        charter.set(LEAVING, charter.me, launch.leave)
    verdict = charter.roster[VERDICTS].get("")
    if launch.recrawl and verdict and verdict.recrawl == charter.counter(RECRAWL):
        charter.raise_counter(RECRAWL)  # To the same value, on every host that does so.
    elif launch.retry_failed:
        charter.raise_counter(RETRY)
    return alone


def _found(charter: Charter, launch: Launch, crawl: str) -> None:
    charter.set(FACTS, "crawl", crawl)
    charter.set(FACTS, "suffixes", suffix_list_digest())
    # All of them, so that a crawl does not change when a later release changes a default.
    settings = Settings.of(launch.defaults, launch.options)
    for name in sorted(SHARED):
        charter.set(OPTIONS, name, getattr(settings, name))
    for name, option in DECLARED.items():
        if option.reach is Reach.SECRET and name != "proxy" and getattr(settings, name):
            charter.set(NEEDS, name, True)


def _agree(charter: Charter, given: dict[str, object], names: list[str], verb: str) -> None:
    for name in names:
        if given[name] != (theirs := getattr(charter.settings, name)):
            shown = ", ".join(theirs) if isinstance(theirs, tuple) else theirs
            has = f"no {flag(name)}" if shown in (None, "") else f"{flag(name)} {shown}"
            raise UsageError(f"this crawl has {has}: leave {flag(name)} out to {verb} it")


def _check_fit(charter: Charter, given: dict[str, object]) -> None:
    for name in charter.roster[NEEDS]:
        if not given.get(name):
            raise UsageError(f"this crawl needs {flag(name)}, which is never stored: give it again")
    if charter.me not in charter.view.members:  # noqa: SIM102
        if charter.roster[FACTS].get("suffixes") != suffix_list_digest():
            raise SwarmError(
                "the swarm has another Public Suffix List: install its version of publicsuffixlist"
            )
