"""What one agent knows of one URL, for `swarm why`.

A link that is dropped leaves no record, so the scope is asked again which rule drops it. The sample
of dropped links may know a page that has it.
"""

from typing import NamedTuple

from swarm.agent.frontier.scope import Scope
from swarm.agent.model import keys, wire
from swarm.agent.model.placement import Placement
from swarm.agent.model.records import NO_LIMIT, QUEUED, Record
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.state.tables import DroppedSample, ScopeIndex
from swarm.errors import UsageError
from swarm.exchange.modes import Mode
from swarm.ring.partitions import Ring
from swarm.web.urls import normalise, split


class Trace(NamedTuple):
    """One agent's answer about one URL."""

    teller: str  # The agent that answers.
    key: bytes
    pinned: bool  # A pin has moved the key from where the domain's name puts it.
    owner: str  # Empty before the crawl has started.
    record: bytes  # Empty if this agent has none.
    dropped: bool  # With no record: a link to it would not be followed.
    rule: str  # What drops it, holds it in the queue, or may be why there is no record.
    source: str  # With no record: a page whose link to it was dropped, if we know one.


class Tracer:
    """The look-up behind `swarm why`. It works on the state of a stopped agent too."""

    def __init__(self, store: Store, shared: SharedState, crawldb: CrawlDb) -> None:
        self._scope_index = ScopeIndex(store)
        self._dropped = DroppedSample(store)
        self._shared = shared
        self._crawldb = crawldb

    def trace(self, url: str, key: bytes) -> Trace:
        """`key` is empty, or where another agent's pin says to look."""
        if normalise(url) != url or (key and not keys.is_url_key(key)):
            raise UsageError("that is no normalised URL with its key")
        shared, view = self._shared, self._shared.view
        ring = Ring(view.weights if view.started else {})
        placement = Placement(shared.me, shared.settings.key)
        placement.install(ring, shares_pins=Mode(shared.settings.mode).sends)
        plain = placement.key(url)
        key = self._crawldb.home(key or plain)
        record = self._crawldb.get(key) or self._crawldb.own_capture(key)
        sampled = None if record else self._dropped.get(key)
        dropping = "" if record else self._dropped_by(url) or (sampled.rule if sampled else "")
        return Trace(
            teller=shared.me,
            key=key,
            pinned=key != plain,
            owner=ring.owners[keys.partition_in(key)],
            record=wire.encode(record) if record else b"",
            dropped=bool(dropping),
            rule=dropping or self._held_by(url, record),
            source=sampled.source if sampled else "",
        )

    def _dropped_by(self, url: str) -> str:
        if split(url)[2] == "/robots.txt":
            return ""
        return Scope(self._shared.settings, self._scope_index).refusal(url)

    def _held_by(self, url: str, record: Record | None) -> str:
        settings = self._shared.settings
        if record and record.state != QUEUED:
            return ""
        if self._shared.is_blocked(split(url)[1]):
            return "its host is blocked"
        if record:
            limit = settings.max_depth if record.links_left == NO_LIMIT else None
            if limit is not None and record.depth > limit:
                return f"it is beyond --max-depth {settings.max_depth}"
            return f"failed attempts so far: {record.attempts}" if record.attempts else ""
        if split(url)[2] == "/robots.txt":
            return "robots.txt is fetched apart from the queue: `swarm get` shows it"
        if settings.mode == Mode.FIREWALL and len(self._shared.view.members) > 1:
            return "--mode firewall drops the links that other agents find to it"
        return ""
