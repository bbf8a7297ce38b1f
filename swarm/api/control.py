"""Sees and steers a swarm from outside: through a running agent, or in a stopped crawl's folder."""

import logging
import os
import re
import time
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from swarm.agent.controls import OUTCOMES, Outcome
from swarm.agent.remote import Silence, answer_address, ask, open_stopped
from swarm.agent.seeding import chunks_of
from swarm.agent.statistics import AgentStatistics, Statistics
from swarm.api.borrowing import find_lenders
from swarm.api.collecting import Collected, collect
from swarm.api.explaining import Explanation, explain
from swarm.api.folder import Folder, InUse, read_marker, running_at
from swarm.api.job import SeedFile, Seeds, plan
from swarm.api.outcomes import Perform, outcomes
from swarm.api.portal import Portal
from swarm.api.values import read_options
from swarm.errors import SwarmError, UsageError
from swarm.exchange.endpoints import split_address
from swarm.exchange.link import Link
from swarm.exchange.secret import VARIABLE, load_secret
from swarm.exchange.zeromq import open_link
from swarm.ring.codec import ProtocolError, pack, unpack
from swarm.web.seeds import parse_seed
from swarm.web.urls import normalise

log = logging.getLogger(__name__)

# How long a crawl that is starting or sealing may keep us waiting.
BUSY_SECONDS = 15.0
_LOOK_SECONDS = 0.1
# An order reaches the agents that are present in a round trip or two.
SPREAD_SECONDS = 5.0
SEALING_SECONDS = 120.0
_OTHERS_TRIED = 3
_AWAY = ("absent", "taken over")


class _Access(NamedTuple):
    one: Perform
    everyone: Callable[[], list[Perform]]
    stopped: Folder | None = None  # If no agent runs there.
    here: Collection[str] = ()  # The agents in that folder.


class Order(NamedTuple):
    """An order is on disk, and spreads to each agent as soon as it is in touch."""

    running: bool  # If not, it was left in a stopped crawl's folder.
    unheard: tuple[str, ...]  # The agents that do not have it yet.
    host: str = ""
    seconds: float | None = None
    seeds: int = 0


