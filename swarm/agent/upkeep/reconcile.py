"""Reconciliation: brings the records on disk up to date when the ring or the settings change.

It runs in the background, in *passes*. A pass does whichever of these are owed:

- After a change that may widen the scope, links that were dropped may now be wanted. Only the
  archive still has them, so they are extracted again from our own captures.
- After a change of rules, every record is reviewed: parked URLs are queued, and ranks recomputed.
- After a change of ring, the records of the partitions that we have gained are reviewed, which
  puts them in the queue.
- The frontier is offered every host that has queued URLs.

Between passes, under `--key ip`, it sends a domain's done records after a pin that came late.
And when a seed list has been read to its end, it has the links judged that were waiting for that.

The work is owed from the moment of a change until a pass ends that began after it, and that debt is
stored. So neither a crash nor taking the change back skips it: URLs may have been dropped or parked
in between.
"""

from typing import NamedTuple

import trio

from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.frontier.discovery import Discovery
from swarm.agent.frontier.queue import Frontier
from swarm.agent.model.history import Place, history_in
from swarm.agent.model.keys import host_id_in_entry
from swarm.agent.model.placement import Placement
from swarm.agent.model.reasons import Reason
from swarm.agent.model.records import CAPTURED, Record, RenderState
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import BLOCKED, NAMED, RECRAWL, SharedState
from swarm.agent.state.store import PAGE_ROWS, Store
from swarm.agent.state.tables import QueueIndex
from swarm.agent.upkeep.reread import Rereader
from swarm.ring.roster import digest_of
from swarm.signals import Signal

# The digests of these settings are stored, so a change to either list costs each resumed crawl a
# pass. A change to one of these settings may let in links that were dropped.
_SCOPE_SETTINGS = ("scope", "domain", "include", "exclude", "requisites", "mode")
# A change to one of these may lift the rule that parked a URL, or change its rank.
_RULE_SETTINGS = (
    "trap_defence",
    "max_pages_per_domain",
    "max_bytes_per_domain",
    "robots",
    "user_agent",
    "allow_private",
    "delay",
    "order",
    "max_depth",
    "continuous",
    "min_interval",
    "max_interval",
    "every",
    "actions",
    "nofollow",
)
# This is stored in place of a digest while a pass is owed. It matches no settings.
_OWED = 0


class _Reconciled(NamedTuple):
    """What the records on disk are known to agree with."""

    scope: int  # A digest, or `_OWED`.
    rules: int  # The same.
    partitions: tuple[int, ...]  # Those whose queued records are all in the queue.


