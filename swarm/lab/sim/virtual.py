"""Runs trio in virtual time, in an order of tasks that a seed decides, and freezes some of them.

This is the only module that reaches into trio's scheduler.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import trio
from trio.testing import MockClock

T = TypeVar("T")

_scheduler: Any = trio._core._run
_process: ContextVar["Process | None"] = ContextVar("process", default=None)


def run_virtually(main: Callable[[], Awaitable[T]], seed: int) -> T:
    """Trio shuffles its tasks, and only its own test hook can seed that."""
    was_deterministic = _scheduler._ALLOW_DETERMINISTIC_SCHEDULING
    state = _scheduler._r.getstate()
    _scheduler._ALLOW_DETERMINISTIC_SCHEDULING = True
    _scheduler._r.seed(seed)
    try:
        return trio.run(main, clock=MockClock(autojump_threshold=0))
    finally:
        _scheduler._ALLOW_DETERMINISTIC_SCHEDULING = was_deterministic
        _scheduler._r.setstate(state)


class Process(trio.abc.Instrument):
    """A task and all that it starts, which can be frozen together as SIGSTOP freezes a process.

    Time goes on meanwhile. A task whose timer runs out or whose message arrives is taken off the
    scheduler's run queue, and put back by `thaw`.
    """

    def __init__(self) -> None:
        self.frozen = False
        self._held: list[trio.lowlevel.Task] = []

    def enter(self) -> None:
        """Makes the current task, and those that it will start, part of this process."""
        _process.set(self)

    def freeze(self) -> None:
        if not self.frozen:
            self.frozen = True
            trio.lowlevel.add_instrument(self)

    def thaw(self) -> None:
        if self.frozen:
            self.frozen = False
            trio.lowlevel.remove_instrument(self)
            _run_queue().extend(self._held)
            self._held.clear()

    def task_scheduled(self, task: trio.lowlevel.Task) -> None:
        if task.context.get(_process) is self:
            _run_queue().remove(task)
            self._held.append(task)


@asynccontextmanager
async def outside_process() -> AsyncIterator[None]:
    """Runs a block that stands for another machine, such as a web server, and so never freezes."""
    process = _process.get()
    token = _process.set(None)
    try:
        yield
    finally:
        _process.reset(token)
        if process and process.frozen:
            await trio.lowlevel.cancel_shielded_checkpoint()


def _run_queue() -> Any:
    return _scheduler.GLOBAL_RUN_CONTEXT.runner.runq
