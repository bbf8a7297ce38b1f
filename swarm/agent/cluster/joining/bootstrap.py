"""Bootstrap: how a starting agent gets its crawl. It founds one, joins one, or resumes its own.

It then writes this run's options and its own address into the roster. Nothing here is committed, so
if any of it is refused, the folder stays as it was.
"""

from swarm.agent.cluster.joining.join import join
from swarm.agent.cluster.joining.remembered import combine
from swarm.agent.launch import Launch
from swarm.agent.model.unfinished import Cause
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
    UNFINISHED,
    SharedState,
)
from swarm.agent.world import World
from swarm.errors import SwarmError, UsageError
from swarm.exchange.bus import Bus
from swarm.ring.membership import LEAVING, MEMBERS, REPLICAS, WEIGHTS, Member
from swarm.ring.roster import digest_of
from swarm.ring.waves import NextStep
from swarm.web.domains import suffix_list_digest
from swarm.web.seeds.bare import http_twin
from swarm.web.urls import split


async def bootstrap(
    shared: SharedState, bus: Bus, launch: Launch, world: World, seeded: bool, has_pages: bool
) -> bool:
    """Fills `shared` with the crawl. Gives True if the crawl begins with this agent alone.

    `seeded` says that this run has seed URLs to give, and `has_pages` that its program has pages to
    take from an earlier run.
    """
    given = {name: check(name, value) for name, value in launch.options.items()}
    afresh = seeded and launch.recrawl and _round_has_ended(shared)
    given = combine(shared.settings, given, amends=launch.amends, afresh=afresh)
    swarm_wide = {name: value for name, value in given.items() if name in SHARED}
    alone = not shared.crawl and not launch.join
    # If two agents with the same command both found a crawl, it has one id, and they merge later.
    common_crawl = f"{digest_of(sorted(launch.join)):016x}"
    if shared.crawl:
        fixed = [name for name in swarm_wide if DECLARED[name].reach is Reach.FIXED]
        _check_agreement(shared, swarm_wide, fixed, "resume")
        if shared.roster[STOPPED].get("") and not (launch.revived or launch.unattended):
            shared.set(STOPPED, "", False)
        if not launch.revived:
            _reopen_if_unfinished(shared, has_pages)
    elif alone:
        if not (seeded or given.get("stay")):
            raise UsageError(
                "there is nothing to crawl: give a URL, or a file of them with --seeds"
            )
        _found(shared, launch, given, f"{world.random.getrandbits(64):016x}")
    elif await join(shared, bus, launch, world, common_crawl if seeded else ""):
        _check_agreement(shared, swarm_wide, list(swarm_wide), "join")
    else:
        _found(shared, launch, given, common_crawl)
    _check_requirements(shared, given)
    _set_options(shared, given, swarm_wide)
    _name_origins(shared, launch)
    _register(shared, launch, given, Member(bus.address, world.machine))
    if has_pages and shared.me in shared.view.left:
        _take_back_leave(shared)
    _start_round(shared, launch)
    return alone


def _reopen_if_unfinished(shared: SharedState, has_pages: bool) -> None:
    """Voids an `incomplete` end, by giving it a stamp that no job has.

    Any end is void if the program has pages to take, since it may follow links from them.
    """
    end = shared.roster[TERMINATION].get("")
    if end and end.stamp and (end.ended == NextStep.INCOMPLETE or has_pages):
        shared.set(TERMINATION, "", end._replace(stamp=0))
        # The URLs that a lapsed session has cost are among the failures.
        if any(left.cause == Cause.LOGGED_OUT for left in shared.roster[UNFINISHED].get("", ())):
            shared.raise_counter(RETRY)


def _set_options(
    shared: SharedState, given: dict[str, object], swarm_wide: dict[str, object]
) -> None:
    """Writes the options that this run changes, and checks the settings that result."""
    for name, value in swarm_wide.items():
        if value != getattr(shared.settings, name):
            shared.set(OPTIONS, name, value)
    if shared.settings.robots != "obey" and not shared.settings.contact:
        raise UsageError(
            f"--robots {shared.settings.robots} needs --contact, so sites can reach you"
        )
    if given.get("continuous", True):  # --no-continuous may come on top of a file with a schedule.
        check_schedule(shared.settings, given)


def _name_origins(shared: SharedState, launch: Launch) -> None:
    """Records the origins of the seeds that the user gave as arguments."""
    for seed in launch.named:
        shared.set(NAMED, split(seed.url)[0], True)
        if seed.bare:
            shared.set(NAMED, split(http_twin(seed.url))[0], False)


def _register(
    shared: SharedState, launch: Launch, given: dict[str, object], member: Member
) -> None:
    """Writes this agent's own entries: where it is, its weight, and whether it is leaving."""
    shared.set(MEMBERS, shared.me, member)
    if "weight" in given:
        shared.set(WEIGHTS, shared.me, given["weight"])
    if launch.leave or shared.me in shared.view.left:
        shared.set(LEAVING, shared.me, launch.leave)


def _take_back_leave(shared: SharedState) -> None:
    """Makes an agent that has left into one that is still leaving, and owns no partition.

    Its program may follow links from its old pages. The swarm must wait for those, and the agent
    leaves again once it has sent them on.
    """
    replicas = shared.roster[REPLICAS][shared.me]
    shared.set(REPLICAS, shared.me, replicas._replace(streams={}))


def _start_round(shared: SharedState, launch: Launch) -> None:
    """Starts a recrawl if one is asked for and the last has ended, or else a retry of failures."""
    if launch.recrawl and _round_has_ended(shared):
        # Agents that all do this at once raise it to the same value, and so start one round.
        shared.raise_counter(RECRAWL)
    elif launch.retry_failed:
        shared.raise_counter(RETRY)


def _round_has_ended(shared: SharedState) -> bool:
    last_end = shared.roster[TERMINATION].get("")
    return last_end is not None and last_end.recrawl == shared.counter(RECRAWL)


def _found(shared: SharedState, launch: Launch, given: dict[str, object], crawl: str) -> None:
    """Begins a new crawl with this id."""
    shared.set(FACTS, "crawl", crawl)
    shared.set(FACTS, "suffixes", suffix_list_digest())
    # Defaults are stored too, so that a crawl does not change when a later release changes one.
    settings = Settings.of(launch.defaults, given)
    for name in sorted(SHARED):
        shared.set(OPTIONS, name, getattr(settings, name))
    for name, option in DECLARED.items():
        if option.reach is Reach.SECRET and name != "proxy" and getattr(settings, name):
            shared.set(NEEDS, name, True)


def _check_agreement(
    shared: SharedState, given: dict[str, object], names: list[str], verb: str
) -> None:
    """Refuses a run that gives any of these options another value than the crawl has."""
    for name in names:
        if given[name] != (theirs := getattr(shared.settings, name)):
            shown = ", ".join(theirs) if isinstance(theirs, tuple) else theirs
            has = f"no {flag(name)}" if shown in (None, "") else f"{flag(name)} {shown}"
            raise UsageError(f"this crawl has {has}: leave {flag(name)} out to {verb} it")


def _check_requirements(shared: SharedState, given: dict[str, object]) -> None:
    """Refuses a run that lacks the crawl's credentials, or would place domains differently."""
    for name in shared.roster[NEEDS]:
        if not given.get(name):
            raise UsageError(f"this crawl needs {flag(name)}, which is never stored: give it again")
    joining = shared.me not in shared.view.members
    if joining and shared.roster[FACTS].get("suffixes") != suffix_list_digest():
        raise SwarmError(
            "the swarm has another Public Suffix List: install its version of publicsuffixlist"
        )
