"""The engine of a simulation: it plays the script, and starts and watches the machines."""

import dataclasses
import heapq
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import trio

from swarm.agent.launch import Launch
from swarm.agent.model.keys import partition_in
from swarm.agent.model.placement import Placement
from swarm.agent.settings import SHARED, Settings
from swarm.agent.world import Crossed, Web, World
from swarm.errors import UsageError, ungroup
from swarm.exchange.modes import Mode, SwitchRule, should_cross
from swarm.lab.sim.checker import BrokenInvariant, Checker
from swarm.lab.sim.checker.excuses import Kind
from swarm.lab.sim.machine import EPOCH, Machine, MachineState, true_clock
from swarm.lab.sim.network import Conditions, Network
from swarm.lab.sim.policies import key_for, policies_for, seeds_for
from swarm.lab.sim.result import ModeSwitch, Result, Summary
from swarm.lab.sim.sites import Sites
from swarm.lab.sim.transport import WatchedTransport
from swarm.lab.sim.virtual import run_virtually
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.ring.partitions import Ring
from swarm.signals import Event, Signal
from swarm.web.seeds.lists import Seed

# How long an agent that missed the end waits before its finished peers are started again.
RERUN_SECONDS = 20.0
# A run that takes longer is held to be stuck.
PATIENCE_SECONDS = 86_400.0

_CONDITIONS = {field.name for field in dataclasses.fields(Conditions)}
DEFAULTS = {"scope": "all", "delay": 0.0, "sitemaps": False}

# An agent's number, or the name of a host that it owns at the start.
Who = int | str


class _Scheduled(NamedTuple):
    """An action in the script of a simulation."""

    seconds: float
    order: int  # Actions for the same moment run in the order in which they were added.
    action: Callable[..., object]
    arguments: tuple[Any, ...]


