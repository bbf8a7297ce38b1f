"""`swarm.crawl()`: checks its arguments, and runs an engine for as long as a `with` block lasts.

Under trio the engine runs in the caller's loop. For a plain script or asyncio, it runs in a thread
of its own, behind a `Portal`.
"""

import asyncio
import contextvars
import gc
import inspect
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Literal, NoReturn, ParamSpec

import httpx
import trio

from swarm.agent.settings import Settings, Setup
from swarm.agent.world import Web
from swarm.api.job import Job, Seeds, make_job
from swarm.api.pages import AsyncPages, Pages
from swarm.api.portal import Portal
from swarm.api.runner.engine import Engine
from swarm.errors import SwarmError, UsageError, nearest
from swarm.web.extract.anchors import Link
from swarm.web.net.dns import Resolver

__all__ = ["AsyncPages", "Crawl", "Pages", "crawl"]

P = ParamSpec("P")


@dataclass(frozen=True)
class _Keywords(Settings, Setup):
    """The signature of `crawl`: every option, and what only a program can give."""

    seeds: Seeds = ()
    _: KW_ONLY
    follow: Callable[[Link], bool] | None = None
    priority: Callable[[Link], float] | None = None
    responses: Literal["pages", "all"] = "pages"
    transport: httpx.AsyncBaseTransport | None = None
    resolver: Resolver | None = None
    secret: str | None = None


def _signed_as(
    model: Callable[P, object],
) -> Callable[[Callable[..., "Crawl"]], Callable[P, "Crawl"]]:
    """Gives a function the parameters of `model`, for type checkers, editors and `help()`."""

    def sign(function: Any) -> Any:
        function.__signature__ = inspect.signature(model).replace(return_annotation="Crawl")
        return function

    return sign


@_signed_as(_Keywords)
def crawl(
    seeds: Seeds = (),
    *,
    follow: Callable[[Link], bool] | None = None,
    priority: Callable[[Link], float] | None = None,
    responses: str = "pages",
    transport: httpx.AsyncBaseTransport | None = None,
    resolver: Resolver | None = None,
    secret: str | None = None,
    **options: Any,
) -> "Crawl":
    """Crawls while a `with` or `async with` block runs, which iterates over the pages.

        with swarm.crawl("https://example.org", max_pages=100) as pages:
            for page in pages:
                print(page.url, len(page.links))

    `seeds` is a URL, an iterable of them, or the `Path` of a list. The keywords are the options
    of `swarm crawl`. Without `out`, nothing is left on disk.
    """
    names = [each.name for each in fields(_Keywords)]
    for name in options.keys() - names:
        guess = nearest(name, names)
        raise UsageError(f"crawl() has no keyword {name!r}" + (f": try {guess!r}" if guess else ""))
    if responses not in ("pages", "all"):
        raise UsageError(f"responses= is 'pages' or 'all', not {responses!r}")
    for name, given, kind in (("follow", follow, "bool"), ("priority", priority, "number")):
        if given is not None and (not callable(given) or inspect.iscoroutinefunction(given)):
            raise UsageError(f"{name}= takes a plain function from a link to a {kind}")
    if not isinstance(transport, httpx.AsyncBaseTransport | None):
        raise UsageError("transport= takes an httpx.AsyncBaseTransport")
    if not isinstance(secret, str | None) or secret == "":
        raise UsageError("secret= takes the swarm's secret as text")
    job = make_job(
        seeds,
        (),
        options,
        web=Web(transport, resolver),
        follow=follow,
        priority=priority,
        feed=responses,
        secret=secret,
    )
    return Crawl(job)


class Crawl:
    """The context manager that runs a crawl. However its block is left, all is saved and sealed."""

    def __init__(self, job: Job) -> None:
        self._engine = Engine(job)
        self._portal: Portal | None = None
        self._entered = False

    def __iter__(self) -> NoReturn:
        raise UsageError("a crawl runs in a block: `with swarm.crawl(...) as pages:`")

    __aiter__ = __iter__

    def __enter__(self) -> Pages:
        self._begin(under_trio=False)
        assert self._portal
        try:
            self._portal.submit(self._engine.start).result()
        except BaseException as error:
            self.__exit__(type(error))
            raise
        return Pages(self._engine, self._portal)

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        assert self._portal
        hurry = kind is not None
        self._portal.submit(self._engine.close, hurry).result()
        self._end(kind)

    async def __aenter__(self) -> AsyncPages:
        self._begin(under_trio=trio.lowlevel.in_trio_task())
        try:
            if self._portal:
                await asyncio.wrap_future(self._portal.submit(self._engine.start))
            else:
                await self._engine.start()
        except BaseException as error:
            await self.__aexit__(type(error))
            raise
        return AsyncPages(self._engine, self._portal)

    async def __aexit__(self, kind: type[BaseException] | None, *details: object) -> None:
        hurry = kind is not None
        try:
            if self._portal:
                await _despite_cancellation(self._portal.submit(self._engine.close, hurry))
            else:
                await self._engine.close(hurry)
        except asyncio.CancelledError as error:
            self._end(type(error))
            raise
        self._end(kind)

    def _begin(self, under_trio: bool) -> None:
        if self._entered:
            raise UsageError("a crawl runs once: call swarm.crawl again to resume it")
        self._entered = True
        if under_trio:
            # A nursery around the block would wrap the caller's own errors in an exception group,
            # and cancel the engine before it has saved. A system task does neither.
            trio.lowlevel.spawn_system_task(self._engine.run, context=contextvars.copy_context())
        else:
            self._portal = Portal()
            self._portal.submit(self._engine.run)

    def _end(self, kind: type[BaseException] | None) -> None:
        if self._portal:
            self._portal.close()
        # An agent's parts refer to each other, so only the garbage collector can free them. Left to
        # itself in a large program, it would not look at them for dozens of crawls.
        gc.collect()
        if kind is None:
            self._engine.raise_if_failed()
            _, left = self._engine.upload_counts()
            if left:
                raise SwarmError(f"WARC files not uploaded: {left}. Resume the crawl to send them")


async def _despite_cancellation(future: Future[None]) -> None:
    """Waits for the future under asyncio, and puts off any cancellation until it is done."""
    waiting = asyncio.wrap_future(future)
    cancelled = None
    while not waiting.done():
        try:
            await asyncio.shield(waiting)
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled
