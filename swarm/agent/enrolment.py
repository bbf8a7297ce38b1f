"""How a run comes by its crawl: it founds one, joins one, or resumes its own.

Nothing here is committed. If any of it is refused, the folder stays as it was.
"""

import logging
from collections.abc import Sequence

import trio

from swarm.agent.charter import FACTS, NAMED, NEEDS, OPTIONS, RECRAWL, RETRY, VERDICTS, Charter
from swarm.agent.settings import OPTIONS as DECLARED
from swarm.agent.settings import SHARED, Reach, Settings, check, check_schedule, flag
from swarm.agent.world import Launch, World
from swarm.errors import SwarmError, UsageError
from swarm.exchange import messages
from swarm.exchange.link import Lane, Link
from swarm.exchange.messages import Envelope, Gossip, Hello, Refusal, UnknownVersion
from swarm.ring.codec import ProtocolError
from swarm.ring.membership import LEAVING, MEMBERS, WEIGHTS, Member
from swarm.ring.roster import digest_of
from swarm.web.domains import suffix_list_digest
from swarm.web.urls import split

log = logging.getLogger(__name__)

HELLO_SECONDS = 0.25
# A wait that may be longer than this is announced, once it has lasted a tenth of it.
QUIET_SECONDS = 30.0
# An agent that finds itself among the addresses to join gives a running swarm this long to answer.
FOUNDING_SECONDS = 2.0


async def enrol(charter: Charter, link: Link, launch: Launch, world: World, seeded: bool) -> bool:
    """Gives True if the crawl begins with this agent alone. `seeded`: it has seeds to give."""
    given = {name: check(name, value) for name, value in launch.options.items()}
    shared = {name: value for name, value in given.items() if name in SHARED}
    alone = not charter.crawl and not launch.join
    if charter.crawl:
        _agree(charter, shared, [n for n in shared if DECLARED[n].reach is Reach.FIXED], "resume")
    elif alone:
        if not (seeded or given.get("stay")):
            raise UsageError(
                "there is nothing to crawl: give a URL, or a file of them with --seeds"
            )
        _found(charter, launch, f"{world.random.getrandbits(64):016x}")
    elif await _join(charter, link, launch.join, launch.join_seconds, may_found=seeded):
        _agree(charter, shared, list(shared), "join")
    else:
        # Every agent started by this command makes the same crawl, and their rosters merge.
        _found(charter, launch, f"{digest_of(sorted(launch.join)):016x}")
    _check_fit(charter, given)
    for name, value in shared.items():
        if value != getattr(charter.settings, name):
            charter.set(OPTIONS, name, value)
    if charter.settings.robots != "obey" and not charter.settings.contact:
        raise UsageError(
            f"--robots {charter.settings.robots} needs --contact, so sites can reach you"
        )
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


async def _join(
    charter: Charter, link: Link, addresses: Sequence[str], seconds: float, may_found: bool
) -> bool:
    """Gets the roster from any member. False if we are among the addresses and nobody has one."""
    hello = messages.encode(Envelope("", charter.me, "", Hello(link.address)))
    give_up_at, heard_ourselves = trio.current_time() + seconds, False
    tell_at = trio.current_time() + QUIET_SECONDS / 10 if seconds > QUIET_SECONDS else give_up_at
    while trio.current_time() < give_up_at:
        if trio.current_time() >= tell_at:
            tell_at = give_up_at
            log.info("Waiting up to %d s for an agent at %s.", seconds, ", ".join(addresses))
        for address in addresses:
            link.send(address, Lane.CONTROL, hello)
        with trio.move_on_after(HELLO_SECONDS):
            while True:
                try:
                    crawl, sender, _, message = messages.decode(await link.receive())
                    if crawl and isinstance(message, Gossip) and message.roster:
                        charter.merge(message.roster)
                except UnknownVersion as error:
                    raise SwarmError(str(error)) from None
                except ProtocolError:
                    continue
                if charter.crawl:
                    return True
                if isinstance(message, Refusal):
                    raise SwarmError(f"the swarm refuses us: {message.reason[:200]!r}")
                if sender == charter.me and may_found and not heard_ourselves:
                    heard_ourselves, give_up_at = True, trio.current_time() + FOUNDING_SECONDS
        if all(link.trouble(address) == "secret" for address in addresses):
            break
    if heard_ourselves:
        return False
    if refused := [address for address in addresses if link.trouble(address) == "secret"]:
        raise SwarmError(f"the agent at {refused[0]} has another secret: use the swarm's own")
    raise SwarmError(
        f"no agent answers at {', '.join(addresses)}: check that the first one is running, "
        f"and that it can reach us at {link.address}"
    )
