"""A trio loop in a private thread, for callers that have none."""

import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar, cast

import trio

T = TypeVar("T")


class Portal:
    """A thread that runs trio, with the means to start work in it from other threads.

    It is like AnyIO's `BlockingPortal`. The thread runs until `close` is called.
    """

    def __init__(self) -> None:
        opened: Future[trio.lowlevel.TrioToken] = Future()
        self._closing = trio.Event()
        # A daemon, so that a second Ctrl-C ends the program. What is committed is safe.
        self._thread = threading.Thread(
            target=trio.run, args=(self._main, opened), name="swarm", daemon=True
        )
        self._thread.start()
        self._token = opened.result()

    @property
    def is_current(self) -> bool:
        """Whether the caller is in the portal's thread, where waiting on it would deadlock."""
        return threading.current_thread() is self._thread

    def soon(self, function: Callable[..., object], *arguments: Any) -> None:
        """Calls a plain function in the loop, after all that was asked for before."""
        self._token.run_sync_soon(function, *arguments)

    def submit(self, function: Callable[..., Awaitable[T]], *arguments: Any) -> Future[T]:
        """Starts a task in the loop. It runs to its end: the future cannot be cancelled."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        async def task() -> None:
            try:
                future.set_result(await function(*arguments))
            except trio.Cancelled:
                future.set_exception(RuntimeError("the crawl was closed during this call"))
                raise
            except BaseException as error:  # noqa: BLE001 (The future's owner raises it.)
                future.set_exception(error)

        self.soon(trio.lowlevel.spawn_system_task, task)
        return future

    async def enter(self, manager: AbstractAsyncContextManager[T]) -> T:
        """Enters a context manager until the portal closes. Call it from a submitted task."""

        async def hold(task_status: trio.TaskStatus[T]) -> None:
            async with manager as value:
                task_status.started(value)
                await self._closing.wait()

        return cast(T, await self._nursery.start(hold))

    def close(self) -> None:
        self.soon(self._closing.set)
        self._thread.join()

    async def _main(self, opened: Future[trio.lowlevel.TrioToken]) -> None:
        async with trio.open_nursery() as self._nursery:
            opened.set_result(trio.lowlevel.current_trio_token())
            await self._closing.wait()
