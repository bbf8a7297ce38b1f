"""Keeps an agent running in each slot of a launch plan, and restarts those that die or hang.

It restarts one for one, with a limit on the rate, as a supervisor does in Erlang/OTP.

Agents end in two steps. On `stop`, or when the crawl ends by itself, they finish: they fetch no
more and seal their files, but still hand over pages and answer commands. On `close` they exit.
"""

import logging
import math
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from functools import partial

import trio

from swarm.agent import Forgotten, Statistics
from swarm.api.folder import Folder
from swarm.api.runner.inbox import Inbox
from swarm.api.runner.local import AgentHandle, AgentSpec, open_local
from swarm.api.runner.plan import LaunchPlan, Slot
from swarm.api.runner.process import AgentDied, AgentHung, open_child
from swarm.errors import SwarmError, ungroup
from swarm.signals import Signal

log = logging.getLogger(__name__)

# An agent that dies this often within a minute has a fault that no restart will mend.
MAX_DEATHS = 10
DEATHS_SECONDS = 60.0
RESTART_SECONDS = 0.5
# An agent that is silent for this long is killed and started again, which loses no page. The wait
# is long while the crawl runs, since a machine that is swapping may recover. It is short once the
# run is ending, since the user is waiting, and only a running agent can seal its files.
HUNG_SECONDS = 60.0
HUNG_AT_END_SECONDS = 10.0
# An agent that hangs this often within ten minutes would go on doing so.
MAX_HANGS = 3
HANGS_SECONDS = 600.0
# Once one agent has seen the crawl end, the rest see it within moments, or have missed the message.
STRAGGLER_SECONDS = 3.0

# The endings that a crawl reaches by itself, without being stopped.
_TERMINATED = ("complete", "limit", "incomplete")


