"""Answers the commands that reach a running agent over the bus, carrying out each at most once."""

from swarm.agent.admin.commands import Commands
from swarm.agent.cluster.router import Router
from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.shared import SharedState
from swarm.errors import SwarmError
from swarm.exchange.messages import Command, Reply
from swarm.lru import LruCache

# A client repeats a command for a few seconds until it is answered, one command at a time.
_REMEMBERED_REPLIES = 64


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

    def answer(self, sender: str, command: Command) -> None:
        reply = self._replies.get(command.number) or self._perform(command)
        self._replies[command.number] = reply
        if self._shared.saved and self._seed_set.saved:
            self._router.send_at(command.address, reply)
        else:  # The user is told that an order is given only once a crash could not lose it.
            self._commits.after(lambda: self._router.send_at(command.address, reply))

    def _perform(self, command: Command) -> Reply:
        try:
            result = self._commands.perform(command.action, command.arguments)
        except SwarmError as error:
            return Reply(command.number, str(error), None)
        return Reply(command.number, "", result)
