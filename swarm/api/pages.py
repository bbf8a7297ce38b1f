"""A running crawl, as a `with` or an `async with` block holds it.

The cursor moves past a page only when the next is asked for, so a page whose handling was cut
short is delivered again by the next run.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import Any, Self, TypeVar

import trio

from swarm.agent.admin.commands import Outcome
from swarm.agent.admin.statistics import Statistics
from swarm.agent.cluster.seeds import chunks_of
from swarm.agent.output.feed import folder_with
from swarm.agent.visit.capture import MAX_INLINE_BYTES
from swarm.api.job import seeds_of
from swarm.api.page import Page
from swarm.api.portal import Portal
from swarm.api.runner.engine import Engine
from swarm.api.runner.inbox import Entry
from swarm.archive.warc.writer import read_capture
from swarm.errors import UsageError

T = TypeVar("T")


class _Handle:
    """With no `portal`, the engine runs in the caller's own trio loop."""

    def __init__(self, engine: Engine, portal: Portal | None) -> None:
        self._engine, self._portal = engine, portal
        self._given: list[Entry] = []

    def statistics(self) -> Statistics:
        """Of the whole swarm. It is final after the block."""
        if self._portal is None or self._portal.is_current or self._engine.closed:
            return self._engine.statistics()

        async def in_loop() -> Statistics:
            return self._engine.statistics()

        return self._portal.submit(in_loop).result()

    def stop(self) -> None:
        """Ends the fetching. The iteration ends after the pages that are ready."""
        self._soon(self._engine.stop)

    def _soon(self, function: Callable[..., object], *arguments: Any) -> None:
        if self._portal is None:
            function(*arguments)
        elif not self._engine.closed:
            self._portal.soon(function, *arguments)

    def _require_open(self) -> None:
        self._engine.check()
        if self._engine.closed:
            raise UsageError("the crawl is closed: use it inside its `with` block")

    def _advance(self, count: int) -> list[Entry] | None:
        """Moves the cursor, and gives the next entries if they are ready."""
        if not isinstance(count, int) or count < 1:
            raise UsageError(f"a batch holds at least one page, not {count!r}")
        self._require_open()
        if self._given:
            self._soon(self._engine.inbox.done, self._given)
            self._given = []
        return self._engine.inbox.pop(count, short=False)


class Pages(_Handle):
    """Iterates over the pages, as they are committed."""

    _portal: Portal

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Page:
        if not (pages := self._take(1)):
            raise StopIteration
        return pages[0]

    def batches(self, size: int) -> Iterator[list[Page]]:
        """Lists of `size` pages. Only one that ends the crawl's work so far is shorter."""
        return iter(lambda: self._take(size), [])

    def add(self, urls: str | Iterable[str]) -> None:
        """Makes seeds of them, durably."""
        for chunk in chunks_of(seeds_of(urls)):
            self._require_open()
            self._portal.submit(self._engine.add, chunk).result()

    def failures(self) -> list[Outcome]:
        """The URLs that have failed so far, with why."""
        if self._engine.closed:
            return self._engine.failures_when_closed()
        return self._portal.submit(self._engine.failures).result()

    def _take(self, count: int) -> list[Page]:
        entries = self._advance(count)
        while entries is None:
            over = self._portal.submit(self._engine.wait, count).result()
            entries = self._engine.inbox.pop(count, short=over)
        pages = _read(entries)
        self._given = entries
        return pages


class AsyncPages(_Handle):
    """As `Pages`, under trio or asyncio. One task iterates, and cancelling it loses no page."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Page:
        if not (pages := await self._take(1)):
            raise StopAsyncIteration
        return pages[0]

    def batches(self, size: int) -> AsyncIterator[list[Page]]:
        return _Batches(lambda: self._take(size))

    async def add(self, urls: str | Iterable[str]) -> None:
        for chunk in chunks_of(seeds_of(urls)):
            self._require_open()
            await self._call(self._engine.add, chunk)

    async def failures(self) -> list[Outcome]:
        if self._engine.closed:
            return await self._in_thread(self._engine.failures_when_closed)
        return await self._call(self._engine.failures)

    async def _take(self, count: int) -> list[Page]:
        await (asyncio.sleep(0) if self._portal else trio.lowlevel.checkpoint())
        entries = self._advance(count)
        while entries is None:
            over = await self._call(self._engine.wait, count)
            entries = self._engine.inbox.pop(count, short=over)
        try:
            large = sum(entry.item.size for entry in entries) > MAX_INLINE_BYTES
            pages = await self._in_thread(_read, entries) if large else _read(entries)
        except BaseException:
            self._engine.inbox.put_back(entries)
            raise
        self._given = entries
        return pages

    async def _call(self, function: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        if self._portal is None:
            return await function(*arguments)
        return await asyncio.wrap_future(self._portal.submit(function, *arguments))

    async def _in_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        if self._portal is None:
            return await trio.to_thread.run_sync(function, *arguments)
        return await asyncio.to_thread(function, *arguments)


class _Batches:
    """Not a generator, which `break` would leave for the garbage collector to close."""

    def __init__(self, take: Callable[[], Awaitable[list[Page]]]) -> None:
        self._take = take

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[Page]:
        if not (pages := await self._take()):
            raise StopAsyncIteration
        return pages


def _read(entries: list[Entry]) -> list[Page]:
    pages = []
    for member, item in entries:
        agent = member.started
        response = read_capture(folder_with(item.body, agent.folder) or agent.folder, *item.body)
        pages.append(Page(response, item.depth, item.change, agent.settings.user_agent))
    return pages
