"""Puts a response into the archive, and tells the caller's feed where it is.

A heavy step done here on the loop has a pause on each side. The visits under way then take that
step one after another, with its code and tables in the processor's caches, which saves a fifth of
a page's time.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import trio

from swarm.agent.model.history import GONE, NEVER, NEW, History, Place, content_digest
from swarm.agent.output.feed import Feed, Item
from swarm.agent.timers import Timers
from swarm.agent.world import World
from swarm.archive.warc.writer import Archive, Prepared, Revisit
from swarm.web.http.response import Response

T = TypeVar("T")

# Work on more than this goes to a thread. It takes 3 ms to compress that much,
MAX_INLINE_BYTES = 2**19
# and 2 ms to parse this much once decoded, or 60 ms if it is made to be slow.
MAX_INLINE_PARSED_BYTES = 2**18
# Parsing holds the interpreter and up to 150 MB, so more threads would only add to the memory.
PARSING_THREADS = 1


class Draft(NamedTuple):
    """A capture that is ready to be appended."""

    records: Prepared
    when: float
    size: int
    earlier: History
    content: bytes
    change: str
    revisit: bool

    @property
    def page_is_gone(self) -> bool:
        return self.change == GONE and self.earlier.page


class Recorder:
    def __init__(self, me: str, world: World, archive: Archive, feed: Feed, stages: Timers) -> None:
        self.timing, self._timed = stages.timing, stages.timed
        self._me, self._world, self._archive, self._feed = me, world, archive, feed
        self._parsers = trio.CapacityLimiter(PARSING_THREADS)

    async def parse(self, response: Response, job: Callable[[], T]) -> T:
        """Runs and times a job whose cost goes with the size of the decoded body."""
        job = partial(self._timed, "parse", job)
        if response.fits(MAX_INLINE_PARSED_BYTES):
            return await _in_step(job)
        async with self._parsers:
            return await self._world.disk.run(job)

    async def content_digest(self, response: Response) -> bytes:
        if not response.header("content-encoding"):
            return b""
        return await self.parse(response, lambda: content_digest(response))

    async def prepare(
        self,
        response: Response,
        earlier: History = NEVER,
        content: bytes = b"",
        change: str = NEW,
        revisit: bool = False,
    ) -> Draft:
        """A `revisit` refers to the `earlier` capture, and leaves the body out."""
        when, size = self._world.clock() - response.elapsed, len(response.body)
        refers_to = Revisit(earlier.when, earlier.digest) if revisit else None
        job = partial(self._timed, "write", self._archive.prepare, response, when, refers_to)
        made = await (self._world.disk.run if size > MAX_INLINE_BYTES else _in_step)(job)
        return Draft(made, when, size, earlier, content, change, revisit)

    def keep(self, draft: Draft, depth: int, page: bool) -> Place:
        """Gives where the body is.

        The caller marks it done before its next `await`, so that one commit has both.
        """
        serial, offset, _ = self._archive.append(draft.records)
        body = draft.earlier.place if draft.revisit else Place(self._me, serial, offset)
        shown = page or draft.page_is_gone
        self._feed.add(Item(serial, offset, body, draft.size, depth, shown, draft.change))
        return body


async def _in_step(job: Callable[[], T]) -> T:
    await trio.lowlevel.cancel_shielded_checkpoint()
    result = job()
    await trio.lowlevel.cancel_shielded_checkpoint()
    return result
