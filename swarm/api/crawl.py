"""Checks the arguments of `swarm.crawl()`, and runs an engine for as long as a `with` block lasts.

Under trio the engine runs in the caller's loop. For a plain script or asyncio, it runs in a thread
of its own, behind a `Portal`.
"""

import asyncio
import contextvars
import gc
import inspect
import logging
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, NoReturn

import httpx
import trio

from swarm.agent import Statistics
from swarm.agent.launch import NeededLink
from swarm.agent.settings import EVERY_OPTION
from swarm.agent.world import Web
from swarm.api.job import Job, Seeds, make_job
from swarm.api.options import as_keywords
from swarm.api.pages import AsyncPages, Pages
from swarm.api.portal import Portal
from swarm.api.runner.engine import Engine
from swarm.errors import SwarmError, UsageError, nearest
from swarm.web.extract.anchors import Link
from swarm.web.net.dns import Resolver

__all__ = ["AsyncPages", "Crawl", "Pages", "make_crawl"]

log = logging.getLogger(__name__)

# The keywords that only a program can give, and what each is for.
PYTHON_ONLY = {
    "follow": "False for no automatic links, or a function from a link to a bool.",
    "priority": "A function from a link to a number. The greatest goes first.",
    "accept": "A function from a page to a bool. False backs off, and tries the URL again.",
    "responses": "Yield the pages, or all: requisites, redirects, errors and robots.txt too.",
    "transport": "An httpx transport that works under trio, in place of Swarm's own.",
    "resolver": "An async function from a host name to its addresses.",
    "secret": "The swarm's secret, in place of SWARM_SECRET or secret_file=.",
}


def make_crawl(
    seeds: Seeds = (),
    *,
    follow: Any = None,
    priority: Any = None,
    accept: Any = None,
    responses: str = "pages",
    transport: httpx.AsyncBaseTransport | None = None,
    resolver: Resolver | None = None,
    secret: str | None = None,
    **options: Any,
) -> "Crawl":
    """Checks the arguments that `swarm.crawl` was given."""
    for name in options.keys() - EVERY_OPTION.keys():
        guess = nearest(name, [*EVERY_OPTION, *PYTHON_ONLY])
        raise UsageError(f"crawl() has no keyword {name!r}" + (f": try {guess!r}" if guess else ""))
    if responses not in ("pages", "all"):
        raise UsageError(f"responses= is 'pages' or 'all', not {responses!r}")
    if isinstance(follow, bool):
        follow = None if follow else _completes_page
    _check_function("follow", follow, "a link to a bool, or False")
    _check_function("priority", priority, "a link to a number")
    _check_function("accept", accept, "a page to a bool")
    if not isinstance(transport, httpx.AsyncBaseTransport | None):
        raise UsageError("transport= takes an httpx.AsyncBaseTransport")
    if not (resolver is None or callable(resolver)):
        raise UsageError("resolver= takes an async function from a host name to its addresses")
    if not isinstance(secret, str | None) or secret == "":
        raise UsageError("secret= takes the swarm's secret as text")
    with _naming_keywords():
        job = make_job(
            seeds,
            (),
            options,
            web=Web(transport, resolver),
            follow=follow,
            priority=priority,
            accept=accept,
            feed=responses,
            secret=secret,
        )
    return Crawl(job)


def _completes_page(link: Link) -> bool:
    return link.kind == "redirect" or isinstance(link, NeededLink)


def _check_function(name: str, given: object, takes: str) -> None:
    if given is not None and (not callable(given) or inspect.iscoroutinefunction(given)):
        raise UsageError(f"{name}= takes a plain function from {takes}")


@contextmanager
def _naming_keywords() -> Iterator[None]:
    """Has an error name the keyword that the program wrote, where it names a flag."""
    try:
        yield
    except SwarmError as error:
        error.args = (as_keywords(str(error)),)
        raise


class Crawl:
    """The context manager that runs a crawl. However its block is left, all is saved and sealed."""

    def __init__(self, job: Job) -> None:
        self._engine = Engine(job)
        self._seeds = [seed.url for seed in job.named]
        self._portal: Portal | None = None
        self._entered = False

    def __iter__(self) -> NoReturn:
        raise UsageError("a crawl runs in a block: `with swarm.crawl(...) as pages:`")

    __aiter__ = __iter__

    def __enter__(self) -> Pages:
        self._begin(under_trio=False)
        assert self._portal
        try:
            self._portal.submit(self._start).result()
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
                await asyncio.wrap_future(self._portal.submit(self._start))
            else:
                await self._start()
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

    async def _start(self) -> None:
        with _naming_keywords():
            await self._engine.start()
        setup, seeds = self._engine.setup, self._seeds
        start = f" from {seeds[0]}{' and more' if seeds[1:] else ''}" if seeds else ""
        log.info("Crawling%s into %s.", start, setup.out or "a temporary folder")

    def _log_end(self, final: Statistics) -> None:
        text = "The crawl has ended (%s): %d pages, %d failed and %d queued, in %.1f s."
        log.info(text, final.ended, final.pages, final.failed, final.queued, final.seconds)
        reasons = {**final.failures, **final.skipped}
        if reasons and not final.pages:
            why = ", ".join(f"{reason} ({count})" for reason, count in reasons.items())
            log.warning("No seed could be fetched: %s.", why)

    def _end(self, kind: type[BaseException] | None) -> None:
        if self._portal:
            self._portal.close()
        # An agent's parts refer to each other, so only the garbage collector can free them. Left to
        # itself in a large program, it would not look at them for dozens of crawls.
        gc.collect()
        if self._engine.final:
            self._log_end(self._engine.final)
        if kind is None:
            with _naming_keywords():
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
