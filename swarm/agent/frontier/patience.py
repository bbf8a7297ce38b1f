"""How long a crawl waits for hosts that are away, and what it then says that it has left.

A snoozed host is tried again for as long as the swarm gets anything else done, and for a fixed time
after. That time is the frontier's *horizon*. A host that is not due by then no longer counts as
work, so the agent can be idle, and the crawl ends `incomplete`.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterator

from swarm.agent.cluster.crawl_budget import BYTES, DEPTH, LEVEL, PAGES, CrawlBudget
from swarm.agent.frontier.queue import Frontier
from swarm.agent.model.keys import key_in_entry, rank_in_entry
from swarm.agent.model.reasons import Reason
from swarm.agent.model.unfinished import MAX_NAMES, Cause, add_up, describe
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import BLOCKED, SharedState
from swarm.ring.waves import Unfinished
from swarm.web.urls import split

log = logging.getLogger(__name__)

# Long enough for a deployment or a reboot, and for the common `Retry-After` of ten minutes.
PATIENCE_SECONDS = 900.0
# Reading every peer's status report is too slow to do on each tick.
PEERS_SECONDS = 10.0
# After this long with nothing done, the log says which hosts the crawl is waiting for.
NOTICE_SECONDS = 60.0


class Patience:
    """The timer that sets the frontier's horizon: how long snoozed hosts still count as work."""

    def __init__(
        self, shared: SharedState, crawldb: CrawlDb, budget: CrawlBudget, frontier: Frontier
    ) -> None:
        self._shared = shared
        self._crawldb = crawldb
        self._budget = budget
        self._frontier = frontier
        self._progress: object = None
        self._peers_captures = 0
        self._read_peers_at = 0.0
        self._notice_at = math.inf
        self._rules: object = None
        shared.changed.subscribe(self._follow_rules)

    def step(self, peers_captures: Callable[[], int], may_fetch: bool, now: float) -> None:
        """Time for which we may not fetch, as in a pause, does not count as waiting."""
        frontier, crawldb = self._frontier, self._crawldb
        if now >= self._read_peers_at:
            self._read_peers_at = now + PEERS_SECONDS
            self._peers_captures = peers_captures()
        # A new ring may bring us hosts that we have yet to try.
        ours = crawldb.work.captures, crawldb.tally.queued
        progress = ours, self._peers_captures, self._shared.view.version
        if self._shared.settings.continuous:
            frontier.set_horizon(math.inf)
        elif progress != self._progress or not may_fetch:
            self._progress = progress
            self._notice_at = now + NOTICE_SECONDS
            frontier.set_horizon(now + PATIENCE_SECONDS)
        elif now >= self._notice_at and (away := self._hosts_away()):
            self._notice_at = math.inf
            log.warning(
                "%s. The crawl waits up to %d minutes for that to change, and then ends "
                "incomplete. `swarm block HOST` gives a host up, and stopping loses nothing.",
                describe(add_up(away)[0]).message,
                PATIENCE_SECONDS // 60,
            )

    def unfinished(self) -> Iterator[Unfinished]:
        """What a plain resume could still do. Call it only while the agent has no other work."""
        balances = self._budget.balances
        yield from self._hosts_away()
        is_spent = any(balances[unit].tokens <= 0 for unit in (PAGES, BYTES) if unit in balances)
        if (too_large := self._crawldb.tally.skipped[Reason.NO_ROOM]) > 0 and not is_spent:
            yield Unfinished(Cause.NO_ROOM, too_large)

    def _hosts_away(self) -> list[Unfinished]:
        """The snoozed hosts with work at an open depth, grouped by the tokens that it needs."""
        heads: dict[tuple[str, ...], list[bytes]] = defaultdict(list)
        for entry in self._frontier.snoozed_entries():
            rank = rank_in_entry(entry)
            if self._budget.obstacle(rank) not in (DEPTH, LEVEL):
                heads[self._budget.units_needed(rank)].append(key_in_entry(entry))
        away = []
        for units, keys in sorted(heads.items()):
            records = map(self._crawldb.get, sorted(keys)[:MAX_NAMES])
            names = tuple(split(record.url)[1] for record in records if record)
            away.append(Unfinished(Cause.HOSTS_AWAY, len(keys), names, units))
        return away

    def _follow_rules(self) -> None:
        """A block, a filter or a new round must not wait for a snooze to end."""
        shared = self._shared
        rules = shared.settings, shared.round, dict(shared.roster[BLOCKED])
        if rules != self._rules:
            self._rules = rules
            self._progress = None
            self._frontier.review_snoozed()
