"""One simulated machine: a disk, an address, and the real agent that runs on it or does not."""

import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import trio

from swarm.agent import Agent, Statistics, open_agent, open_stopped
from swarm.agent.launch import Launch
from swarm.agent.model import wire
from swarm.agent.model.records import FAILED
from swarm.agent.world import World
from swarm.archive.storage.layout import find_paths
from swarm.archive.warc.reader import records
from swarm.lab.sim.disk import Crashed, SimulatedDisk
from swarm.lab.sim.virtual import Process
from swarm.web.seeds.lists import Seed

# The wall clock at the start of every run.
EPOCH = 1_800_000_000.0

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
    clock_error: float = 0.0  # The seconds by which its wall clock is ahead.
    process: Process = field(default_factory=Process)
    has_joined: bool = False  # Its agent has been a member in some run.
    backed_up_at: float = 0.0
    # If set, a program takes the agent's pages, and needs this long for each.
    consumer_seconds: float | None = None
    delivered: set[str] = field(default_factory=set)  # The URLs that the program has been given.
    _scope: trio.CancelScope = field(default_factory=trio.CancelScope)

    @property
    def address(self) -> str:
        return f"agent{self.index}.test:7400"

    def clock(self) -> float:
        return true_clock() + self.clock_error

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
        self.process.thaw()

    def back_up(self) -> None:
        """Copies the folder at one instant, as a snapshot of the file system does."""
        self.backed_up_at = trio.current_time()
        shutil.rmtree(self._backup, ignore_errors=True)
        if self.folder.exists():
            shutil.copytree(self.folder, self._backup)

    def restore(self) -> None:
        """Puts the backup in the folder's place. The agent must not be running."""
        shutil.rmtree(self.folder, ignore_errors=True)
        if self._backup.exists():
            shutil.copytree(self._backup, self.folder)
        self.disk.replace_files()
        self.state = "down"

    def done_urls(self) -> set[tuple[str, int]]:
        """The URLs that its state holds as done, with their rounds. No agent may be running."""
        done = set()
        with open_stopped([self.folder]) as agents:
            for agent in agents:
                start: bytes | None = b""
                while start is not None:
                    rows, start = agent.commands.records(start)
                    done |= {
                        (record.url, record.round)
                        for record in wire.records_in(rows)
                        if record.state >= FAILED
                    }
        return done

    def known_agents(self) -> set[str]:
        """The names of the agents that its state has heard of. No agent may be running."""
        with open_stopped([self.folder]) as agents:
            return {name for agent in agents for name in agent.known_agents}

    def lacking(self, seeds: list[Seed]) -> list[Seed]:
        """Those of the seeds that its state lacks. One that is just starting is not asked."""
        if self.state == "running":
            return self.agent.new_among(seeds) if self.agent else seeds
        with open_stopped([self.folder]) as agents:
            return [seed for seed in seeds if all(agent.lacks(seed) for agent in agents)]

    @property
    def _backup(self) -> Path:
        # It is two levels down, since an agent looks for WARC files in the folders beside its own.
        return self.folder.parent / "backups" / self.folder.name

    async def _run(self, launch: Launch, world: World, on_exit: Callable[[], None]) -> None:
        self.process.enter()
        state: MachineState = "down"
        try:
            with self._scope:
                async with open_agent(launch, world) as agent:
                    self.agent = agent
                    self.has_joined = True
                    if self.consumer_seconds is not None:
                        await self._consume(agent, self.consumer_seconds)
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
        self.process.thaw()
        on_exit()

    async def _consume(self, agent: Agent, seconds: float) -> None:
        while items := await agent.feed.take(1, 1):
            paths = find_paths(self.folder, agent.name, items[0].serial)
            path = paths.open if paths.open.exists() else paths.sealed
            if path.exists():  # The script may have deleted it.
                with closing(records(path, items[0].offset)) as found:
                    self.delivered.add(next(found).url)
            await trio.sleep(seconds)
            agent.feed.done(items)


def true_clock() -> float:
    """The wall clock of the web, and of each machine whose clock is right."""
    return EPOCH + trio.current_time()