class Supervisor:
    """The owner of a folder's running agents. It sets `changed` whenever a slot changes."""

    def __init__(
        self, plan: LaunchPlan, folder: Folder, inbox: Inbox | None, changed: Signal
    ) -> None:
        self.slots = plan.slots
        self.lead = plan.lead
        self.before = plan.before
        self._plan = plan
        self._folder = folder
        self._inbox = inbox
        self._changed = changed
        self._stopping = False
        self._hurried = False
        self._closing = False
        # New agents that have yet to join the swarm. A stop cancels them.
        self._joining: dict[Slot, trio.CancelScope] = {}
        self._last_statistics: Statistics | None = None

    @property
    def started(self) -> bool:
        return all(slot.info or slot.withdrawn for slot in self.slots)

    @property
    def all_running(self) -> bool:
        """Whether every agent is there now, with none waiting to be restarted."""
        return all(slot.agent or slot.withdrawn for slot in self.slots)

    @property
    def finished(self) -> bool:
        return all(slot.final or slot.withdrawn for slot in self.slots)

    @property
    def drained(self) -> bool:
        """Whether nothing more will arrive in the inbox."""
        return self.finished and all(slot.drained or slot.withdrawn for slot in self.slots)

    @property
    def termination(self) -> Statistics | None:
        """The final statistics of an agent that has seen the crawl end by itself, if any has."""
        for slot in self.slots:
            if slot.info and not slot.info.stays and slot.final and slot.final.ended in _TERMINATED:
                return slot.final
        return None

    @property
    def agent_names(self) -> set[str]:
        """The names of this folder's agents, as far as they have started."""
        return {slot.info.name for slot in self.slots if slot.info}

    def running_agents(self) -> Iterator[AgentHandle]:
        """Yields those that know the least last: the silent, the finished and the leaving."""

        def order(slot: Slot) -> tuple[bool, bool, bool, float]:
            since = slot.agent.answering_since if slot.agent else math.inf
            return since == math.inf, slot.final is not None, slot.surplus, since

        return (slot.agent for slot in sorted(self.slots, key=order) if slot.agent)

    def statistics(self) -> Statistics | None:
        """Returns the best statistics at hand, which are the last ones seen if no agent runs."""
        finals = [slot.final for slot in self.slots if slot.final]
        if termination := self.termination:
            self._last_statistics = termination
        elif finals and self.finished:
            self._last_statistics = finals[0]
        elif agent := next(self.running_agents(), None):
            self._last_statistics = agent.statistics()
        return self._last_statistics

    def stop(self, hurry: bool = False) -> None:
        """Has the agents finish. With `hurry` they wait only briefly for their uploads."""
        self._stopping = True
        if hurry:
            self._hurried = True
        for scope in self._joining.values():
            scope.cancel()
        self._changed.set()

    def close(self) -> None:
        """Has the agents finish and then exit, after which `run` returns."""
        self._closing = True
        self.stop()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for slot in self.slots:
                nursery.start_soon(self._supervise, slot)
            await self._changed.until(lambda: self._has_one_ended() or self._stopping)
            with trio.move_on_after(STRAGGLER_SECONDS):
                await self._changed.until(lambda: all(s.final or not s.info for s in self.slots))
            self.stop()

    def _has_one_ended(self) -> bool:
        """Whether an agent has seen the crawl end or heard `swarm stop`, which others may miss."""
        return bool(self.termination) or any(
            slot.final.ended == "stopped"
            and (agent.name, agent.state) == (slot.info.name, "stopped")
            for slot in self.slots
            if slot.info and slot.final
            for agent in slot.final.agents
        )

    async def _supervise(self, slot: Slot) -> None:
        """Runs the slot's agent, and runs it again whenever its process dies or hangs."""
        deaths = _RestartLimit(MAX_DEATHS, DEATHS_SECONDS)
        hangs = _RestartLimit(MAX_HANGS, HANGS_SECONDS)
        while True:
            try:
                return await self._run_agent(slot)
            except Exception as error:  # noqa: BLE001 (All but a death is raised again.)
                cause = _root_cause(error)
            others = [each for each in self.slots if each is not slot and not each.withdrawn]
            if isinstance(cause, Forgotten) and slot.info and others:
                log.warning("%s has been forgotten. The others go on without it.", slot.folder.name)
                slot.withdrawn = True
                self._publish_addresses()
                return
            # A child whose folder was deleted fails in all sorts of ways, and can join afresh.
            lost_state = self._plan.uses_children and slot.info and not _state_exists(slot)
            if not (isinstance(cause, AgentDied) or lost_state):
                raise cause
            name = slot.folder.name
            if isinstance(cause, AgentHung):
                hangs.count(
                    f"{name} keeps hanging (last: {cause}): check its disk and memory, and that "
                    "your own functions return, then resume"
                )
                log.warning("%s hung, and was %s. Starting it again.", name, cause)
            else:
                deaths.count(f"{name} keeps dying (last: {cause}): check memory, then resume")
            slot.final = None
            slot.drained = False
            await trio.sleep(RESTART_SECONDS)
            if not (self._stopping or isinstance(cause, AgentHung)):
                log.warning("%s died (%s). Starting it again.", name, cause)
            slot.has_state = bool(slot.has_state or slot.info) and _state_exists(slot)

    async def _run_agent(self, slot: Slot) -> None:
        with trio.CancelScope() as scope:
            # An agent with state starts even after a stop, to seal files that a crash left open.
            if not slot.has_state:
                self._joining[slot] = scope
                if self._stopping:
                    scope.cancel()
            async with self._open_agent(slot) as agent:
                self._joining.pop(slot, None)
                slot.agent = agent
                slot.info = agent.info
                self._publish_addresses()
                try:
                    await self._drive(slot, agent)
                finally:
                    slot.agent = None
                    if self._inbox is not None:
                        self._inbox.discard(agent)
        slot.withdrawn = scope.cancelled_caught
        self._changed.set()

    def _open_agent(self, slot: Slot) -> AbstractAsyncContextManager[AgentHandle]:
        get_spec = partial(self._get_spec, slot)
        if self._plan.uses_children:
            return open_child(get_spec, self._folder.lock, self._patience_seconds)
        return open_local(get_spec)

    def _patience_seconds(self) -> float:
        return HUNG_AT_END_SECONDS if self._stopping else HUNG_SECONDS

    async def _get_spec(self, slot: Slot) -> AgentSpec:
        """Holds each agent back until its time: the lead starts first, once all have loaded."""
        slot.awaits_spec = True
        self._changed.set()
        if slot is self.lead:
            # If it started sooner, it might take the others for dead while they are still loading.
            await self._changed.until(lambda: all(s.awaits_spec or s.withdrawn for s in self.slots))
        else:
            await self._changed.until(lambda: self.lead.info)
        return self._plan.spec_for(slot)

    async def _drive(self, slot: Slot, agent: AgentHandle) -> None:
        """Passes our orders on to a running agent, and returns when it is time for it to exit."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._await_finish, slot, agent)
            nursery.start_soon(self._forward_hurry, agent)
            if self._inbox is not None:
                nursery.start_soon(self._drain_feed, slot, agent, self._inbox)
            await self._changed.until(lambda: self._stopping)
            await agent.call("stop")
            await self._changed.until(lambda: self._closing and slot.final)
            nursery.cancel_scope.cancel()

    async def _await_finish(self, slot: Slot, agent: AgentHandle) -> None:
        slot.final = await agent.call("finish")
        self._publish_addresses()

    async def _forward_hurry(self, agent: AgentHandle) -> None:
        await self._changed.until(lambda: self._hurried)
        await agent.call("hurry")

    async def _drain_feed(self, slot: Slot, agent: AgentHandle, inbox: Inbox) -> None:
        await inbox.fill_from(agent)
        slot.drained = True
        self._changed.set()

    def _publish_addresses(self) -> None:
        """Lists the agents that are at work in the folder's lock file, for admin clients."""
        working = [slot for slot in self.slots if slot.agent and not slot.final]
        working.sort(key=lambda slot: slot.surplus)
        self._folder.publish_addresses([s.local_address for s in working if s.local_address])
        self._changed.set()


class _RestartLimit:
    """A limit on how often an agent may fail within a sliding window of time."""

    def __init__(self, most: int, window_seconds: float) -> None:
        self._most = most
        self._window_seconds = window_seconds
        self._failed_at: list[float] = []

    def count(self, message: str) -> None:
        """Counts one failure, and raises a `SwarmError` with the message at the limit."""
        now = trio.current_time()
        recent = [then for then in self._failed_at if then > now - self._window_seconds]
        self._failed_at = [*recent, now]
        if len(self._failed_at) >= self._most:
            raise SwarmError(message)


def _state_exists(slot: Slot) -> bool:
    return (slot.folder / "state").exists()


def _root_cause(error: Exception) -> BaseException:
    """Returns why an agent ended. When a child fails, each open call to it adds an `AgentDied`."""
    _, failures = ExceptionGroup("", [error]).split(AgentDied)
    return ungroup(failures or error)
