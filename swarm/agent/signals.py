"""Wakes one task when others have news for it."""

import math

import trio


class Signal:
    """However often it is set, `wait` returns once."""

    def __init__(self) -> None:
        self._event = trio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, deadline: float = math.inf) -> None:
        if deadline == math.inf or self._event.is_set():
            await self._event.wait()
        else:
            with trio.move_on_at(deadline):
                await self._event.wait()
        if self._event.is_set():
            self._event = trio.Event()