class Swarm:
    """The swarm whose crawl folder is `out`, or that has an agent `at` an address.

    Its methods block, and raise `SwarmError` if no agent answers.
    """

    def __init__(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        at: str | None = None,
        secret: str | None = None,
        secret_file: str | os.PathLike[str] | None = None,
    ) -> None:
        if not (out or at):
            raise UsageError("name a swarm by its folder, or by the address of an agent")
        if at:
            split_address(at)
        self.folder = Path(out).expanduser() if out else None
        self._at, self._secret, self._secret_file = at, secret, secret_file

    def status(self) -> Statistics:
        return _statistics(self.perform("status"))

    def urls(
        self, outcome: str | None = None, reason: str | None = None, pattern: str | None = None
    ) -> Iterator[Outcome]:
        """Streams every known URL, or those with this outcome, part of a reason and pattern."""
        if outcome not in (None, *OUTCOMES):
            raise UsageError(f"an outcome is one of {', '.join(OUTCOMES)}, not {outcome!r}")
        try:
            matches = re.compile(pattern or "").search
        except (re.error, OverflowError, RecursionError) as error:
            raise UsageError(f"{pattern!r} is no regular expression: {error}") from None
        part = (reason or "").lower()
        return (
            each
            for each in self._outcomes()
            if outcome in (None, each.outcome) and part in each.reason.lower() and matches(each.url)
        )

    def watch(self, seconds: float = 1.0) -> Generator[Statistics, None, None]:
        """The status again and again. When the agent that it asks dies, it turns to another."""
        others: list[str] = []
        while True:
            with self._access(others) as access, suppress(Silence):
                now = _statistics(access.one("status", {}))
                while access.stopped is None:
                    others = [agent.address for agent in now.agents if agent.state == "running"]
                    yield now
                    time.sleep(seconds)
                    now = _statistics(access.one("status", {}))
            if access.stopped is not None:  # Out here, the folder is free for a crawl to resume in.
                yield now
                time.sleep(seconds)

    def why(self, url: str) -> Explanation:
        """Who owns a URL, what became of it, and by which rule or from which page."""
        seed = parse_seed(url)
        spellings = [seed.url, seed.url.replace("https", "http", 1)][: 1 + seed.bare]
        with self._access() as access:
            now, agents = _statistics(access.one("status", {})), access.everyone()
            told = [explain(normalise(each) or each, agents, now) for each in spellings]
            waiting = access.stopped.kept_seeds() if access.stopped else []
        if not told[0].role and any(each.url == seed.url for each in waiting):
            return told[0]._replace(outcome="queued", reason="", role="seed")
        return next((each for each in reversed(told) if each.role), told[0])

    def add(self, seeds: Seeds, *files: SeedFile) -> Order:
        """Makes seeds of URLs, or of those in the list at a path."""
        job, count = plan(seeds, files, {}), 0
        with self._access() as access:
            for chunk in chunks_of(job.named):
                access.one("vouch", {"seeds": tuple(map(tuple, chunk))})
            for chunk in chunks_of(chain(job.named, *job.lists)):
                if access.stopped:
                    access.stopped.keep_seeds(chunk)
                else:
                    access.one("add", {"seeds": chunk})
                count += len(chunk)
            return _heard(access)._replace(seeds=count)

    def pause(self, *, off: bool = False) -> Order:
        """No request starts until this is called with `off`."""
        with self._access() as access:
            access.one("pause", {"on": not off})
            return _heard(access)

    def block(self, host: str, *, off: bool = False) -> Order:
        """No request goes to the host or those below it. Their URLs wait for `off`."""
        with self._access() as access:
            name = access.one("block", {"host": host, "on": not off})
            return _heard(access)._replace(host=name)

    def delay(self, host: str, seconds: float | str | None) -> Order:
        """Sets the gap for the host and each one below it. None is the crawl's own."""
        gap = None if seconds is None else read_options({"delay": seconds})["delay"]
        with self._access() as access:
            name = access.one("delay", {"host": host, "seconds": gap})
            return _heard(access)._replace(host=name, seconds=gap)

    def stop(self, *, wait: bool = False) -> Order:
        """Every agent saves and exits. With `wait`, those in our folder have done so on return."""
        with self._access() as access:
            away = _unheard(access, lambda agent: agent.state in _AWAY)
            order = Order(access.one("stop", {}), away)
        if wait and self.folder and not self._at:
            with Folder(self.folder, create=False, patience=SEALING_SECONDS):
                pass
        return order

    def retry(self) -> None:
        """Queues the URLs that failed again."""
        self.perform("retry")

    def leave(self, agent: str) -> str:
        """Has the agent with this name or address hand its work over and go. Gives its name."""
        return str(self.perform("leave", agent=agent))

    def forget(self, agent: str) -> str:
        """Gives up an agent whose disk is gone, so that its pages are fetched again."""
        return str(self.perform("forget", agent=agent))

    def collect(self, into: str | os.PathLike[str]) -> Collected:
        """Copies every agent's WARC files and indexes into a folder, or those that it lacks.

        Running agents first seal the files that they are writing.
        """
        target = Path(into).expanduser()
        if self.folder and target.resolve().is_relative_to(self.folder.resolve()):
            raise UsageError(f"{into} is inside the crawl's folder: collect into another")
        lenders = find_lenders(self.status(), self.folder, self._at, self._find_secret)
        with closing(Portal()) as portal:
            return portal.submit(collect, target, lenders).result()

    def perform(self, action: str, **arguments: Any) -> Any:
        """Has any one agent do one of its controls. The result is as it would cross the link."""
        with self._access() as access:
            return unpack(Any, pack(access.one(action, arguments)))

    def _outcomes(self) -> Iterator[Outcome]:
        with self._access() as access:
            yield from outcomes(access.everyone())

    @contextmanager
    def _access(self, others: Sequence[str] = ()) -> Iterator[_Access]:
        """`others` come first: the agent that we were told of has fallen silent."""
        with ExitStack() as stack:
            yield self._dial_any(stack, others) if self._at else self._enter_folder(stack)

    def _dial_any(self, stack: ExitStack, others: Sequence[str]) -> _Access:
        assert self._at
        for address in [each for each in others if each != self._at][:_OTHERS_TRIED]:
            with suppress(Silence):
                return self._dial(stack, address)
        return self._dial(stack, self._at)

    def _enter_folder(self, stack: ExitStack) -> _Access:
        assert self.folder
        give_up_at = time.monotonic() + BUSY_SECONDS
        while time.monotonic() < give_up_at:
            try:
                folder = stack.enter_context(Folder(self.folder, create=False, patience=0))
            except InUse:
                for address in running_at(self.folder)[:1]:
                    try:
                        return self._dial(stack, address)
                    except Silence:
                        continue  # It has ended or died since.
                time.sleep(_LOOK_SECONDS)
            else:
                return _stopped(stack, folder)
        raise SwarmError(f"{self.folder} is in use, and no agent in it answers yet: try again")

    def _dial(self, stack: ExitStack, address: str) -> _Access:
        line = stack.enter_context(closing(_Line(self._find_secret())))
        first = line.ask(address, "status", {})

        def everyone() -> list[Perform]:
            agents = _statistics(first).agents
            for agent in agents:
                if agent.state == "absent":
                    log.warning("Agent %s is absent, so its URLs are left out.", agent.name)
            present = ("running", "leaving", "joining", "stopped")
            addresses = [agent.address for agent in agents if agent.state in present]
            return [partial(line.ask, a) for a in (addresses if addresses[1:] else [address])]

        return _Access(partial(line.ask, address), everyone)

    def _find_secret(self) -> str:
        file = self._secret_file
        if self.folder and not (file or os.environ.get(VARIABLE)):
            file = read_marker(self.folder)[0].get("secret_file")
        return self._secret or load_secret(Path(file) if file else None, self.folder, True).text