class _Filters(NamedTuple):
    """The scope settings for which we can tell that a change lets in no link."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    requisites: bool = True

    def is_within(self, old: "_Filters") -> bool:
        return (
            (not old.include or (bool(self.include) and set(self.include) <= set(old.include)))
            and set(self.exclude) >= set(old.exclude)
            and (old.requisites or not self.requisites)
        )


class Reconciler:
    """The task that makes the passes. It notices changes of settings itself."""

    def __init__(
        self,
        *,
        store: Store,
        commits: GroupCommit,
        shared: SharedState,
        placement: Placement,
        crawldb: CrawlDb,
        frontier: Frontier,
        seed_set: SeedSet,
        discovery: Discovery,
        rereader: Rereader,
        wake_tick: Signal,
    ) -> None:
        self.offering = False  # The frontier has so far been offered only some of the hosts.
        self._local = store.local
        self._queue = QueueIndex(store)
        self._commits = commits
        self._shared = shared
        self._placement = placement
        self._crawldb = crawldb
        self._frontier = frontier
        self._seed_set = seed_set
        self._discovery = discovery
        self._rereader = rereader
        self._wake_tick = wake_tick

        scope, rules = self._digests(self._present_filters())
        self._filters = self._local.load(b"filters", _Filters, _Filters())  # As last digested.
        saved = self._local.load(b"swept", _Reconciled, _Reconciled(scope, rules, ()))
        self._scope_digest = saved.scope
        self._rules_digest = saved.rules
        # How many changes no finished pass has dealt with.
        self._scope_changes = 0
        # Room may have been made since the last run, which is like a change of rules.
        self._rule_changes = 1 if crawldb.tally.skipped[Reason.NO_ROOM] > 0 else 0

        # Sets of partitions: those whose URLs we may fetch, those whose queued records are all in
        # the queue, and those of which that will be true when the current pass ends.
        self._fetchable: frozenset[int] = frozenset()
        self._indexed = frozenset(saved.partitions)
        self._indexing: frozenset[int] = frozenset()

        self._offer_wanted = False
        self._offer_from = b""  # The host at which the last offering was interrupted, if it was.
        self._busy = False
        self._pass_wanted = False
        self._pins_to_follow = crawldb.has_pins_to_follow
        self._undecided_came = False  # Since we last began to judge them.
        self._wake = Signal()
        self.partitions_changed()
        self._check_settings()
        self._save()
        shared.changed.subscribe(self._check_settings)
        crawldb.domain_pinned_away.subscribe(self._want_pins_followed)
        crawldb.undecided_added.subscribe(self._note_undecided)
        seed_set.became_whole.subscribe(self._wake.set)

    @property
    def busy(self) -> bool:
        """Whether a pass is under way or owed, or undecided links can now be judged."""
        return self._busy or self._can_decide()

    def partitions_changed(self) -> None:
        """Call this when the partitions that we own, or are a guest in, have changed."""
        ring, owned = self._placement.ring, self._placement.owned
        self._fetchable = owned.union(*map(ring.owned_by, self._crawldb.guest_of))
        self._indexing &= owned
        if not self._indexed <= owned:
            self._indexed &= owned
            self._save()
        self.offer_hosts_again()

    def offer_hosts_again(self) -> None:
        """Call this when some hosts that could not be fetched now can."""
        self._offer_wanted = True
        self._want_pass()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            if self._pass_wanted:
                self._pass_wanted = False
                await self._make_pass()
            if self._pins_to_follow:
                self._pins_to_follow = False
                await self._follow_pins()
            if self._can_decide():
                await self._decide_links()
            self._busy = self._pass_wanted or self._pins_to_follow
            self._wake_tick.set()

    def _can_decide(self) -> bool:
        return self._crawldb.has_undecided and self._seed_set.is_whole

    def _note_undecided(self) -> None:
        self._undecided_came = True
        if self._seed_set.is_whole:
            self._wake.set()

    async def _decide_links(self) -> None:
        self._undecided_came = False
        await self._commits.flush()  # Scans see only what is committed.
        for partition in self._crawldb.partitions():
            for page, links in self._crawldb.take_undecided(partition):
                self._discovery.decide(page, links)
                await self._pace()
            await self._pace()
        if not self._undecided_came:
            self._crawldb.note_none_undecided()

    async def _follow_pins(self) -> None:
        committed = trio.Event()  # Scans see only what is committed, and this is in no hurry.
        self._commits.after(committed.set)
        await committed.wait()
        for _ in self._crawldb.follow_pins_in_steps():
            await self._pace()

    def _want_pins_followed(self) -> None:
        self._busy = True
        self._pins_to_follow = True
        self._wake.set()

    async def _make_pass(self) -> None:
        scope_changes, rule_changes = self._scope_changes, self._rule_changes
        self._indexing = self._placement.owned
        gained = self._fetchable - self._indexed
        await self._commits.flush()  # Scans see only what is committed.
        await self._offer_hosts()
        if scope_changes:
            await self._extract_links_again()
        if rule_changes or gained:
            for partition in self._crawldb.partitions():
                if rule_changes or partition in gained:
                    await self._review(partition)
        self._scope_changes -= scope_changes
        self._rule_changes -= rule_changes
        self._indexed = self._indexing
        self._save()
        await self._commits.flush()

    def _want_pass(self) -> None:
        self._busy = True
        self._pass_wanted = True
        self._wake.set()

    async def _pace(self) -> None:
        """A pass can take minutes, and hosts that may be fetched must not wait for its end."""
        await self._commits.pace()
        await self._offer_hosts()

    def _check_settings(self) -> None:
        filters = self._present_filters()
        old_filters = self._filters
        self._filters = filters
        scope, rules = self._digests(filters)
        if scope == self._scope_digest and rules == self._rules_digest:
            return
        scope_with_old_filters, _ = self._digests(old_filters)
        is_narrower = scope_with_old_filters == self._scope_digest and filters.is_within(
            old_filters
        )
        if scope != self._scope_digest and not is_narrower:
            self._scope_changes += 1
        self._rule_changes += 1  # The scope is also a rule that parks URLs.
        self._scope_digest, self._rules_digest = scope, rules
        self._save()
        self._want_pass()

    def _present_filters(self) -> _Filters:
        settings = self._shared.settings
        return _Filters(tuple(settings.include), tuple(settings.exclude), settings.requisites)

    def _digests(self, filters: _Filters) -> tuple[int, int]:
        """The digests of all that the scope depends on, and of all that the rules do."""
        shared, settings = self._shared, self._shared.settings
        given = filters._asdict()
        values = [given.get(name, getattr(settings, name)) for name in _SCOPE_SETTINGS]
        # An agent that is lost or rolled back takes with it links that we had delivered.
        scope = [values, [*shared.view.lost, *shared.view.rollbacks.items()]]
        # This counts only when it is used, so that the digests of crawls without it still match.
        if settings.extra_hops:
            scope.append([settings.extra_hops])
        rules = [
            [getattr(settings, name) for name in _RULE_SETTINGS],
            settings.max_pages is None,
            [shared.round, shared.counter(RECRAWL)],
            shared.losses,
            sorted(shared.roster[BLOCKED].items()),
            sorted(shared.roster[NAMED]),
        ]
        return digest_of(scope), digest_of(rules)

    def _save(self) -> None:
        reconciled = _Reconciled(
            scope=_OWED if self._scope_changes else self._scope_digest,
            rules=_OWED if self._rule_changes else self._rules_digest,
            partitions=tuple(self._indexed),
        )
        self._local.save(b"swept", reconciled)
        self._local.save(b"filters", self._filters)

    async def _review(self, partition: int) -> None:
        for page in self._crawldb.url_key_pages(partition):
            for key in page:
                self._crawldb.review(key, unpark=True)
            await self._pace()

    async def _offer_hosts(self) -> None:
        """Offers the frontier each host that has queued URLs, if that has been asked for.

        If it is asked for again meanwhile, it stops. The next offering begins where this one
        stopped, so that repeated requests cannot keep the last hosts waiting.
        """
        if not self._offer_wanted:
            return
        self._offer_wanted = False
        start, self._offer_from = self._offer_from, b""
        for count, entry in enumerate(self._queue.heads(start), 1):
            self._frontier.offer_from(entry)
            if count % PAGE_ROWS == 0:
                self.offering = True
                await self._commits.pace()
                self.offering = False
                if self._offer_wanted:
                    self._offer_from = host_id_in_entry(entry)
                    break
        self._wake_tick.set()

    async def _extract_links_again(self) -> None:
        """Queues the seeds and every link in our own archive again, with no request to the web."""
        for _ in self._discovery.dropped.clear_in_steps():
            await self._commits.pace()
        self._discovery.forget()
        for seeds in self._seed_set.chunks():
            self._seed_set.queue(seeds)
            await self._pace()
        # A record that is handed over meanwhile moves from the first of these to the second.
        for keyed in self._crawldb.record_pages():
            for key, record in keyed:
                if self._placement.by == "ip":  # The lobby's pin may be among what was lost.
                    self._crawldb.tell_lobby(key, record.url)
                if self._shared.view.rollbacks:  # Its capture may have been lost.
                    self._crawldb.review(key)
                    record = self._crawldb.get(key) or record
                await self._extract_from(key, record)
            await self._pace()
        await self._commits.flush()
        for page in self._crawldb.own_capture_pages():
            for record in page:
                await self._extract_from(self._placement.key(record.url, record.request), record)
            await self._pace()
        await self._commits.flush()

    async def _extract_from(self, key: bytes, record: Record) -> None:
        """Reads the URL's last answer, and its last body if that is another capture."""
        if not (record.agent or record.history):
            return
        me = self._shared.me
        if record.agent == me:
            # The URL's owner may have lost this done record too.
            self._crawldb.receive(key, record, skew=0.0)
        if record.state == CAPTURED and record.rendering >= RenderState.RENDERED:
            again = record._replace(round=record.round + 1, rendering=RenderState.AGAIN)
            self._crawldb.receive(key, again, skew=0.0)
        answer = Place(record.agent, record.serial, record.offset)
        # If two agents have captured the body, the history may name the other's copy.
        has_body = record.state == CAPTURED and record.status in (200, 304)
        body = answer if has_body else history_in(record.history).place
        for place in dict.fromkeys([answer, body]):
            # Each agent reads its own archive, but nobody will read that of one that is gone.
            is_for_us = place.agent == me or place.agent not in self._shared.view.accountable
            if not place.agent or not is_for_us or self._shared.is_lost(place.agent, place.serial):
                continue
            if not await self._rereader.extract_links(record, place):
                self._rereader.fetch_again(key, record)
                return
