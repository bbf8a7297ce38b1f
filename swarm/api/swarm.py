"""`swarm.Swarm`: inspects and steers a swarm from outside, whether it is running or stopped."""

import logging
import os
import re
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

from swarm.agent import MAX_HOSTS_AT_ONCE, OUTCOMES, HostStatistics, Outcome, Statistics, chunks_of
from swarm.agent.units import seconds_in
from swarm.api.client.collect import Collected, collect
from swarm.api.client.file_client import file_clients
from swarm.api.client.hosts import all_hosts, one_host, worst_hosts
from swarm.api.client.orders import OrderStatus, await_order_status
from swarm.api.client.rpc import NoAnswer
from swarm.api.client.session import AWAY, AdminClient, Session
from swarm.api.client.stop import stop
from swarm.api.client.why import Explanation, explain
from swarm.api.job import Seeds, make_job
from swarm.api.options import read_options
from swarm.api.portal import Portal
from swarm.api.seed_lists import SeedFile
from swarm.api.urls import dropped_links, outcomes
from swarm.errors import UsageError
from swarm.exchange.endpoints import split_address
from swarm.web.domains import host_of
from swarm.web.seeds.bare import urls_of
from swarm.web.seeds.lists import parse_seed
from swarm.web.urls import normalise, split, without_tracking

log = logging.getLogger(__name__)


