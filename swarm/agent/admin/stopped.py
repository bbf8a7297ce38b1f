"""Opens stopped agents' folders, so that the admin commands work with no agent running."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from swarm.agent.admin.commands import Commands
from swarm.agent.admin.hosts import HostView
from swarm.agent.admin.orders import Orders
from swarm.agent.admin.report import StatusReport
from swarm.agent.admin.statistics import gather
from swarm.agent.cluster.gossip import saved_reports
from swarm.agent.cluster.seeds import is_new
from swarm.agent.model.placement import Placement
from swarm.agent.output.feed import Item
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.host_index import HostIndex
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.state.tables import FeedItems
from swarm.archive.storage.layout import agent_files
from swarm.codec import pack, unpack
from swarm.exchange.messages import Report, Revision
from swarm.web.seeds.lists import Seed


class LastRun(NamedTuple):
    """How an agent's last run ended, as it is saved for `swarm status`."""

    ended: str  # As in `Statistics`. A run that was killed counts as stopped.
    absent: tuple[str, ...]  # The agents that were absent then.

    @classmethod
    def load(cls, store: Store) -> "LastRun":
        return store.local.load(b"outcome", cls, cls("stopped", ()))

    def save(self, store: Store) -> None:
        store.local.save(b"outcome", self)


class Stopped(NamedTuple):
    """An agent that is not running. Its peers hear an order when it resumes."""

    folder: Path
    shared: SharedState
    commands: Commands
    unread: int  # The pages in its feed that no program is done with.
    lacks: Callable[[Seed], bool]  # Says whether a seed would be new to its crawl.
    is_forgotten: bool  # It may not know, if it hung or was down while those beside it heard.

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
    def has_open_files(self) -> bool:
        """Whether it was killed before it had sealed its WARC files."""
        return any(paths.open.exists() for paths in agent_files(self.folder, self.name).values())

    @property
    def is_member(self) -> bool:
        return self.shared.me in self.shared.view.expected and not self.is_forgotten


class _Opened(NamedTuple):
    """A folder that holds a crawl, with its state open."""

    folder: Path
    store: Store
    shared: SharedState


@contextmanager
def open_stopped(folders: Iterable[Path]) -> Iterator[list[Stopped]]:
    """Opens the agents in those of the folders that hold a crawl, and lists members first.

    The orders that are given inside the block are committed when it ends.
    """
    with ExitStack() as stack:
        opened: list[_Opened] = []
        for folder in folders:
            if (folder / "state").is_dir():
                store = stack.enter_context(Store(folder, to_write=False))
                shared = SharedState(store, store.local.load(b"name", str, ""), {})
                if shared.crawl:
                    opened.append(_Opened(folder, store, shared))
        reports = _latest_reports(opened)
        names = [each.shared.me for each in opened]
        forgotten = {name for each in opened for name in each.shared.view.forgotten}
        agents = [_as_stopped(each, reports, names, forgotten, stack) for each in opened]
        # One that was taken over may have missed all that followed, so it does not speak for them.
        views = [each.shared.view for each in opened]
        behind = {name for view in views for name in view.expected if name not in view.accountable}
        yield sorted(agents, key=lambda agent: (not agent.is_member, agent.name in behind))
        for _, store, _ in opened:
            if store.pending:  # An order was given, so a crawl that had ended may have more to do.
                LastRun.load(store)._replace(ended="stopped").save(store)
                store.commit_now()


def _latest_reports(opened: list[_Opened]) -> dict[str, Report]:
    """Pools the agents' gossip. They stopped together, before they heard each other's last word."""
    latest: dict[str, tuple[Revision, Report]] = {}
    for each in opened:
        for name, (revision, report) in saved_reports(each.store).items():
            if name not in latest or revision >= latest[name][0]:
                latest[name] = revision, report
    return {name: report for name, (_, report) in latest.items()}


def _built(index: HostIndex, store: Store, stack: ExitStack) -> HostIndex:
    """The index of hosts, built if it has to be. That of a read-only state is temporary."""
    if store.is_read_only and not index.is_built:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="swarm-hosts-")))
        index = HostIndex(store, stack.enter_context(Store(folder, durable=False)))
    index.build()
    return index


def _as_stopped(
    agent: _Opened,
    reports: dict[str, Report],
    names: list[str],
    forgotten: set[str],
    stack: ExitStack,
) -> Stopped:
    """Builds one agent's commands, and brings its own entry in `reports` up to date.

    All the agents share `reports`. `names` lists them, and none of them counts as absent.
    """
    folder, store, shared = agent
    crawldb = CrawlDb(store, shared, Placement(shared.me, shared.settings.key), time.time)
    report = reports.get(shared.me)
    if report and report.status:
        # After a kill, an agent's last report is some seconds behind its last commit.
        status = replace(
            unpack(StatusReport, report.status),
            tally=crawldb.tally.to_names(),
            moved=crawldb.moved.to_names(),
            work=crawldb.work.to_report(),
        )
        reports[shared.me] = report._replace(status=pack(status))

    last_run = LastRun.load(store)
    absent = [name for name in last_run.absent if name not in names]
    statistics = partial(gather, shared, reports, absent, last_run.ended, {})
    orders = Orders(shared, time.time, add_seeds=None)
    hosts = HostView(cache(partial(_built, crawldb.hosts, store, stack)), time.time)
    return Stopped(
        folder=folder,
        shared=shared,
        commands=Commands(store, shared, statistics, lambda: names, crawldb, orders, hosts),
        unread=FeedItems(store, Item).count(),
        lacks=partial(is_new, store),
        is_forgotten=shared.me in forgotten,
    )
