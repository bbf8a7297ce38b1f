"""Answers the commands that reach a running agent over the bus, carrying out each at most once."""

import math

import trio

from swarm.agent.admin.commands import Commands
from swarm.agent.cluster.router import Router
from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.shared import SharedState
from swarm.errors import SwarmError
from swarm.exchange.messages import Command, Reply
from swarm.lru import LruCache
from swarm.signals import Signal

# A client repeats a command for a few seconds until it is answered, one command at a time.
_REMEMBERED_REPLIES = 64
# A client that watches asks every second or so. An agent that is ending waits this long for it.
WATCH_SECONDS = 2.5
# The time that a last reply is given to leave the bus.
_PARTING_SECONDS = 0.1


class CommandServer:
    """The router's handler for `Command` messages. A repeated command gets its first reply."""

    def __init__(
        self,
        commands: Commands,
        shared: SharedState,
        seed_set: SeedSet,
        commits: GroupCommit,
        router: Router,
    ) -> None:
        self._commands = commands
        self._shared = shared
        self._seed_set = seed_set
        self._commits = commits
        self._router = router
        self._replies: LruCache[int, Reply] = LruCache(_REMEMBERED_REPLIES)
        self._watchers: dict[str, float] = {}  # By address, when each last asked.
        self._watched = Signal()

    async def see_off_watchers(self) -> None:
        """Waits until those who are watching have asked once more, and so know how we end."""
        now = trio.current_time()
        awaited = [each for each, then in self._watchers.items() if then > now - WATCH_SECONDS]
        if awaited:
            with trio.move_on_after(WATCH_SECONDS):
                await self._watched.until(
                    lambda: all(self._watchers.get(each, math.inf) > now for each in awaited)
                )
                await trio.sleep(_PARTING_SECONDS)

    def answer(self, sender: str, command: Command) -> None:
        if command.action == "watch":
            self._note_watcher(command.address)
        reply = self._replies.get(command.number) or self._perform(command)
        self._replies[command.number] = reply
        if self._shared.saved and self._seed_set.saved:
            self._router.send_at(command.address, reply)
        else:  # The user is told that an order is given only once a crash could not lose it.
            self._commits.after(lambda: self._router.send_at(command.address, reply))

    def _note_watcher(self, address: str) -> None:
        now = trio.current_time()
        recent = {each: then for each, then in self._watchers.items() if then > now - WATCH_SECONDS}
        self._watchers = recent | {address: now}
        self._watched.set()

    def _perform(self, command: Command) -> Reply:
        try:
            result = self._commands.perform(command.action, command.arguments)
        except SwarmError as error:
            return Reply(command.number, str(error), None)
        return Reply(command.number, "", result)