class Swarm:
    """A handle on the swarm whose crawl folder is `out`, or that has an agent `at` an address.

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
        self._at = at
        self._client = AdminClient(self.folder, at, secret, secret_file)

    def status(self) -> Statistics:
        with self._client.connect() as session:
            return session.status()

    def urls(
        self, outcome: str | None = None, reason: str | None = None, pattern: str | None = None
    ) -> Iterator[Outcome]:
        """Streams every known URL, or those with this outcome, part of a reason and pattern.

        The outcome "dropped" gives a sample of the links that were not followed, for each host.
        """
        if outcome not in (None, *OUTCOMES):
            raise UsageError(f"an outcome is one of {', '.join(OUTCOMES)}, not {outcome!r}")
        try:
            matches = re.compile(pattern or "").search
        except (re.error, OverflowError, RecursionError) as error:
            raise UsageError(f"{pattern!r} is no regular expression: {error}") from None
        part = (reason or "").lower()
        found = self._dropped_links() if outcome == "dropped" else self._outcomes()
        return (
            each
            for each in found
            if outcome in (None, each.outcome) and part in each.reason.lower() and matches(each.url)
        )

    def hosts(self, search: str = "", top: int | None = 50) -> Iterator[HostStatistics]:
        """Yields the `top` hosts whose names hold `search`: the failing first, then the largest.

        With `top=None` it streams them all, with those of one domain together.
        """
        if top is not None and not 1 <= top <= MAX_HOSTS_AT_ONCE:
            raise UsageError(f"ask for the top 1 to {MAX_HOSTS_AT_ONCE:,} hosts, or for all")
        return self._hosts(_part_of_host(search), top)

    def host(self, name: str) -> HostStatistics | None:
        """Describes one host, with sample URLs. Returns None if the crawl has no URL there."""
        name = host_of(name)
        with self._client.connect() as session:
            return one_host(session.all_agents(), name)

    def watch(self, seconds: float = 1.0) -> Generator[Statistics, None, None]:
        """Yields the status at intervals. If the agent that it asks dies, it turns to another.

        Once the agents have exited, it goes on yielding their last word, until they are resumed.
        """
        last_word: Statistics | None = None
        while True:
            try:
                with self._client.connect() as session, suppress(NoAnswer):
                    last_word = None
                    status = session.status(watching=True)
                    while session.is_running and not _is_last_word(status):
                        self._client.note_peers(status)
                        yield status
                        time.sleep(seconds)
                        status = session.status(watching=True)
                    last_word = status
                # An agent that was stopped by itself may have peers that go on, so they come first.
                is_final = not (last_word and session.is_running and last_word.ended == "stopped")
            except NoAnswer:
                if last_word is None:
                    raise
                is_final = True
            # A stopped crawl's folder is unlocked while we wait, so that the crawl can be resumed.
            if last_word:
                if is_final:
                    yield last_word
                time.sleep(seconds)

    def why(self, url: str) -> Explanation:
        """Says who owns a URL, what became of it, and by which rule or from which page."""
        seed = parse_seed(url)
        with self._client.connect() as session:
            status = session.status()
            agents = session.all_agents()
            urls = [normalise(each) or each for each in urls_of(seed)]
            spellings = dict.fromkeys(each for url in urls for each in (without_tracking(url), url))
            explanations = [explain(each, agents, status) for each in spellings]
            is_pending = seed.url in session.pending_seeds()
        # A bare seed has two URLs. If the second, over HTTP, is known, it is the one that counts.
        # So does a URL with tracking tags, which only a seed or a redirect's target keeps.
        best = next((each for each in reversed(explanations) if each.role), explanations[0])
        if not best.role and is_pending:
            return best._replace(outcome="queued", reason="", role="seed")
        return best

    def add(self, seeds: Seeds, *files: SeedFile) -> OrderStatus:
        """Makes seeds of URLs, or of those in the list at a path."""
        job = make_job(seeds, files, {}).encrypted(self._client.encrypt)
        count = 0
        with self._client.connect(to_write=True) as session:
            # A seed that the user typed may be on this machine. One from a list may not.
            for chunk in chunks_of(job.named):
                session.perform("vouch", {"seeds": tuple(map(tuple, chunk))})
            for chunk in chunks_of(chain(job.named, *job.lists)):
                if session.stopped_folder:
                    session.stopped_folder.keep_seeds(chunk)
                else:
                    session.perform("add", {"seeds": chunk})
                count += len(chunk)
            order = await_order_status(session, lambda agent: agent.informed and agent.seeded)
            return order._replace(seeds=count)

    def pause(self, *, off: bool = False) -> OrderStatus:
        """No request starts until this is called with `off`."""
        with self._client.connect(to_write=True) as session:
            session.perform("pause", {"on": not off})
            return await_order_status(session)

    def block(self, host: str, *, off: bool = False) -> OrderStatus:
        """No request goes to the host or those below it. Their URLs wait for `off`."""
        with self._client.connect(to_write=True) as session:
            name = session.perform("block", {"host": host, "on": not off})
            return await_order_status(session)._replace(host=name)

    def exclude(self, pattern: str, *, off: bool = False) -> OrderStatus:
        """Adds a pattern to `--exclude`. The URLs that match it are kept, and wait for `off`."""
        with self._client.connect(to_write=True) as session:
            session.perform("exclude", {"pattern": pattern, "on": not off})
            return await_order_status(session)

    def delay(self, host: str, seconds: float | str | None) -> OrderStatus:
        """Sets the gap for the host and each one below it. None is the crawl's own."""
        gap = None if seconds is None else read_options({"delay": seconds})["delay"]
        with self._client.connect(to_write=True) as session:
            name = session.perform("delay", {"host": host, "seconds": gap})
            return await_order_status(session)._replace(host=name, seconds=gap)

    def stop(self, *, wait: bool = False, keep_trying: float | str = 0) -> OrderStatus:
        """Every agent saves and exits. With `wait`, those in our folder have done so on return.

        Agents that are down or cut off are tried for `keep_trying` seconds, and at least once.
        """
        return stop(self._client, wait and not self._at, seconds_in(keep_trying, "--keep-trying"))

    def leave(self, agent: str) -> str:
        """Has the agent with this name or address hand its work over and go. Returns its name."""
        with self._client.connect(to_write=True) as session:
            name = str(session.perform("leave", {"agent": agent}))
            _name_absent(session)
            return name

    def forget(self, agent: str) -> str:
        """Gives up an agent whose disk is gone, so that its pages are fetched again."""
        with self._client.connect(to_write=True) as session:
            name = str(session.perform("forget", {"agent": agent}))
            _name_absent(session)
            return name

    def collect(self, into: str | os.PathLike[str]) -> Collected:
        """Copies every agent's WARC files and indexes into a folder, or those that it lacks.

        Running agents first seal the files that they are writing.
        """
        target = Path(into).expanduser()
        if self.folder and target.resolve().is_relative_to(self.folder.resolve()):
            raise UsageError(f"{into} is inside the crawl's folder: collect into another")
        status = self.status()
        for agent in status.agents:
            if agent.state in AWAY:
                log.warning("Agent %s is absent.", agent.name)
        clients = file_clients(status, self.folder, self._at, self._client.secret)
        with closing(Portal()) as portal:
            return portal.submit(collect, target, clients).result()

    def _hosts(self, text: str, top: int | None) -> Iterator[HostStatistics]:
        with self._client.connect() as session:
            if top is None:
                yield from all_hosts(session.all_agents(), text)
                return
            worst = worst_hosts(session.all_agents(), text, top)
        yield from worst

    def _dropped_links(self) -> Iterator[Outcome]:
        with self._client.connect() as session:
            yield from dropped_links(session.all_agents())

    def _outcomes(self) -> Iterator[Outcome]:
        with self._client.connect() as session:
            pending = dict.fromkeys(session.pending_seeds())
            for each in outcomes(session.all_agents()):
                pending.pop(each.url, None)
                yield each
            for url in pending:
                yield Outcome(
                    url, "queued", reason="", detail="", status=0, depth=0, source="", agent=""
                )


def _part_of_host(search: str) -> str:
    """Spells a search as hosts are spelt in our URLs. A URL stands for its host."""
    text = search.strip().lower()
    if "://" in text or not text.isascii():
        url = normalise(text if "://" in text else "http://" + text)
        text = split(url)[1] if url else ascii(text)
    return text


def _is_last_word(status: Statistics) -> bool:
    """Whether the agent that gave this status is about to exit."""
    return bool(status.ended) and all(agent.state != "running" for agent in status.agents)


def _name_absent(session: Session) -> None:
    for agent in session.status().agents:
        if agent.state in AWAY:
            log.warning("Agent %s is absent, and hears of this when it is back.", agent.name)
