"""Sees and steers a swarm from outside: through a running agent, or in a stopped crawl's folder."""

import os
import re
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from swarm.agent.admin.client import Silence
from swarm.agent.admin.commands import OUTCOMES, Outcome
from swarm.agent.admin.statistics import Statistics
from swarm.agent.cluster.seeds import chunks_of
from swarm.agent.units import seconds_in
from swarm.api.client.collect import Collected, collect
from swarm.api.client.file_client import find_lenders
from swarm.api.client.orders import Order, heard
from swarm.api.client.session import Door
from swarm.api.client.stop import stop
from swarm.api.client.why import Explanation, explain
from swarm.api.job import SeedFile, Seeds, plan
from swarm.api.options import read_options
from swarm.api.portal import Portal
from swarm.api.urls import outcomes
from swarm.codec import pack, unpack
from swarm.errors import UsageError
from swarm.exchange.endpoints import split_address
from swarm.web.seeds.lists import parse_seed
from swarm.web.urls import normalise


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
        self._at, self._door = at, Door(self.folder, at, secret, secret_file)

    def status(self) -> Statistics:
        with self._door.open() as access:
            return access.status()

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
            with self._door.open(others) as access, suppress(Silence):
                now = access.status()
                while access.stopped is None:
                    others = [agent.address for agent in now.agents if agent.state == "running"]
                    yield now
                    time.sleep(seconds)
                    now = access.status()
            if access.stopped is not None:  # Out here, the folder is free for a crawl to resume in.
                yield now
                time.sleep(seconds)

    def why(self, url: str) -> Explanation:
        """Who owns a URL, what became of it, and by which rule or from which page."""
        seed = parse_seed(url)
        spellings = [seed.url, seed.url.replace("https", "http", 1)][: 1 + seed.bare]
        with self._door.open() as access:
            now, agents = access.status(), access.everyone()
            told = [explain(normalise(each) or each, agents, now) for each in spellings]
            added = seed.url in access.added()
        best = next((each for each in reversed(told) if each.role), told[0])
        if not best.role and added:
            return best._replace(outcome="queued", reason="", role="seed")
        return best

    def add(self, seeds: Seeds, *files: SeedFile) -> Order:
        """Makes seeds of URLs, or of those in the list at a path."""
        job, count = plan(seeds, files, {}), 0
        with self._door.open() as access:
            for chunk in chunks_of(job.named):
                access.one("vouch", {"seeds": tuple(map(tuple, chunk))})
            for chunk in chunks_of(chain(job.named, *job.lists)):
                if access.stopped:
                    access.stopped.keep_seeds(chunk)
                else:
                    access.one("add", {"seeds": chunk})
                count += len(chunk)
            return heard(access, lambda agent: agent.informed and agent.seeded)._replace(
                seeds=count
            )

    def pause(self, *, off: bool = False) -> Order:
        """No request starts until this is called with `off`."""
        with self._door.open() as access:
            access.one("pause", {"on": not off})
            return heard(access)

    def block(self, host: str, *, off: bool = False) -> Order:
        """No request goes to the host or those below it. Their URLs wait for `off`."""
        with self._door.open() as access:
            name = access.one("block", {"host": host, "on": not off})
            return heard(access)._replace(host=name)

    def delay(self, host: str, seconds: float | str | None) -> Order:
        """Sets the gap for the host and each one below it. None is the crawl's own."""
        gap = None if seconds is None else read_options({"delay": seconds})["delay"]
        with self._door.open() as access:
            name = access.one("delay", {"host": host, "seconds": gap})
            return heard(access)._replace(host=name, seconds=gap)

    def stop(self, *, wait: bool = False, keep_trying: float | str = 0) -> Order:
        """Every agent saves and exits. With `wait`, those in our folder have done so on return.

        Agents that are down or cut off are dialled for `keep_trying` seconds, and at least once.
        """
        return stop(self._door, wait and not self._at, seconds_in(keep_trying, "--keep-trying"))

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
        lenders = find_lenders(self.status(), self.folder, self._at, self._door.secret)
        with closing(Portal()) as portal:
            return portal.submit(collect, target, lenders).result()

    def perform(self, action: str, **arguments: Any) -> Any:
        """Has any one agent do one of its controls. The result is as it would cross the link."""
        with self._door.open() as access:
            return unpack(Any, pack(access.one(action, arguments)))

    def _outcomes(self) -> Iterator[Outcome]:
        with self._door.open() as access:
            added = dict.fromkeys(access.added())
            for each in outcomes(access.everyone()):
                added.pop(each.url, None)
                yield each
            yield from (Outcome(url, "queued", "", "", 0, 0, "", "") for url in added)
