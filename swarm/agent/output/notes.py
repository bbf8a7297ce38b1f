"""Tells the archive what an export needs in order to find the pages that have lost their links.

`swarm.archive.unlinked` reads these notes.
"""

from swarm.agent.cluster.termination import Termination
from swarm.agent.model.reasons import DOMAIN_LIMITS
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import RECRAWL, SharedState
from swarm.agent.state.store import Store
from swarm.archive.notes import Named, Note, RoundEnd
from swarm.archive.warc.writer import WarcWriter
from swarm.ring.waves import NextStep

_NOTED_ROUND = b"noted round"
_WIDEST_DEPTH = b"widest depth"
_ANY_DEPTH = 2**31  # More than any `--max-depth`.


class ArchiveNotes:
    """The writer of the notes on URLs that are named late, and on the end of each recrawl."""

    def __init__(
        self,
        store: Store,
        shared: SharedState,
        crawldb: CrawlDb,
        termination: Termination,
        writer: WarcWriter,
    ) -> None:
        self._store = store
        self._shared = shared
        self._crawldb = crawldb
        self._termination = termination
        self._writer = writer
        self._noted_round = store.local.load(_NOTED_ROUND, int, 0)
        # The greatest depth limit under which this agent has held pages.
        self._widest_depth = store.local.load(_WIDEST_DEPTH, int, 0)
        crawldb.named_after_visit.subscribe(lambda url: self._write(Named(url)))

    def step(self) -> None:
        """Notes the end of a recrawl, once. A first crawl needs none, as it replaces no link."""
        shared = self._shared
        if self._crawldb.tally.pages and self._depth_limit > self._widest_depth:
            self._widest_depth = self._depth_limit
            self._store.local.save(_WIDEST_DEPTH, self._widest_depth)
        recrawl = shared.counter(RECRAWL)
        if recrawl > self._noted_round and self._has_run_to_its_end():
            self._noted_round = recrawl
            self._store.local.save(_NOTED_ROUND, recrawl)
            agents = shared.view.expected
            former = tuple(name for name in shared.view.members if name not in agents)
            self._write(RoundEnd(f"{shared.crawl} {recrawl}", agents, former))

    @property
    def _depth_limit(self) -> int:
        limit = self._shared.settings.max_depth
        return _ANY_DEPTH if limit is None else limit

    def _has_run_to_its_end(self) -> bool:
        """Whether the round has ended with no limit but a depth that the earlier ones kept too.

        After a deeper round, a link may have moved to a known page that this one did not visit.
        """
        ended = self._termination.ended
        if ended != NextStep.LIMIT.value:
            return ended == NextStep.COMPLETE.value
        settings = self._shared.settings
        budgets = settings.max_pages, settings.max_bytes, settings.max_time
        is_held_back = any(self._crawldb.tally.skipped[limit] for limit in DOMAIN_LIMITS)
        is_shallower = self._depth_limit < self._widest_depth
        return all(budget is None for budget in budgets) and not (is_held_back or is_shallower)

    def _write(self, note: Note) -> None:
        self._writer.append_note(note.url, note.fields())
