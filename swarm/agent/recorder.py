"""Puts a response into the archive, and tells the caller's feed where it is."""

from collections.abc import Callable
from typing import TypeVar

from swarm.agent.feed import Feed, Item
from swarm.agent.stages import Stages
from swarm.agent.world import World
from swarm.archive.writer import Archive, Capture, Prepared
from swarm.web.response import Response

T = TypeVar("T")

# Work on a larger body goes to a thread: a megabyte takes 5 ms to compress and more to parse.
MAX_INLINE_BYTES = 2**19


class Recorder:
    def __init__(self, world: World, archive: Archive, feed: Feed, stages: Stages) -> None:
        self.timing = stages.timing
        self._world, self._archive, self._feed = world, archive, feed

    async def work(self, stage: str, response: Response, job: Callable[[], T]) -> T:
        """Runs and times a job whose cost goes with the response's size."""
        with self.timing(stage):
            large = len(response.body) > MAX_INLINE_BYTES
            return await self._world.disk.run(job) if large else job()

    async def prepare(self, response: Response) -> Prepared:
        when = self._world.clock() - response.elapsed
        return await self.work("write", response, lambda: self._archive.prepare(response, when))

    def keep(self, response: Response, prepared: Prepared, depth: int, page: bool) -> Capture:
        """The caller marks it done before its next `await`, so that one commit has both."""
        capture = self._archive.append(prepared)
        self._feed.add(Item(capture.serial, capture.offset, depth, page))
        return capture
