"""Opens stopped agents' folders, so that the admin commands work with no agent running."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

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
from swarm.codec import pack, unpack
from swarm.web.seeds.lists import Seed


class Stopped(NamedTuple):
    """An agent that is not running. Its peers hear an order when it resumes."""

    folder: Path
    shared: SharedState
    commands: Commands
    unread: bool  # Its feed has pages that no program has taken.
    lacks: Callable[[Seed], bool]

    @property
    def name(self) -> str:
        return self.shared.me

    @property
    def crawl_has_started(self) -> bool:
        """False if the swarm was still waiting for the agents that `--expect` asks for."""
        return self.shared.view.started

    @property
    def known_agents(self) -> Collection[str]:
        """The names of all the agents that have ever joined, as far as this one has heard."""
        return self.shared.view.members

    @property
    def accountable_agents(self) -> Collection[str]:
        """The names of the agents that may hold some of the crawl's URLs."""
        return self.shared.view.accountable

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
