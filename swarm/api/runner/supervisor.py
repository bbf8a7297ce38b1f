"""Runs the agents of one folder, from their start until they are closed, and restarts the dead."""

import logging
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from functools import partial

import trio

from swarm.agent.admin.statistics import Statistics
from swarm.api.folder import Folder
from swarm.api.news import News, only
from swarm.api.runner.inbox import Inbox
from swarm.api.runner.local import Member, Order, open_local
from swarm.api.runner.plan import Seat, Seating
from swarm.api.runner.process import Died, open_child
from swarm.errors import SwarmError

log = logging.getLogger(__name__)

# An agent that dies this often within a minute has a fault that no restart will mend.
MAX_DEATHS = 10
DEATHS_SECONDS = 60.0
RESTART_SECONDS = 0.5
# Once one agent has finished the crawl, the rest do within moments, or have missed the verdict.
STRAGGLER_SECONDS = 3.0

TERMINATION = ("complete", "limit")


class Crew:
    def __init__(self, seating: Seating, folder: Folder, inbox: Inbox | None, news: News) -> None:
        self.seats, self.lead, self.before = seating.seats, seating.lead, seating.before
        self.stopping = self._hurried = self._closing = False
        self._seating, self._folder, self._inbox, self._news = seating, folder, inbox, news
        self._joining: dict[Seat, trio.CancelScope] = {}
        self._latest: Statistics | None = None

    @property
    def started(self) -> bool:
        return all(seat.started or seat.withdrawn for seat in self.seats)

    @property
    def finished(self) -> bool:
        return all(seat.final or seat.withdrawn for seat in self.seats)

    @property
    def drained(self) -> bool:
        return self.finished and all(seat.drained or seat.withdrawn for seat in self.seats)

    @property
    def verdict(self) -> Statistics | None:
        """The last statistics of an agent that has seen the crawl end."""
        seats = (seat for seat in self.seats if seat.started and not seat.started.stays)
        return next((s.final for s in seats if s.final and s.final.ended in TERMINATION), None)

    def members(self) -> Iterator[Member]:
        """Those that are there now, the best informed first."""
        seats = sorted(self.seats, key=lambda seat: (seat.final is not None, seat.surplus))
        return (seat.member for seat in seats if seat.member)

    def statistics(self) -> Statistics | None:
        finals = (seat.final for seat in self.seats if seat.final and self.finished)
        live = (member.statistics() for member in self.members())
        self._latest = self.verdict or next(finals, None) or next(live, self._latest)
        return self._latest

    def stop(self, hurry: bool = False) -> None:
        self.stopping = True
        self._hurried |= hurry
        for scope in self._joining.values():
            scope.cancel()
        self._news.set()

    def close(self) -> None:
        self._closing = True
        self.stop()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for seat in self.seats:
                nursery.start_soon(self._keep, seat)
            await self._news.until(lambda: self.verdict or self.stopping)
            with trio.move_on_after(STRAGGLER_SECONDS):
                await self._news.until(lambda: all(s.final or not s.started for s in self.seats))
            self.stop()

    async def _keep(self, seat: Seat) -> None:
        deaths: list[float] = []
        while True:
            try:
                return await self._run_once(seat)
            except Exception as group:
                cause = only(group)
                vanished = seat.started and not (seat.folder / "state").exists()
                if not (isinstance(cause, Died) or (vanished and self._seating.in_children)):
                    raise
            now = trio.current_time()
            deaths = [then for then in deaths if then > now - DEATHS_SECONDS] + [now]
            if len(deaths) >= MAX_DEATHS:
                raise SwarmError(
                    f"{seat.folder.name} keeps dying (last: {cause}): check memory, then resume"
                )
            seat.final, seat.drained = None, False
            await trio.sleep(RESTART_SECONDS)
            if not self.stopping:
                log.warning("%s died (%s). Starting it again.", seat.folder.name, cause)
            seat.stored = bool(seat.stored or seat.started) and (seat.folder / "state").exists()

    async def _run_once(self, seat: Seat) -> None:
        with trio.CancelScope() as scope:
            # One that holds the crawl starts even now, to seal what a crash left open.
            if not seat.stored:
                self._joining[seat] = scope
                if self.stopping:
                    scope.cancel()
            async with self._open(seat) as member:
                self._joining.pop(seat, None)
                seat.member, seat.started = member, member.started
                self._announce()
                try:
                    await self._attend(seat, member)
                finally:
                    seat.member = None
                    if self._inbox is not None:
                        self._inbox.forget(member)
        seat.withdrawn = scope.cancelled_caught
        self._news.set()

    def _open(self, seat: Seat) -> AbstractAsyncContextManager[Member]:
        briefing = partial(self._brief, seat)
        if self._seating.in_children:
            return open_child(briefing, self._folder.lock)
        return open_local(briefing)

    async def _brief(self, seat: Seat) -> Order:
        seat.asked = True
        self._news.set()
        if seat is self.lead:  # Or it might take the others for dead while they load.
            await self._news.until(lambda: all(s.asked or s.withdrawn for s in self.seats))
        else:
            await self._news.until(lambda: self.lead.started)
        return self._seating.order(seat)

    async def _attend(self, seat: Seat, member: Member) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._await_finish, seat, member)
            nursery.start_soon(self._await_hurry, member)
            if self._inbox is not None:
                nursery.start_soon(self._drain, seat, member, self._inbox)
            await self._news.until(lambda: self.stopping)
            await member.call("stop")
            await self._news.until(lambda: self._closing and seat.final)
            nursery.cancel_scope.cancel()

    async def _await_finish(self, seat: Seat, member: Member) -> None:
        seat.final = await member.call("finish")
        self._announce()

    async def _await_hurry(self, member: Member) -> None:
        await self._news.until(lambda: self._hurried)
        await member.call("hurry")

    async def _drain(self, seat: Seat, member: Member, inbox: Inbox) -> None:
        await inbox.fill(member)
        seat.drained = True
        self._news.set()

    def _announce(self) -> None:
        running = [seat for seat in self.seats if seat.member and not seat.final]
        running.sort(key=lambda seat: seat.surplus)
        self._folder.announce([seat.nearby for seat in running if seat.nearby])
        self._news.set()
