"""How the tasks that run a crawl wait for each other, and fail."""

from collections.abc import Callable
from typing import TypeVar, cast

import trio

Error = TypeVar("Error", Exception, BaseException)


class News:
    """Any number of tasks wait, each for its own condition. Whoever changes one calls `set`."""

    def __init__(self) -> None:
        self._event = trio.Event()

    def set(self) -> None:
        event, self._event = self._event, trio.Event()
        event.set()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._event.wait()


def only(error: Error) -> Error:
    """The first error in a group. Any others are what the same cause did to other tasks."""
    while isinstance(error, BaseExceptionGroup):
        error = cast(Error, error.exceptions[0])
    return error
