"""The message bus in virtual time: the same seed gives the same run.

There is no task here. Sending works out when the message arrives and puts it in the receiver's
heap, and the receiver sleeps until the earliest. Like TCP, a lane keeps its order, unless
`reordering` or `duplication` says otherwise.
"""

import heapq
import itertools
import math
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import trio

from swarm.errors import SwarmError, UsageError
from swarm.exchange.bus import LINGER_SECONDS, Bus, Lane, Trouble, check_size, has_room
from swarm.exchange.endpoints import join_address, split_address

# A repeated or reordered message comes up to so much later: longer than a heartbeat's interval.
MAX_STRAGGLE_SECONDS = 2.0
_FIRST_FREE_PORT = 49152

Observer = Callable[[str, str, Lane, bytes], None]


@dataclass(frozen=True, slots=True)
class Conditions:
    """The quality of the path between two addresses, in seconds and in bytes a second."""

    latency: float = 0.001
    jitter: float = 0.0
    """Up to so much is added to each message's latency."""
    bandwidth: float = math.inf
    """This limits the bulk lane. At 0, messages wait until it is raised."""
    control_bandwidth: float = math.inf
    loss: float = 0.0
    duplication: float = 0.0
    reordering: float = 0.0
    cut: bool = False

    def __post_init__(self) -> None:
        if not all(0 <= share <= 1 for share in (self.loss, self.duplication, self.reordering)):
            raise UsageError("loss, duplication and reordering are shares, from 0 to 1")
        if min(self.latency, self.jitter, self.bandwidth, self.control_bandwidth) < 0:
            raise UsageError("latency, jitter and bandwidth cannot be negative")


@dataclass(slots=True)
class Traffic:
    """Counts of what was given to `send`, whatever became of it."""

    messages: int = 0
    bytes: int = 0
    overflowed: int = 0
    """Messages dropped because the lane's queue was full."""


@dataclass(slots=True)
class _Message:
    """One message on its way to a receiver."""

    payload: bytes
    receiver: "_SimulatedBus"
    pair: "_Pair"
    cuts: int
    """The pair's count of cuts when it was sent: a later cut loses it."""
    leaves: float = math.inf
    """When its last byte leaves the sender."""
    schedule: int = 0
    """A version number. Raising it cancels the arrivals that are in the receiver's heap."""


class _LaneQueue:
    """The messages that have yet to leave on one lane. The first is being sent."""

    def __init__(self) -> None:
        self.queue: deque[_Message] = deque()
        self.queued_bytes = 0
        self.last_arrival = 0.0
        self.traffic = Traffic()

    def advance(self, now: float) -> None:
        while self.queue and self.queue[0].leaves <= now:
            self.queued_bytes -= len(self.queue.popleft().payload)

    def take_queue(self, now: float) -> list[_Message]:
        """Empties the queue, and calls off its arrivals."""
        self.advance(now)
        messages = list(self.queue)
        self.queue.clear()
        self.queued_bytes = 0
        for message in messages:
            message.schedule += 1
        return messages