class Runner:
    """A script of timed actions and the machines that it acts on. `Simulation` adds the faults."""

    def __init__(
        self,
        web: SyntheticWeb,
        agents: int = 1,
        *,
        seed: int = 0,
        world: Mapping[str, Any] | None = None,
        consumer_seconds: float | None = None,
        partition: Callable[[str], object] | None = None,
        switch: SwitchRule = should_cross,
        batch_seconds: float | None = None,
        popular: int = 0,
        **keywords: Any,
    ) -> None:
        self.web = web
        self.seed = seed
        self._random = Random(seed)
        conditions = {name: keywords.pop(name) for name in sorted(_CONDITIONS & keywords.keys())}
        self.network = Network(Random(self._random.random()), **conditions)
        self._options = {**DEFAULTS, "expect": agents, **keywords}
        if partition:
            if "key" in keywords:
                raise UsageError("partition= takes the place of key=: give one of them")
            self._options["key"] = key_for(partition, web)
        policies = policies_for(web, batch_seconds, popular)
        self._world = {**policies, "partition": partition, "switch_rule": switch, **(world or {})}
        self.sites = Sites()
        self.checker = Checker(web, self.sites, Settings.of(self._options))
        self._seeds = seeds_for(web, self._world)
        self.checker.reach.add_seeds(seed.url for seed in self._seeds)
        self._excuses = self.checker.excuses
        self._consumer_seconds = consumer_seconds
        self.machines: list[Machine] = []
        self.restart_after: float | None = None
        """If set, an agent that goes down or stops is restarted this many seconds later."""
        self._script: list[_Scheduled] = []  # This is a heap, with the next action first.
        self._switches: list[ModeSwitch] = []
        self._after_exit: dict[Machine, Callable[[], object]] = {}
        self._own_options: dict[int, dict[str, Any]] = {}
        self._added: dict[Machine, list[Seed]] = {}
        self._forgotten: set[int] = set()
        self.summaries: list[Summary] = []
        self._amended: dict[str, Any] = {}  # The options that `resume` has changed.
        self._after_end: list[Callable[[], object]] = []
        self._alone: Machine | None = None  # Finished agents are not started again for this one.
        self._changed = Signal()
        self._events = 0
        self._reruns = 0
        for _ in range(agents):
            self._add_machine()
        self._ring = Ring({machine.name: 1.0 for machine in self.machines})

    def at(self, seconds: float, action: Callable[..., object], *arguments: Any) -> None:
        """Calls `action(*arguments)` that long after the start. An action may call this too."""
        self._events += 1
        heapq.heappush(self._script, _Scheduled(seconds, self._events, action, arguments))
        self._changed.set()

    def after_end(
        self, action: Callable[..., object], *arguments: Any, first: bool = False
    ) -> None:
        """Calls `action(*arguments)` when the script has run out and no agent is running.

        Several such actions take turns: each waits for the end of what the one before has started.
        With `first`, this one goes before those that are waiting.
        """
        self._after_end.insert(0 if first else len(self._after_end), lambda: action(*arguments))

    def owner(self, who: Who) -> int:
        """The number of the agent that owns a host or a URL on the first ring."""
        if isinstance(who, int):
            return range(len(self.machines))[who]
        if self._options.get("key") == "ip":
            raise UsageError("under the ip key an owner is not known beforehand: give a number")
        placement = Placement("", self._options.get("key", "domain"), self._world["partition"])
        key = placement.key(who if "://" in who else f"http://{who}/")
        return self._index(self._ring.owners[partition_in(key)])

    def restart(self, who: Who) -> None:
        """Resumes an agent that is down or stopped."""
        if (machine := self._machine(who)).state in ("down", "stopped"):
            self._start(machine)

    def destroy(self, who: Who) -> None:
        """A crash that takes the disk with it."""
        machine = self._machine(who)

        def erase() -> None:
            shutil.rmtree(machine.folder, ignore_errors=True)
            machine.state = "destroyed"
            self._excuses.erase(machine.index, since=0.0)

        self._kill_then(machine, erase)

    def run(self, seconds: float = PATIENCE_SECONDS, out: str | Path | None = None) -> Result:
        """Runs the script, and on until every agent has exited. `out` keeps the agents' folders.

        Raises `BrokenInvariant`, also if agents are still running after `seconds`.
        """
        with nullcontext(out) if out else tempfile.TemporaryDirectory() as root:
            self._root = Path(root)
            for machine in self.machines:
                machine.folder = self._root / machine.folder
            try:
                run_virtually(lambda: self._main(seconds), self.seed)
            except BaseExceptionGroup as group:
                raise ungroup(group) from None
            if not self.summaries:
                raise UsageError("no agent finished: the script must restart one that it kills")
            last = self.summaries[-1].statistics
            gone = {m.index for m in self.machines if m.state in ("destroyed", "down")}
            whole = gone <= self._forgotten
            if whole and self._consumer_seconds is not None:
                delivered = [url for machine in self.machines for url in machine.delivered]
                self.checker.deliveries(delivered, last)
            folders = [machine.folder for machine in self.machines]
            return Result(
                agents=len(self.machines),
                reachable=self.web.reachable,
                fetches=tuple(self.checker.fetches),
                switches=tuple(self._switches),
                statistics=last,
                seconds=self.summaries[-1].time,
                archived=self.checker.archives(folders, last, whole),
                reruns=self._reruns,
                epoch=EPOCH,
                requests=tuple(self.checker.requests),
                summaries=tuple(self.summaries),
            )

    async def _main(self, seconds: float) -> None:
        self.web.clock = true_clock
        self.network.observers.append(self._observe)
        async with trio.open_nursery() as self._nursery:
            for machine in self.machines:
                self._start(machine)
            while self._script or self._in_state("running") or self._after_end:
                if not (self._script or self._in_state("running")):
                    self._after_end.pop(0)()
                while self._script and self._script[0].seconds <= trio.current_time():
                    due = heapq.heappop(self._script)
                    due.action(*due.arguments)
                if trio.current_time() >= seconds:
                    waits = {
                        m.index: m.agent.statistics().waiting for m in self.machines if m.agent
                    }
                    for machine in self.machines:
                        machine.process.thaw()
                    raise BrokenInvariant(f"after {seconds:g} s, agents still wait for {waits}")
                if self._script:
                    await self._changed.wait(min(seconds, self._script[0].seconds))
                elif self._in_state("running"):
                    await self._changed.wait(seconds)

    def _add_machine(self) -> Machine:
        index = len(self.machines)
        machine = Machine(index, f"{self._random.getrandbits(32):08x}", Path(f"agent-{index}"))
        machine.consumer_seconds = self._consumer_seconds
        self.machines.append(machine)
        self.checker.agents = len(self.machines)
        return machine

    def _start(self, machine: Machine, **flags: Any) -> None:
        """Starts an agent. The first has the seeds and the shared options, and the rest join."""
        first = machine.index == 0
        describes = first or bool(self._amended)
        options = {n: value for n, value in self._options.items() if describes or n not in SHARED}
        others = [m.address for m in self.machines if m is not machine and m.state != "destroyed"]
        launch = Launch(
            folder=machine.folder,
            name=machine.name,
            options=options | self._amended | self._own_options.get(machine.index, {}),
            listed=self._seeds if first else (),
            join=() if first else others[:4],
            join_seconds=float("inf"),
            amends=not describes,
            feed=None if machine.consumer_seconds is None else "pages",
        )
        # A run that was cut short is started again with the seeds that it was to add.
        if machine.state not in ("down", "stopped"):
            self._added.pop(machine, None)
        self._added[machine] = [*self._added.get(machine, ()), *flags.pop("added", ())]
        launch = dataclasses.replace(launch, added=self._added[machine], **flags)
        transport = WatchedTransport(
            self.web.transport(str(machine.index)), self.sites, self.checker, machine.index
        )
        world = World(
            open_bus=lambda: self.network.open_bus(machine.address),
            web=lambda settings: Web(transport, self.web.resolver),
            disk=machine.disk,
            clock=machine.clock,
            random=Random(self._random.random()),
            machine=machine.address,
            switched=Event(lambda crossed: self._switched(machine, crossed)),
        )
        world = dataclasses.replace(world, **self._world)
        self._excuses.end(Kind.DOWN, machine.index)
        machine.start(self._nursery, launch, world, lambda: self._exited(machine))
        self.at(trio.current_time(), self._rerun)

    def _exited(self, machine: Machine) -> None:
        self._changed.set()
        for peer in self.machines:
            self._excuses.end(Kind.GUEST, machine.index, peer.index)
        if machine is self._alone:
            self._alone = None
        if machine.state in ("down", "stopped"):
            self._excuses.begin(Kind.DOWN, machine.index)
            if self.restart_after is not None:
                self.at(trio.current_time() + self.restart_after, self.restart, machine.index)
        if machine.statistics and machine.state in ("finished", "stopped"):
            self.summaries.append(Summary(trio.current_time(), machine.index, machine.statistics))
            self.checker.summary(machine.index, machine.statistics)
            if self._in_state("running"):
                self.at(trio.current_time() + RERUN_SECONDS, self._rerun)
        if action := self._after_exit.pop(machine, None):
            action()

    def _rerun(self) -> None:
        """Restarts finished agents while others still run, as a user would have to."""
        if self._alone:
            return
        if self._in_state("running") and (finished := self._in_state("finished")):
            waiting = self._in_state("running")
            if self._reruns and not any(machine.has_joined for machine in waiting):
                # A crawl that has ended exits again too soon to be joined, so these give up.
                for machine in waiting:
                    self.destroy(machine.index)
                    self._forgotten.add(machine.index)
                return
            self._reruns += 1
            for machine in finished:
                self._start(machine)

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
        peer = self._index(crossed.peer)
        note = self._excuses.begin if crossed.mode == Mode.CROSSOVER else self._excuses.end
        note(Kind.GUEST, machine.index, peer)
        self._switches.append(
            ModeSwitch(
                time=trio.current_time(),
                agent=machine.index,
                peer=peer,
                mode=crossed.mode,
                exchange_seconds=crossed.exchange_seconds,
                retrieval_seconds=crossed.retrieval_seconds,
            )
        )

    def _machine(self, who: Who) -> Machine:
        return self.machines[self.owner(who)]

    def _index(self, name: str) -> int:
        return next(machine.index for machine in self.machines if machine.name == name)

    def _in_state(self, state: MachineState) -> list[Machine]:
        return [machine for machine in self.machines if machine.state == state]
