"""Puts a response into the archive, and tells the caller's feed where it is."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import trio

from swarm.agent.feed import Feed, Item
from swarm.agent.stages import Stages
from swarm.agent.world import World
from swarm.archive.writer import Archive, Capture, Prepared
from swarm.web.response import Response

T = TypeVar("T")

# Work on more than this goes to a thread. It takes 3 ms to compress that much,
MAX_INLINE_BYTES = 2**19
# and 2 ms to parse this much once decoded, or 60 ms if it is made to be slow.
MAX_INLINE_PARSED_BYTES = 2**18
# Parsing holds the interpreter and up to 150 MB, so more threads would only add to the memory.
PARSING_THREADS = 1


class Recorder:
    def __init__(self, world: World, archive: Archive, feed: Feed, stages: Stages) -> None:
        self.timing, self._timed = stages.timing, stages.timed
        self._world, self._archive, self._feed = world, archive, feed
        self._parsers = trio.CapacityLimiter(PARSING_THREADS)

    async def parse(self, response: Response, job: Callable[[], T]) -> T:
        """Runs and times a job whose cost goes with the size of the decoded body."""
        if response.fits(MAX_INLINE_PARSED_BYTES):
            return self._timed("parse", job)
        async with self._parsers:
            return await self._world.disk.run(self._timed, "parse", job)

    async def prepare(self, response: Response) -> Prepared:
        when = self._world.clock() - response.elapsed
        job = partial(self._timed, "write", self._archive.prepare, response, when)
        return await self._world.disk.run(job) if len(response.body) > MAX_INLINE_BYTES else job()

    def keep(self, response: Response, prepared: Prepared, depth: int, page: bool) -> Capture:
        """The caller marks it done before its next `await`, so that one commit has both."""
        capture = self._archive.append(prepared)
        self._feed.add(Item(capture.serial, capture.offset, len(response.body), depth, page))
        return capture
