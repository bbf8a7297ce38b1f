"""Reaches an agent's controls from outside it: over the link, or in a stopped agent's folder."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import starmap
from pathlib import Path
from random import getrandbits
from typing import Any, NamedTuple

import trio

from swarm.agent.admin.commands import Commands
from swarm.agent.admin.orders import Orders
from swarm.agent.admin.report import Figures
from swarm.agent.admin.statistics import gather
from swarm.agent.cluster.gossip import saved_reports
from swarm.agent.cluster.seeds import is_new
from swarm.agent.model.placement import Placement
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.codec import ProtocolError, pack, unpack
from swarm.errors import SwarmError, UsageError
from swarm.exchange import messages
from swarm.exchange.endpoints import is_wildcard, join_address, outbound_host, split_address
from swarm.exchange.link import Lane, Link
from swarm.exchange.messages import Command, Envelope, Reply
from swarm.web.net.dns import fixed_addresses
from swarm.web.net.guard import is_loopback
from swarm.web.seeds.lists import Seed

ANSWER_SECONDS = 5.0
_ASK_AGAIN_SECONDS = 0.5


class Silence(SwarmError):
    """No agent answers."""


async def answer_address(address: str) -> str:
    """Where to listen, on any free port, for the answers of the agent at `address`."""
    host, _ = split_address(address)
    if is_wildcard(host) or any(map(is_loopback, fixed_addresses(host) or ())):
        return "127.0.0.1:0"
    return join_address(await outbound_host("::" if ":" in host else "0.0.0.0", address), 0)


async def ask(link: Link, address: str, action: str, arguments: Mapping[str, Any]) -> Any:
    """Has the agent at `address` perform one of its `Controls`. One call at a time on a link."""
    command = Command(link.address, getrandbits(60), action, dict(arguments))
    data = messages.encode(Envelope("", "", "", command))
    with trio.move_on_after(ANSWER_SECONDS):
        while link.trouble(address) != "secret":
            link.send(address, Lane.CONTROL, data)
            with trio.move_on_after(_ASK_AGAIN_SECONDS):
                while True:
                    try:
                        reply = messages.decode(await link.receive()).message
                    except ProtocolError as error:
                        raise SwarmError(str(error)) from None
                    if isinstance(reply, Reply) and reply.number == command.number:
                        if reply.error:
                            raise UsageError(reply.error)
                        return reply.result
        raise SwarmError(f"the agent at {address} has another secret: use the swarm's own")
    raise Silence(
        f"no agent answers at {address}: check that it is running, and can reach {link.address}"
    )


class Stopped(NamedTuple):
    """An agent that is not running. Its peers hear an order when it resumes."""

    folder: Path
    shared: SharedState
    commands: Commands
    unread: bool  # Its feed has pages that no program has taken.
    lacks: Callable[[Seed], bool]

    @property
    def is_member(self) -> bool:
        return self.shared.me in self.shared.view.expected


@contextmanager
def open_stopped(folders: Iterable[Path]) -> Iterator[list[Stopped]]:
    """The agents in those folders that hold a crawl, members first.

    They stopped at once, before they could hear each other's last figures, so each is given all.
    """
    with ExitStack() as stack:
        found: list[tuple[Path, Store, SharedState]] = []
        for folder in folders:
            if (folder / "state").is_dir():
                store = stack.enter_context(Store(folder))
                shared = SharedState(store, store.local.load(b"name", str, ""), {})
                if shared.crawl:
                    found.append((folder, store, shared))
        known = [each for _, store, _ in found for each in saved_reports(store).items()]
        reports = {name: report for name, (_, report) in sorted(known, key=lambda each: each[1][0])}
        here = [shared.me for _, _, shared in found]

        def open_one(folder: Path, store: Store, shared: SharedState) -> Stopped:
            ended, absent = _outcome(store)
            absent = tuple(name for name in absent if name not in here)
            statistics = partial(gather, shared, reports, absent, ended, {})
            crawldb = CrawlDb(store, shared, Placement(shared.me, shared.settings.key), time.time)
            if (report := reports.get(shared.me)) and report.figures:
                # After a kill, its last report is some seconds behind its last commit.
                last = replace(
                    unpack(Figures, report.figures), tally=crawldb.tally, work=crawldb.work
                )
                reports[shared.me] = report._replace(figures=pack(last))
            steering = Orders(shared, time.time, None)
            commands = Commands(store, shared, statistics, lambda: here, crawldb, steering)
            unread = any(store.feed.scan())
            return Stopped(folder, shared, commands, unread, partial(is_new, store))

        yield sorted(starmap(open_one, found), key=lambda agent: not agent.is_member)
        for _, store, _ in found:
            if store.pending:  # An order, so there is more to do.
                store.local.save(b"outcome", ("stopped", _outcome(store)[1]))
                store.cut()
                store.write()


def _outcome(store: Store) -> tuple[str, tuple[str, ...]]:
    """How the last run ended, and who was absent then."""
    return store.local.load(b"outcome", tuple[str, tuple[str, ...]], ("stopped", ()))
