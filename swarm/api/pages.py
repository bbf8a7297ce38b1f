"""The iterators over a running crawl's pages, which a `with` or an `async with` block is given.

Delivery is at least once. A page is acknowledged to its agent only when the next one is asked for,
so a page whose handling was cut short is delivered again by the next run. What the program
has followed from the page goes with that acknowledgement, so both are saved or neither is.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import replace
from typing import Any, Self, TypeVar

import trio

from swarm.agent import MAX_INLINE_BYTES, Outcome, Statistics, chunks_of, folder_with
from swarm.api.following import Following
from swarm.api.job import Requests, seeds_of
from swarm.api.portal import Portal
from swarm.api.runner.engine import Engine
from swarm.api.runner.inbox import InboxEntry
from swarm.archive.page.page import Page
from swarm.archive.warc.writer import read_captured_record
from swarm.errors import UsageError
from swarm.web.http.spool import Spool

T = TypeVar("T")


class _BasePages:
    """The part that `Pages` and `AsyncPages` share.

    The engine runs in the `portal`'s thread or, if there is no portal, in the caller's trio loop.
    """

    def __init__(self, engine: Engine, portal: Portal | None) -> None:
        self._engine = engine
        self._portal = portal
        self._delivered: list[InboxEntry] = []  # The caller has these, and may still be at work.
        self._following = Following({}, self._require_open, engine.keyring.encrypt)

    def statistics(self) -> Statistics:
        """Returns the statistics of the whole swarm, which are final after the block."""
        if self._portal is None or self._portal.is_current or self._engine.closed:
            return self._engine.statistics()

        async def in_loop() -> Statistics:
            return self._engine.statistics()

        return self._portal.submit(in_loop).result()

    def stop(self) -> None:
        """Ends the fetching. The iteration ends after the pages that are ready."""
        self._soon(self._engine.stop)

    def _soon(self, function: Callable[..., object], *arguments: Any) -> None:
        """Calls a function on the engine's loop, without waiting for it."""
        if self._portal is None:
            function(*arguments)
        elif not self._engine.closed:
            self._portal.soon(function, *arguments)

    def _require_open(self) -> None:
        self._engine.raise_if_failed()
        if self._engine.closed:
            raise UsageError("the crawl is closed: use it inside its `with` block")

    def _deliver(self, entries: list[InboxEntry], pages: list[Page]) -> list[Page]:
        self._delivered = entries
        by_page = dict(zip(pages, entries, strict=True))
        self._following = Following(by_page, self._require_open, self._engine.keyring.encrypt)
        return pages

    def _advance(self, count: int) -> list[InboxEntry] | None:
        """Acknowledges the last pages, and returns the next entries if they are ready."""
        if not isinstance(count, int) or count < 1:
            raise UsageError(f"a batch holds at least one page, not {count!r}")
        self._require_open()
        if self._delivered:
            self._soon(self._engine.inbox.acknowledge, self._delivered, self._following.close())
            self._delivered = []
        return self._engine.inbox.pop(count, allow_fewer=False)


class Pages(_BasePages):
    """An iterator over a crawl's pages, in the order in which they are committed."""

    _portal: Portal

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Page:
        if not (pages := self._take(1)):
            raise StopIteration
        return pages[0]

    def batches(self, size: int) -> Iterator[list[Page]]:
        """Yields lists of `size` pages. A list is shorter only if the crawl has run out of work."""
        return iter(lambda: self._take(size), [])

    def add(self, urls: Requests) -> int:
        """Adds URLs or `Request`s as seeds. Returns how many were new, once they are on disk."""
        added = 0
        for chunk in chunks_of(seeds_of(urls)):
            self._require_open()
            added += self._portal.submit(self._engine.add, chunk).result()
        return added

    def failures(self) -> list[Outcome]:
        """Returns the URLs that have failed so far, each with its reason."""
        if self._engine.closed:
            return self._engine.failures_when_closed()
        return self._portal.submit(self._engine.failures).result()

    def _take(self, count: int) -> list[Page]:
        entries = self._advance(count)
        while entries is None:
            no_more = self._portal.submit(self._engine.wait_for_pages, count).result()
            entries = self._engine.inbox.pop(count, allow_fewer=no_more)
        return self._deliver(entries, _read(entries))


class AsyncPages(_BasePages):
    """The asynchronous form of `Pages`, for trio or asyncio.

    One task at a time may iterate, and cancelling it loses no page.
    """

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Page:
        if not (pages := await self._take(1)):
            raise StopAsyncIteration
        return pages[0]

    def batches(self, size: int) -> AsyncIterator[list[Page]]:
        return _Batches(lambda: self._take(size))

    async def add(self, urls: Requests) -> int:
        added = 0
        for chunk in chunks_of(seeds_of(urls)):
            self._require_open()
            added += await self._call(self._engine.add, chunk)
        return added

    async def failures(self) -> list[Outcome]:
        if self._engine.closed:
            return await self._in_thread(self._engine.failures_when_closed)
        return await self._call(self._engine.failures)

    async def _take(self, count: int) -> list[Page]:
        # Other tasks get to run even if pages are always ready. Only asyncio needs a portal.
        if self._portal:
            await asyncio.sleep(0)
        else:
            await trio.lowlevel.checkpoint()
        entries = self._advance(count)
        while entries is None:
            no_more = await self._call(self._engine.wait_for_pages, count)
            entries = self._engine.inbox.pop(count, allow_fewer=no_more)
        try:
            large = sum(entry.item.size for entry in entries) > MAX_INLINE_BYTES
            pages = await self._in_thread(_read, entries) if large else _read(entries)
        except BaseException:
            self._engine.inbox.put_back(entries)
            raise
        return self._deliver(entries, pages)

    async def _call(self, function: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        if self._portal is None:
            return await function(*arguments)
        return await asyncio.wrap_future(self._portal.submit(function, *arguments))

    async def _in_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        if self._portal is None:
            return await trio.to_thread.run_sync(function, *arguments)
        return await asyncio.to_thread(function, *arguments)


class _Batches:
    """An asynchronous iterator over batches of pages.

    It is no generator, because `break` would leave one for the garbage collector to close.
    """

    def __init__(self, take: Callable[[], Awaitable[list[Page]]]) -> None:
        self._take = take

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[Page]:
        if not (pages := await self._take()):
            raise StopAsyncIteration
        return pages


def _read(entries: list[InboxEntry]) -> list[Page]:
    """Reads each entry's response back from the WARC file that holds it."""
    pages = []
    for agent, item in entries:
        # The body of an unchanged page may be in an earlier capture, by another agent.
        folder = folder_with(item.body, agent.info.folder) or agent.info.folder
        record = read_captured_record(folder, *item.body)
        if record.kind == "metadata":
            # It is our note that robots.txt bars the page, and no content of the page's.
            record = replace(record, headers=record.headers | {"content-type": ""}, body=Spool())
        dom = item.rendering and read_captured_record(agent.info.folder, *item.rendering)
        page = Page(record, rendering=dom, depth=item.depth, change=item.change)
        if item.requested_url:
            page.set_request(item.requested_url, item.source, item.data)
        pages.append(page)
    return pages
