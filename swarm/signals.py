"""The two ways in which one part tells another that something has happened.

A `Signal` wakes a task, which then looks for itself at what has changed. An `Event` calls its
listeners at once, with the details. A part is handed what it must wake, or listen to, by its
constructor, so it cannot be built with a connection missing.
"""

import math
from collections.abc import Callable
from typing import Generic, TypeVarTuple

import trio

Details = TypeVarTuple("Details")


class Signal:
    """A wake-up call for tasks: a condition variable that also remembers a call nobody heard.

    Whoever changes something calls `set`, which is cheap and never blocks. The one task that does
    the resulting work loops on `wait`. Any number of other tasks may wait in `until`.
    """

    __slots__ = ("_is_set", "_sleepers")

    def __init__(self) -> None:
        self._is_set = False
        self._sleepers: trio.Event | None = None

    def set(self) -> None:
        self._is_set = True
        if self._sleepers is not None:
            self._sleepers.set()
            self._sleepers = None

    async def wait(self, deadline: float = math.inf) -> None:
        """Returns once `set` has been called since the last `wait`, or at the deadline.

        However many calls there were, they wake the task once. The deadline is on trio's clock.
        """
        if self._is_set:
            await trio.lowlevel.checkpoint()
        elif deadline == math.inf:
            await self._next_set()
        else:
            with trio.move_on_at(deadline):
                await self._next_set()
        self._is_set = False

    async def until(self, condition: Callable[[], object]) -> None:
        """Returns once the condition holds. It is tested now, and after each `set`."""
        while not condition():
            await self._next_set()

    async def _next_set(self) -> None:
        if self._sleepers is None:
            self._sleepers = trio.Event()
        await self._sleepers.wait()


class Event(Generic[*Details]):
    """A list of listeners to one kind of happening: the observer pattern.

    `Event[Record]` passes a record to each listener, and `Event[()]` passes nothing. Listeners run
    inside `emit`, in the order in which they subscribed, so what they write lands in the same
    commit as the change that they are told of.
    """

    __slots__ = ("_listeners",)

    def __init__(self, *listeners: Callable[[*Details], object]) -> None:
        self._listeners = list(listeners)

    def subscribe(self, listener: Callable[[*Details], object]) -> None:
        self._listeners.append(listener)

    def emit(self, *details: *Details) -> None:
        for listener in self._listeners:
            listener(*details)
