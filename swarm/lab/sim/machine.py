"""One simulated machine: a disk, an address, and the real agent that runs on it or does not."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import trio

from swarm.agent.admin.statistics import Statistics
from swarm.agent.agent import Agent, open_agent
from swarm.agent.world import Launch, World
from swarm.lab.sim.disk import Crashed, SimulatedDisk


@dataclass(eq=False)
class Machine:
    index: int
    name: str
    folder: Path
    disk: SimulatedDisk = field(default_factory=SimulatedDisk)
    state: str = "new"  # Then "running", and "finished", "left", "stopped", "down" or "destroyed".
    agent: Agent | None = None  # Once it has joined.
    statistics: Statistics | None = None  # From the end of its last run.
    _scope: trio.CancelScope = field(default_factory=trio.CancelScope)

    @property
    def address(self) -> str:
        return f"agent{self.index}.test:7400"

    def start(
        self, nursery: trio.Nursery, launch: Launch, world: World, on_exit: Callable[[], None]
    ) -> None:
        self.disk.restart()
        self.state, self._scope = "running", trio.CancelScope()
        nursery.start_soon(self._run, launch, world, on_exit)

    def kill(self) -> None:
        """From this moment its disk takes nothing, so no clean-up can help it."""
        self.disk.crashed = "a kill"
        self._scope.cancel()

    async def _run(self, launch: Launch, world: World, on_exit: Callable[[], None]) -> None:
        state = "down"
        try:
            with self._scope:
                async with open_agent(launch, world) as agent:
                    self.agent = agent
                    await agent.finished.wait()
                    self.statistics, left = agent.statistics(), agent.has_left
                stopped = self.statistics.ended == "stopped"
                state = "left" if left else "stopped" if stopped else "finished"
        except* Crashed:
            pass
        self.agent, self.state = None, state
        on_exit()