def _stopped(stack: ExitStack, folder: Folder) -> _Access:
    found = stack.enter_context(open_stopped(folder.agents().values()))
    if not found:
        raise UsageError(f"{folder.path} holds no crawl yet: start one with `swarm crawl`")

    def everyone() -> list[Perform]:
        here = {agent.charter.me for agent in found}
        if away := [name for name in found[0].charter.view.keepers if name not in here]:
            log.warning("The URLs of agents in other folders are left out: %s.", ", ".join(away))
        return [agent.controls.perform for agent in found]

    return _Access(found[0].controls.perform, everyone, folder, [a.charter.me for a in found])


def _heard(access: _Access) -> Order:
    """Gives the agents that are present a moment to hear an order."""
    give_up_at = time.monotonic() + SPREAD_SECONDS * (access.stopped is None)
    while time.monotonic() < give_up_at and _unheard(
        access, lambda agent: not (agent.informed or agent.state in _AWAY)
    ):
        time.sleep(_LOOK_SECONDS)
    return Order(access.stopped is None, _unheard(access, lambda agent: not agent.informed))


def _unheard(access: _Access, lacks: Callable[[AgentStatistics], bool]) -> tuple[str, ...]:
    agents = _statistics(access.one("status", {})).agents
    return tuple(
        f"{agent.name} at {agent.address}"
        for agent in agents
        if agent.state not in ("left", "forgotten")
        and (agent.name not in access.here if access.stopped else lacks(agent))
    )


def _statistics(result: object) -> Statistics:
    try:
        return unpack(Statistics, pack(result))
    except ProtocolError:
        raise SwarmError("the agent runs another release of Swarm: use the same one") from None


class _Line:
    """Asks agents, from a caller with no event loop."""

    def __init__(self, secret: str) -> None:
        self._secret, self._portal = secret, Portal()
        self._links: dict[str, Link] = {}  # By our own address: an answer is dialled back to it.

    def ask(self, address: str, action: str, arguments: dict[str, Any]) -> Any:
        return self._portal.submit(self._ask, address, action, arguments).result()

    def close(self) -> None:
        self._portal.close()

    async def _ask(self, address: str, action: str, arguments: dict[str, Any]) -> Any:
        ours = await answer_address(address)
        if ours not in self._links:
            self._links[ours] = await self._portal.enter(open_link(ours, None, self._secret))
        return await ask(self._links[ours], address, action, arguments)
