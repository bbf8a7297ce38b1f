"""Real agents in virtual time, on a synthetic web, with faults from a script.

One seed gives one run, exactly. Only the seams are simulated: the clock, the network, the disks'
syncing, and the web.
"""

import dataclasses
import heapq
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from random import Random
from typing import Any

import trio

from swarm.agent.admin.statistics import Statistics
from swarm.agent.model.placement import Placement
from swarm.agent.model.records import partition_in
from swarm.agent.settings import SHARED, Settings
from swarm.agent.signals import Signal
from swarm.agent.world import Crossed, Launch, Web, World
from swarm.errors import UsageError
from swarm.lab.sim.checker import BrokenInvariant, Checker, WatchedTransport
from swarm.lab.sim.machine import Machine
from swarm.lab.sim.network import Conditions, Network
from swarm.lab.sim.result import ModeSwitch, Result
from swarm.lab.sim.virtual import run_virtually
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.ring.partitions import Ring
from swarm.web.seeds.lists import Seed

# The wall clock at the start of every run.
EPOCH = 1_800_000_000.0
# How long an agent that missed the end waits before its finished peers are started again.
RERUN_SECONDS = 20.0
# A run that takes longer is held to be stuck.
PATIENCE_SECONDS = 86_400.0

_CONDITIONS = {field.name for field in dataclasses.fields(Conditions)}
DEFAULTS = {"scope": "all", "delay": 0.0, "sitemaps": False}

# An agent's number, or the name of a host that it owns at the start.
Who = int | str


