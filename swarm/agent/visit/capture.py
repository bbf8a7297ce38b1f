"""Writes a response into the archive, and tells the caller's feed where it is.

That takes two calls. `prepare` does the slow work of making the WARC records, and may await. `keep`
appends them and does not await, so that they land in the same commit as the URL's done record.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import trio

from swarm.agent.model.history import NEVER, UNAVAILABLE, WITHDRAWN, History, Place, content_digest
from swarm.agent.model.records import Record
from swarm.agent.output.feed import Feed, Item
from swarm.agent.state.shared import SharedState
from swarm.agent.timers import Timers
from swarm.agent.visit.cohort import Lockstep
from swarm.agent.visit.visit import FIRST_CAPTURE, Comparison
from swarm.agent.world import World
from swarm.archive.notes import Barred
from swarm.archive.warc.writer import CaptureDetails, Prepared, Revisit, WarcWriter
from swarm.web.http.response import MAX_KEPT_BYTES, Response

T = TypeVar("T")

# A larger body is compressed in a thread. This much takes 3 ms.
MAX_INLINE_BYTES = 2**19
# A body that decodes to more is parsed in a thread. This much takes 2 ms, or 60 ms if it is made
# to be slow.
MAX_INLINE_PARSED_BYTES = 2**18
# Parsing holds the interpreter and up to 150 MB, so more threads would only add to the memory.
PARSING_THREADS = 1


class Draft(NamedTuple):
    """A capture that is ready to be appended."""

    records: Prepared
    when: float  # The wall time at which the request began.
    size: int  # Of the body.
    earlier: History  # What the URL's earlier visits found.
    comparison: Comparison

    @property
    def page_is_withdrawn(self) -> bool:
        return self.comparison.change in WITHDRAWN and self.earlier.page


class Kept(NamedTuple):
    """Where a capture has gone."""

    serial: int  # Of our file that has its record.
    body: Place  # That record or, for a revisit, the capture that it refers to.
    run: int  # The stamp of the run that made `body`.


class Recorder:
    """The writer of captures. It also runs the other jobs whose cost goes with a body's size."""

    def __init__(
        self,
        shared: SharedState,
        world: World,
        writer: WarcWriter,
        feed: Feed,
        timers: Timers,
        run: int,
    ) -> None:
        self._me = shared.me
        self._run = run
        self._world = world
        self._writer = writer
        self._feed = feed
        self._timers = timers
        self._lockstep = Lockstep()
        self._parsing_threads = trio.CapacityLimiter(PARSING_THREADS)

    async def parse(self, response: Response, job: Callable[[], T]) -> T:
        """Runs and times a job that reads the decoded body, in a thread if that is large."""
        job = partial(self._timers.timed, "parse", job)
        if response.fits(MAX_INLINE_PARSED_BYTES):
            return await self._run_inline(job)
        async with self._parsing_threads:
            return await self._world.disk.run(job)

    async def content_digest(self, response: Response) -> bytes:
        """The digest of the decoded body. Empty if the digest of the payload is the same."""
        if not response.header("content-encoding"):
            return b""
        # Most bodies are decoded to learn their size, and then take under 1 ms to hash.
        if len(response.body) <= MAX_INLINE_PARSED_BYTES and response.fits(MAX_KEPT_BYTES):
            return self._timers.timed("parse", content_digest, response)
        return await self.parse(response, lambda: content_digest(response))

    async def prepare(
        self,
        response: Response,
        details: CaptureDetails,
        earlier: History = NEVER,
        comparison: Comparison = FIRST_CAPTURE,
    ) -> Draft:
        """Makes the WARC records. A revisit refers to the `earlier` capture, and has no body."""
        when = self._world.clock() - response.elapsed
        size = len(response.body)
        refers_to = Revisit(earlier.when, earlier.digest) if comparison.is_revisit else None
        prepare = partial(self._writer.prepare, response, when, refers_to, details)
        job = partial(self._timers.timed, "write", prepare)
        if size > MAX_INLINE_BYTES:
            records = await self._world.disk.run(job)
        else:
            records = await self._run_inline(job)
        return Draft(records, when, size, earlier, comparison)

    def keep(
        self,
        draft: Draft,
        depth: int,
        is_page: bool,
        record: Record | None = None,
        is_held: bool = False,
    ) -> Kept:
        """Appends the capture, and returns where it is.

        The caller writes the done record before its next `await`, so that one commit has both.
        A page that `is_held` joins the feed later, once it has been rendered.
        """
        serial, offset, _ = self._writer.append(draft.records)
        comparison = draft.comparison
        body = draft.earlier.place if comparison.is_revisit else Place(self._me, serial, offset)
        fed_as_page = is_page or draft.page_is_withdrawn
        item = Item(serial, offset, body, draft.size, depth, fed_as_page, comparison.change)
        if not is_held:
            self._feed.add(item.of(record) if record else item)
        return Kept(serial, body, draft.earlier.run if comparison.is_revisit else self._run)

    def note_barred(self, url: str, depth: int) -> None:
        """Tells the archive and the feed of a page that robots.txt now keeps us from.

        The caller writes the URL's record before its next `await`, so that one commit has both.
        """
        serial, offset, _ = self._writer.append_note(url, Barred(url).fields())
        note = Place(self._me, serial, offset)
        self._feed.add(Item(serial, offset, note, 0, depth, page=True, change=UNAVAILABLE))

    async def _run_inline(self, job: Callable[[], T]) -> T:
        """Runs a heavy job on the event loop, as a step of its own: see `cohort`."""
        await self._lockstep.pause()
        result = job()
        await self._lockstep.pause()
        return result
