"""The life of one run of an agent: a state machine, written as a table in the manner of h11.

Before it fetches, an agent needs two things, which may come in either order. It must have read the
seeds of its launch, and it must have heard the orders, such as a pause or a block, that its peers
were given while it was away. It can be told to stop at any time.

    STARTING --orders heard--> LOADING
        |                         |
    seeds read                seeds read
        v                         v
    LISTENING --orders heard-> RUNNING --stop--> STOPPING --saved--> FINISHED

An agent that is stopped before it has read its seeds is ABORTING and then ABORTED instead, since
it cannot know whether the crawl has ended.

A pause and the end of the crawl are not phases. They are facts of the whole swarm, kept in its
shared state, and either can be undone while this agent runs on.
"""

from enum import Enum, auto

import trio

from swarm.signals import Signal

# On a stop, or at the time limit, requests in flight get this long to end.
FINISH_SECONDS = 2.0


class Phase(Enum):
    """A stage in the life of one run."""

    STARTING = auto()  # It is reading its seeds, and has yet to hear its peers' orders.
    LOADING = auto()  # It has heard the orders, and is still reading its seeds.
    LISTENING = auto()  # It has read its seeds, and has yet to hear the orders.
    RUNNING = auto()
    STOPPING = auto()  # It starts no request, and lets those in flight end.
    ABORTING = auto()  # The same, with seeds unread.
    FINISHED = auto()  # It fetches no more, and has saved all that it could.
    ABORTED = auto()  # The same, with seeds unread.


class Trigger(Enum):
    """Something that happens to a run, and may move it to another phase."""

    SEEDS_READ = auto()
    ORDERS_HEARD = auto()
    STOP = auto()  # The caller or the swarm is done with this agent.
    SAVED = auto()  # The last commit has been made, or given up after an error.


# A trigger that a phase does not list changes nothing: a second stop is no mistake.
TRANSITIONS: dict[Phase, dict[Trigger, Phase]] = {
    Phase.STARTING: {
        Trigger.SEEDS_READ: Phase.LISTENING,
        Trigger.ORDERS_HEARD: Phase.LOADING,
        Trigger.STOP: Phase.ABORTING,
    },
    Phase.LOADING: {Trigger.SEEDS_READ: Phase.RUNNING, Trigger.STOP: Phase.ABORTING},
    Phase.LISTENING: {Trigger.ORDERS_HEARD: Phase.RUNNING, Trigger.STOP: Phase.STOPPING},
    Phase.RUNNING: {Trigger.STOP: Phase.STOPPING},
    Phase.STOPPING: {Trigger.SAVED: Phase.FINISHED},
    Phase.ABORTING: {Trigger.SEEDS_READ: Phase.STOPPING, Trigger.SAVED: Phase.ABORTED},
    Phase.FINISHED: {},
    Phase.ABORTED: {},
}

_SEEDS_UNREAD = (Phase.STARTING, Phase.LOADING, Phase.ABORTING, Phase.ABORTED)
_MAY_FETCH = (Phase.LOADING, Phase.RUNNING)
_STOPPED = (Phase.STOPPING, Phase.ABORTING, Phase.FINISHED, Phase.ABORTED)
_FINISHED = (Phase.FINISHED, Phase.ABORTED)


class Lifecycle:
    """The holder of an agent's phase. Only `advance` changes it, and only by the table."""

    def __init__(self) -> None:
        self._phase = Phase.STARTING
        self._changed = Signal()
        self.finished = trio.Event()  # Set on reaching FINISHED or ABORTED.

    @property
    def phase(self) -> Phase:
        return self._phase

    @property
    def is_loading(self) -> bool:
        """Whether the launch has seeds that are not in the state yet."""
        return self._phase in _SEEDS_UNREAD

    @property
    def may_fetch(self) -> bool:
        """Whether the phase allows new requests. A pause or a limit may still forbid them."""
        return self._phase in _MAY_FETCH

    @property
    def is_stopped(self) -> bool:
        """Whether the agent has been told to stop. It may not have finished yet."""
        return self._phase in _STOPPED

    def advance(self, trigger: Trigger) -> None:
        assert trigger is not Trigger.SAVED or self.is_stopped, "an agent stops before it finishes"
        phase = TRANSITIONS[self._phase].get(trigger)
        if phase is None:
            return
        self._phase = phase
        self._changed.set()
        if phase in _FINISHED:
            self.finished.set()

    async def wait_until_stopped(self) -> None:
        await self._changed.until(lambda: self.is_stopped)
