"""Shares a limited bandwidth evenly between server addresses.

This is round-robin fair queueing. Bytes are paid for in quanta, and an address has at most one
quantum waiting, so its downloads divide one share. What an address does not use goes to the others.
"""

import math
from weakref import WeakValueDictionary

import trio

# How long one quantum takes at the full rate. A page waits this long for each busy address.
QUANTUM_SECONDS = 0.02
MIN_QUANTUM_BYTES = 1024
MAX_QUANTUM_BYTES = 64 * 2**10
# Unused time that may be made up for, since sleeps run over.
BURST_SECONDS = 0.05


class Bandwidth:
    """A rate limiter for all downloads together."""

    def __init__(self, bytes_per_second: float) -> None:
        self._rate = bytes_per_second
        quantum = int(self._rate * QUANTUM_SECONDS)
        self.quantum_bytes = min(max(quantum, MIN_QUANTUM_BYTES), MAX_QUANTUM_BYTES)
        self._free_at = -math.inf  # When all the quanta granted so far will have been paid for.
        self._queues: WeakValueDictionary[str, trio.StrictFIFOLock] = WeakValueDictionary()

    async def spend(self, address: str, count: int) -> None:
        """Waits until `count` bytes just read from `address` are paid for."""
        queue = self._queues.setdefault(address, trio.StrictFIFOLock())
        while count > 0:
            quantum = min(count, self.quantum_bytes)
            count -= quantum
            async with queue:
                start = max(self._free_at, trio.current_time() - BURST_SECONDS)
                self._free_at = start + quantum / self._rate
                await trio.sleep_until(self._free_at)
