"""Shares a limited bandwidth evenly between server addresses.

An address has at most one turn waiting for the link, so its downloads divide one share. What an
address does not use goes to the others.
"""

import math
from weakref import WeakValueDictionary

import trio

# The link's time for one turn: a page waits this long for each address that is busy.
TURN_SECONDS = 0.02
MIN_TURN_BYTES = 1024
MAX_TURN_BYTES = 64 * 2**10
# Unused time that may be made up for, since sleeps run over.
BURST_SECONDS = 0.05


class Bandwidth:
    def __init__(self, bytes_per_second: float) -> None:
        self._rate = bytes_per_second
        self.turn_bytes = int(min(max(self._rate * TURN_SECONDS, MIN_TURN_BYTES), MAX_TURN_BYTES))
        self._free_at = -math.inf
        self._queues: WeakValueDictionary[str, trio.StrictFIFOLock] = WeakValueDictionary()

    async def spend(self, address: str, count: int) -> None:
        """Waits until `count` bytes just read from `address` are paid for."""
        queue = self._queues.setdefault(address, trio.StrictFIFOLock())
        while count > 0:
            turn = min(count, self.turn_bytes)
            count -= turn
            async with queue:
                start = max(self._free_at, trio.current_time() - BURST_SECONDS)
                self._free_at = start + turn / self._rate
                await trio.sleep_until(self._free_at)
