"""One simulated machine: a disk, an address, and the real agent that runs on it or does not."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import trio

from swarm.agent import Agent, Statistics, open_agent
from swarm.agent.launch import Launch
from swarm.agent.world import World
from swarm.lab.sim.disk import Crashed, SimulatedDisk

MachineState = Literal["new", "running", "finished", "left", "stopped", "down", "destroyed"]


@dataclass(eq=False)
class Machine:
    """A simulated computer. Its disk and its address outlast each run of its agent."""

    index: int
    name: str
    folder: Path
    disk: SimulatedDisk = field(default_factory=SimulatedDisk)
    state: MachineState = "new"
    agent: Agent | None = None  # It is set from when the agent has joined until it exits.
    statistics: Statistics | None = None  # From the end of its last run.
    _scope: trio.CancelScope = field(default_factory=trio.CancelScope)

    @property
    def address(self) -> str:
        return f"agent{self.index}.test:7400"

    def start(
        self, nursery: trio.Nursery, launch: Launch, world: World, on_exit: Callable[[], None]
    ) -> None:
        self.disk.restart()
        self.state = "running"
        self._scope = trio.CancelScope()
        nursery.start_soon(self._run, launch, world, on_exit)

    def kill(self) -> None:
        """Kills the agent. The disk refuses all work from now on, so no clean-up code can write."""
        self.disk.crashed = "a kill"
        self._scope.cancel()

    async def _run(self, launch: Launch, world: World, on_exit: Callable[[], None]) -> None:
        state: MachineState = "down"
        try:
            with self._scope:
                async with open_agent(launch, world) as agent:
                    self.agent = agent
                    await agent.finished.wait()
                    self.statistics = agent.statistics()
                    left = agent.has_left
                if left:
                    state = "left"
                elif self.statistics.ended == "stopped":
                    state = "stopped"
                else:
                    state = "finished"
        except* Crashed:
            pass
        self.agent = None
        self.state = state
        on_exit()