class Simulation:
    """Keywords are options and the network's `Conditions`. `world` overrides parts of `World`."""

    def __init__(
        self,
        web: SyntheticWeb,
        agents: int = 1,
        *,
        seed: int = 0,
        world: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> None:
        self.web, self.seed = web, seed
        self._random = Random(seed)
        conditions = {name: keywords.pop(name) for name in sorted(_CONDITIONS & keywords.keys())}
        self.network = Network(Random(self._random.random()), **conditions)
        self._options = {**DEFAULTS, "expect": agents, **keywords}
        self.checker = Checker(web, Settings.of(self._options))
        self.machines: list[Machine] = []
        self.restart_after: float | None = None
        """If set, an agent that goes down or stops is restarted this many seconds later."""
        self._world = dict(world or {})
        self._script: list[tuple[float, int, Callable[..., object], tuple[Any, ...]]] = []
        self._switches: list[ModeSwitch] = []
        self._after_exit: dict[Machine, Callable[[], object]] = {}
        self._own_options: dict[int, dict[str, Any]] = {}
        self._forgotten: set[int] = set()
        self._last: Statistics | None = None
        self._changed = Signal()
        self._events = self._reruns = 0
        for _ in range(agents):
            self._add_machine()
        self._ring = Ring({machine.name: 1.0 for machine in self.machines})

    def at(self, seconds: float, action: Callable[..., object], *arguments: Any) -> None:
        """Calls `action(*arguments)` that long after the start. An action may call this too."""
        self._events += 1
        heapq.heappush(self._script, (seconds, self._events, action, arguments))
        self._changed.set()

    def owner(self, who: Who) -> int:
        """The number of the agent that owns a host or a URL on the first ring."""
        if isinstance(who, int):
            return range(len(self.machines))[who]
        if self._options.get("key") == "ip":
            raise UsageError("under the ip key an owner is not known beforehand: give a number")
        placement = Placement("", self._options.get("key", "domain"))
        key = placement.key(who if "://" in who else f"http://{who}/")
        return self._index(self._ring.owners[partition_in(key)])

    def crash(self, who: Who) -> None:
        """As `kill -9`: what was written stays, synced or not."""
        self._machine(who).kill()

    def crash_at(self, who: Who, point: str, nth: int = 1) -> None:
        """Kills the agent the nth time from now that it reaches a crash point."""
        self._machine(who).disk.crash_at(point, nth)

    def power_cut(self, who: Who) -> None:
        """A crash that also drops or tears what was not synced."""
        machine = self._machine(who)
        self._kill_then(machine, lambda: machine.disk.power_cut(self._random))

    def destroy(self, who: Who) -> None:
        """A crash that takes the disk with it."""
        machine = self._machine(who)

        def erase() -> None:
            shutil.rmtree(machine.folder, ignore_errors=True)
            machine.state = "destroyed"

        self._kill_then(machine, erase)

    def stop(self, who: Who) -> None:
        """As Ctrl-C."""
        if agent := self._machine(who).agent:
            self.checker.interrupted = True
            agent.stop()

    def restart(self, who: Who) -> None:
        """Resumes an agent that is down or stopped."""
        if (machine := self._machine(who)).state in ("down", "stopped"):
            self._start(machine)

    def join(self, **options: Any) -> int:
        """Starts a new agent, with options of its own such as `weight`. Gives its number."""
        machine = self._add_machine()
        machine.folder = self._root / machine.folder
        self._own_options[machine.index] = options
        self._start(machine)
        return machine.index

    def leave(self, who: Who) -> None:
        self._order("leave", self._machine(who))

    def forget(self, who: Who) -> None:
        self._order("forget", self._machine(who))

    def set(self, source: Who | None = None, target: Who | None = None, **changes: Any) -> None:
        """Changes the network's `Conditions` from one agent to another. None is every agent."""
        ends = [None if who is None else self._machine(who).address for who in (source, target)]
        if "cut" in changes:
            self.checker.note_cut()
        self.network.set(ends[0], ends[1], **changes)

    def split(self, side: Iterable[Who]) -> None:
        """Cuts these agents off from all the others, both ways."""
        near = {self.owner(who) for who in side}
        for one in sorted(near):
            for other in (m.index for m in self.machines if m.index not in near):
                self.set(one, other, cut=True)
                self.set(other, one, cut=True)

    def heal(self) -> None:
        self.set(cut=False)

    def run(self, seconds: float = PATIENCE_SECONDS, out: str | Path | None = None) -> Result:
        """Runs the script, and on until every agent has exited. `out` keeps the agents' folders.

        Raises `BrokenInvariant`, also if agents are still running after `seconds`.
        """
        with nullcontext(out) if out else tempfile.TemporaryDirectory() as root:
            self._root = Path(root)
            for machine in self.machines:
                machine.folder = self._root / machine.folder
            try:
                took = run_virtually(lambda: self._main(seconds), self.seed)
            except BaseExceptionGroup as group:
                error: BaseException = group
                while isinstance(error, BaseExceptionGroup):
                    error = error.exceptions[0]
                raise error from None
            if self._last is None:
                raise UsageError("no agent finished: the script must restart one that it kills")
            gone = {m.index for m in self.machines if m.state in ("destroyed", "down")}
            whole = self._last.ended == "complete" and gone <= self._forgotten
            folders = [machine.folder for machine in self.machines]
            return Result(
                *(len(self.machines), self.web.reachable, tuple(self.checker.fetches)),
                *(tuple(self._switches), self._last, took),
                archived=self.checker.archives(folders, whole),
                reruns=self._reruns,
                epoch=EPOCH,
            )

    async def _main(self, seconds: float) -> float:
        self.web.clock = _wall_clock
        self.network.observers.append(self._observe)
        async with trio.open_nursery() as self._nursery:
            for machine in self.machines:
                self._start(machine)
            while self._script or self._in_state("running"):
                while self._script and self._script[0][0] <= trio.current_time():
                    _, _, action, arguments = heapq.heappop(self._script)
                    action(*arguments)
                if trio.current_time() >= seconds:
                    waits = {
                        m.index: m.agent.statistics().waiting for m in self.machines if m.agent
                    }
                    raise BrokenInvariant(f"after {seconds:g} s, agents still wait for {waits}")
                if self._script or self._in_state("running"):
                    await self._changed.wait(
                        min([seconds, *(event[0] for event in self._script[:1])])
                    )
        return self._ended_at

    def _add_machine(self) -> Machine:
        index = len(self.machines)
        machine = Machine(index, f"{self._random.getrandbits(32):08x}", Path(f"agent-{index}"))
        self.machines.append(machine)
        self.checker.agents = len(self.machines)
        return machine

    def _start(self, machine: Machine) -> None:
        first = machine.index == 0
        options = {n: value for n, value in self._options.items() if first or n not in SHARED}
        others = [m.address for m in self.machines if m is not machine and m.state != "destroyed"]
        launch = Launch(
            folder=machine.folder,
            name=machine.name,
            options=options | self._own_options.get(machine.index, {}),
            listed=[Seed(url, None, False) for url in self.web.seeds] if first else (),
            join=() if first else others[:4],
            join_seconds=float("inf"),
        )
        transport = WatchedTransport(
            self.web.transport(str(machine.index)), self.checker, machine.index
        )
        world = World(
            open_link=lambda: self.network.open_link(machine.address),
            web=lambda settings: Web(transport, self.web.resolver),
            disk=machine.disk,
            clock=_wall_clock,
            random=Random(self._random.random()),
            machine=machine.address,
            on_switch=lambda crossed: self._switched(machine, crossed),
        )
        world = dataclasses.replace(world, **self._world)
        machine.start(self._nursery, launch, world, lambda: self._exited(machine))
        self.at(trio.current_time(), self._rerun)

    def _exited(self, machine: Machine) -> None:
        self._changed.set()
        if machine.state in ("down", "stopped"):
            self.checker.interrupted = True
            self.checker.repeats |= bool(self._options.get("replicas"))
            if self.restart_after is not None:
                self.at(trio.current_time() + self.restart_after, self.restart, machine.index)
        if machine.statistics and machine.state in ("finished", "stopped"):
            self._last, self._ended_at = machine.statistics, trio.current_time()
            self.checker.ended(self._last.ended)
            if self._in_state("running"):
                self.at(trio.current_time() + RERUN_SECONDS, self._rerun)
        self._after_exit.pop(machine, lambda: None)()

    def _rerun(self) -> None:
        """Does as a user would: while some agents run, the ones that have exited must run too."""
        if self._in_state("running") and (finished := self._in_state("finished")):
            self._reruns += 1
            for machine in finished:
                self._start(machine)

    def _order(self, action: str, machine: Machine) -> None:
        """Gives the order through a running agent, again and again until it has had its effect."""
        if machine.state == "left" or (action == "leave" and not self._in_state("running")):
            return
        agents = [each.agent for each in self.machines if each.agent and not each.disk.crashed]
        states = [
            a.state for one in agents for a in one.statistics().agents if a.name == machine.name
        ]
        if agents and (not states or all(s in ("forgotten", "leaving", "left") for s in states)):
            if action == "forget":
                self._forgotten.add(machine.index)
                self.checker.repeats = True
            return
        for agent in agents:
            try:
                agent.perform(action, {"agent": machine.name})
            except UsageError:
                continue
        if not agents:
            for finished in self._in_state("finished"):
                self._start(finished)
        self.checker.repeats |= action == "forget"
        self.at(
            trio.current_time() + 0.001 * (1 if not agents else 500), self._order, action, machine
        )

    def _kill_then(self, machine: Machine, action: Callable[[], object]) -> None:
        if machine.state == "running":
            self._after_exit[machine] = action
            machine.kill()
        else:
            action()

    def _observe(self, source: str, target: str, lane: object, payload: bytes) -> None:
        index = int(source.removeprefix("agent").partition(".")[0])
        self.checker.message(source, target, payload, self.machines[index].disk)

    def _switched(self, machine: Machine, crossed: Crossed) -> None:
        self.checker.note_guest()
        peer = self._index(crossed.peer)
        self._switches.append(ModeSwitch(trio.current_time(), machine.index, peer, *crossed[1:]))

    def _machine(self, who: Who) -> Machine:
        return self.machines[self.owner(who)]

    def _index(self, name: str) -> int:
        return next(machine.index for machine in self.machines if machine.name == name)

    def _in_state(self, state: str) -> list[Machine]:
        return [machine for machine in self.machines if machine.state == state]


def _wall_clock() -> float:
    return EPOCH + trio.current_time()
