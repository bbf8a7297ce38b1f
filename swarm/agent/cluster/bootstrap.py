"""How a run comes by its crawl: it founds one, joins one, or resumes its own.

Nothing here is committed. If any of it is refused, the folder stays as it was.
"""

from swarm.agent.cluster.join import join
from swarm.agent.settings import OPTIONS as DECLARED
from swarm.agent.settings import SHARED, Reach, Settings, check, check_schedule, flag
from swarm.agent.state.shared import (
    FACTS,
    NAMED,
    NEEDS,
    OPTIONS,
    RECRAWL,
    RETRY,
    STOPPED,
    TERMINATION,
    SharedState,
)
from swarm.agent.world import Launch, World
from swarm.errors import SwarmError, UsageError
from swarm.exchange.link import Link
from swarm.ring.membership import LEAVING, MEMBERS, WEIGHTS, Member
from swarm.ring.roster import digest_of
from swarm.web.domains import suffix_list_digest
from swarm.web.urls import split


async def bootstrap(
    shared: SharedState, link: Link, launch: Launch, world: World, seeded: bool
) -> bool:
    """Gives True if the crawl begins with this agent alone. `seeded`: it has seeds to give."""
    given = {name: check(name, value) for name, value in launch.options.items()}
    swarm_wide = {name: value for name, value in given.items() if name in SHARED}
    alone = not shared.crawl and not launch.join
    # Should two agents with this command both found a crawl, it is the same, and they merge.
    common = f"{digest_of(sorted(launch.join)):016x}"
    if shared.crawl:
        _agree(
            shared,
            swarm_wide,
            [n for n in swarm_wide if DECLARED[n].reach is Reach.FIXED],
            "resume",
        )
        if shared.roster[STOPPED].get("") and not launch.revived:
            shared.set(STOPPED, "", False)
    elif alone:
        if not (seeded or given.get("stay")):
            raise UsageError(
                "there is nothing to crawl: give a URL, or a file of them with --seeds"
            )
        _found(shared, launch, f"{world.random.getrandbits(64):016x}")
    elif await join(shared, link, launch, world, common if seeded else ""):
        _agree(shared, swarm_wide, list(swarm_wide), "join")
    else:
        _found(shared, launch, common)
    _check_fit(shared, given)
    for name, value in swarm_wide.items():
        if value != getattr(shared.settings, name):
            shared.set(OPTIONS, name, value)
    if shared.settings.robots != "obey" and not shared.settings.contact:
        raise UsageError(
            f"--robots {shared.settings.robots} needs --contact, so sites can reach you"
        )
    if given.get("continuous", True):  # --no-continuous may come on top of a file with a schedule.
        check_schedule(shared.settings, given)
    for seed in launch.named:
        shared.set(NAMED, split(seed.url)[0], True)
        if seed.bare:
            shared.set(NAMED, split(seed.url)[0].replace("https", "http", 1), False)
    shared.set(MEMBERS, shared.me, Member(link.address, world.machine))
    if "weight" in given:
        shared.set(WEIGHTS, shared.me, given["weight"])
    if launch.leave or shared.me in shared.view.left:
        shared.set(LEAVING, shared.me, launch.leave)
    verdict = shared.roster[TERMINATION].get("")
    if launch.recrawl and verdict and verdict.recrawl == shared.counter(RECRAWL):
        shared.raise_counter(RECRAWL)  # To the same value, on every host that does so.
    elif launch.retry_failed:
        shared.raise_counter(RETRY)
    return alone


def _found(shared: SharedState, launch: Launch, crawl: str) -> None:
    shared.set(FACTS, "crawl", crawl)
    shared.set(FACTS, "suffixes", suffix_list_digest())
    # All of them, so that a crawl does not change when a later release changes a default.
    settings = Settings.of(launch.defaults, launch.options)
    for name in sorted(SHARED):
        shared.set(OPTIONS, name, getattr(settings, name))
    for name, option in DECLARED.items():
        if option.reach is Reach.SECRET and name != "proxy" and getattr(settings, name):
            shared.set(NEEDS, name, True)


def _agree(shared: SharedState, given: dict[str, object], names: list[str], verb: str) -> None:
    for name in names:
        if given[name] != (theirs := getattr(shared.settings, name)):
            shown = ", ".join(theirs) if isinstance(theirs, tuple) else theirs
            has = f"no {flag(name)}" if shown in (None, "") else f"{flag(name)} {shown}"
            raise UsageError(f"this crawl has {has}: leave {flag(name)} out to {verb} it")


def _check_fit(shared: SharedState, given: dict[str, object]) -> None:
    for name in shared.roster[NEEDS]:
        if not given.get(name):
            raise UsageError(f"this crawl needs {flag(name)}, which is never stored: give it again")
    if shared.me not in shared.view.members:  # noqa: SIM102
        if shared.roster[FACTS].get("suffixes") != suffix_list_digest():
            raise SwarmError(
                "the swarm has another Public Suffix List: install its version of publicsuffixlist"
            )