class _Pair:
    """One direction between two addresses."""

    def __init__(self, conditions: Conditions, random: Random) -> None:
        self.conditions = conditions
        self.cuts = 0
        self.lane_queues = (_LaneQueue(), _LaneQueue())
        self._random = random

    def carry(self, lane: Lane, payload: bytes, receiver: "_SimulatedBus") -> None:
        now = trio.current_time()
        lane_queue = self.lane_queues[lane]
        lane_queue.advance(now)
        if has_room(len(lane_queue.queue), lane_queue.queued_bytes, payload):
            self._enqueue(lane, _Message(payload, receiver, self, self.cuts), now)
        else:
            lane_queue.traffic.overflowed += 1

    def change(self, changes: dict[str, Any]) -> None:
        old_rates = [self._rate(lane) for lane in Lane]
        self.conditions = replace(self.conditions, **changes)
        if self.conditions.cut:
            self.cuts += 1
        for lane, lane_queue, old_rate in zip(Lane, self.lane_queues, old_rates, strict=True):
            if lane_queue.queue and (self.conditions.cut or self._rate(lane) != old_rate):
                now = trio.current_time()
                lane_queue.advance(now)
                if lane_queue.queue:
                    self._requeue(lane, old_rate, now)

    def _requeue(self, lane: Lane, old_rate: float, now: float) -> None:
        """Times the waiting messages again at the new rate, or drops them if the path is cut."""
        lane_queue = self.lane_queues[lane]
        first, *others = lane_queue.take_queue(now)
        lane_queue.last_arrival = min(lane_queue.last_arrival, now + self.conditions.latency)
        if not self.conditions.cut:
            unsent = (first.leaves - now) * old_rate if old_rate else None
            self._enqueue(lane, first, now, unsent)
            for message in others:
                self._enqueue(lane, message, now)

    def _rate(self, lane: Lane) -> float:
        if lane == Lane.CONTROL:
            return self.conditions.control_bandwidth
        return self.conditions.bandwidth

    def _enqueue(
        self, lane: Lane, message: _Message, now: float, unsent: float | None = None
    ) -> None:
        """Schedules a message's arrival. `unsent` is what is left of one that is partly sent."""
        lane_queue = self.lane_queues[lane]
        path = self.conditions
        chance = self._random.random
        rate = self._rate(lane)
        size = len(message.payload) if unsent is None else unsent
        starts = lane_queue.queue[-1].leaves if lane_queue.queue else now
        message.leaves = starts + size / rate if rate else math.inf
        if message.leaves > now:
            lane_queue.queue.append(message)
            lane_queue.queued_bytes += len(message.payload)
        if message.leaves == math.inf or (path.loss and chance() < path.loss):
            return
        arrives = message.leaves + path.latency
        if path.jitter:
            arrives += path.jitter * chance()
        arrives = lane_queue.last_arrival = max(arrives, lane_queue.last_arrival)
        if path.duplication and chance() < path.duplication:
            message.receiver.expect(message, arrives + MAX_STRAGGLE_SECONDS * chance())
        if path.reordering and chance() < path.reordering:
            arrives += MAX_STRAGGLE_SECONDS * chance()
        message.receiver.expect(message, arrives)


class Network:
    """The simulated agents' network. Keywords are the `Conditions` that every pair starts with."""

    def __init__(self, random: Random, **conditions: Any) -> None:
        self.observers: list[Observer] = []
        """Each is called with the source, target, lane and payload of every send."""
        self._random = random
        self._default = Conditions(**conditions)
        self._changes: list[tuple[str | None, str | None, dict[str, Any]]] = []
        self._pairs: dict[tuple[str, str], _Pair] = {}
        self._buses: dict[str, _SimulatedBus] = {}

    @asynccontextmanager
    async def open_bus(self, address: str, secret: str = "") -> AsyncIterator[Bus]:
        """Port 0 picks a free one. What was on its way to a bus that closes is lost."""
        host, port = split_address(address)
        if port == 0:
            free = (join_address(host, port) for port in itertools.count(_FIRST_FREE_PORT))
            address = next(address for address in free if address not in self._buses)
        if address in self._buses:
            raise SwarmError(f"cannot listen on {address}: the port is in use")
        bus = self._buses[address] = _SimulatedBus(self, address, secret)
        try:
            yield bus
        finally:
            del self._buses[address]
            bus.close()

    def set(self, source: str | None = None, target: str | None = None, **changes: Any) -> None:
        """Changes the `Conditions` from `source` to `target`, at once; None stands for anyone."""
        replace(self._default, **changes)  # Refuses a bad value even if no pair exists yet.
        if source is not None and target is not None:
            self._pair(source, target).change(changes)
            return
        self._changes.append((source, target, changes))
        for (sender, receiver), pair in self._pairs.items():
            if source in (None, sender) and target in (None, receiver):
                pair.change(changes)

    def cut(self, side: Iterable[str], other_side: Iterable[str], *, one_way: bool = False) -> None:
        """Loses all that `side` sends to `other_side`, and the reverse unless `one_way`."""
        for source, target in itertools.product(side, other_side):
            self.set(source, target, cut=True)
            if not one_way:
                self.set(target, source, cut=True)

    def heal(self) -> None:
        """Mends every cut."""
        self.set(cut=False)

    def conditions(self, source: str, target: str) -> Conditions:
        return self._pair(source, target).conditions

    def traffic(
        self, source: str | None = None, target: str | None = None, lane: Lane | None = None
    ) -> Traffic:
        """The sum over the pairs and lanes named; None stands for all."""
        total = Traffic()
        for (sender, receiver), pair in self._pairs.items():
            if source in (None, sender) and target in (None, receiver):
                for lane_queue in pair.lane_queues if lane is None else [pair.lane_queues[lane]]:
                    total.messages += lane_queue.traffic.messages
                    total.bytes += lane_queue.traffic.bytes
                    total.overflowed += lane_queue.traffic.overflowed
        return total

    def _pair(self, source: str, target: str) -> _Pair:
        pair = self._pairs.get((source, target))
        if pair is None:
            pair = self._pairs[source, target] = _Pair(self._default, self._random)
            for sender, receiver, changes in self._changes:
                if sender in (None, source) and receiver in (None, target):
                    pair.change(changes)
        return pair


class _SimulatedBus:
    """One agent's end of the simulated network. It meets the `Bus` protocol."""

    def __init__(self, network: Network, address: str, secret: str) -> None:
        self.address = address
        self._network = network
        self._secret = secret
        self._troubles: dict[str, Trouble | None] = {}
        # A heap of arrival time, order of sending, the message's `schedule` then, and the message.
        self._arrivals: list[tuple[float, int, int, _Message]] = []
        self._order = itertools.count()
        self._sleep: trio.CancelScope | None = None
        self._closed = False

    def send(self, address: str, lane: Lane, payload: bytes) -> None:
        check_size(payload)
        if self._closed:
            return
        for observer in self._network.observers:
            observer(self.address, address, lane, payload)
        pair = self._network._pair(self.address, address)
        traffic = pair.lane_queues[lane].traffic
        traffic.messages += 1
        traffic.bytes += len(payload)
        receiver = self._network._buses.get(address)
        if receiver is None or pair.conditions.cut:
            self._troubles[address] = "unreachable"
        elif receiver._secret != self._secret:
            self._troubles[address] = "secret"
        else:
            self._troubles[address] = None
            pair.carry(lane, payload, receiver)

    async def receive(self) -> bytes:
        arrivals = self._arrivals
        if arrivals and arrivals[0][0] <= trio.current_time():
            await trio.lowlevel.checkpoint()
        else:
            await self._until_arrival()
        while True:
            _, _, schedule, message = heapq.heappop(arrivals)
            if schedule == message.schedule and message.cuts == message.pair.cuts:
                return message.payload
            await self._until_arrival()

    def trouble(self, address: str) -> Trouble | None:
        return self._troubles.get(address)

    def drop(self, address: str) -> None:
        if address in self._troubles:
            del self._troubles[address]
            last_chance = trio.current_time() + LINGER_SECONDS
            for lane_queue in self._network._pair(self.address, address).lane_queues:
                if lane_queue.take_queue(last_chance):
                    lane_queue.last_arrival = min(lane_queue.last_arrival, last_chance)

    def close(self) -> None:
        self._closed = True
        for address in list(self._troubles):
            self.drop(address)

    def expect(self, message: _Message, when: float) -> None:
        heapq.heappush(self._arrivals, (when, next(self._order), message.schedule, message))
        if self._sleep is not None and when < self._sleep.deadline:
            self._sleep.deadline = when

    async def _until_arrival(self) -> None:
        deadline = self._arrivals[0][0] if self._arrivals else math.inf
        try:
            with trio.CancelScope(deadline=deadline) as self._sleep:
                await trio.sleep_forever()
        finally:
            self._sleep = None
