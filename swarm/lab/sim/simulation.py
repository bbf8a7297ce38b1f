"""Deterministic simulation testing: real agents in virtual time, with faults from a script.

One seed gives one run, exactly. Only the seams are simulated: the clock, the network, the disks'
syncing, and the web.
"""

import dataclasses
import heapq
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import trio

from swarm.agent import Agent
from swarm.agent.launch import Launch
from swarm.agent.model.keys import partition_in
from swarm.agent.model.placement import Placement
from swarm.agent.settings import SHARED, Settings
from swarm.agent.world import Crossed, Web, World
from swarm.errors import SwarmError, UsageError, ungroup
from swarm.lab.sim.checker import BrokenInvariant, Checker
from swarm.lab.sim.machine import EPOCH, Machine, MachineState, true_clock
from swarm.lab.sim.network import Conditions, Network
from swarm.lab.sim.result import ModeSwitch, Result, Summary
from swarm.lab.sim.sites import Rules, Sites, Symptom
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
_LAUNCH_FIELDS = {field.name for field in dataclasses.fields(Launch)}
DEFAULTS = {"scope": "all", "delay": 0.0, "sitemaps": False}

# An agent's number, or the name of a host that it owns at the start.
Who = int | str


class _Scheduled(NamedTuple):
    """An action in the script of a simulation."""

    seconds: float
    order: int  # Actions for the same moment run in the order in which they were added.
    action: Callable[..., object]
    arguments: tuple[Any, ...]


class Simulation:
    """One run of a swarm on a synthetic web. Script its faults with `at`, and then call `run`.

    Keywords are the options of a crawl and the network's `Conditions`. `world` overrides fields of
    each agent's `World`.
    """

    def __init__(
        self,
        web: SyntheticWeb,
        agents: int = 1,
        *,
        seed: int = 0,
        world: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> None:
        self.web = web
        self.seed = seed
        self._random = Random(seed)
        conditions = {name: keywords.pop(name) for name in sorted(_CONDITIONS & keywords.keys())}
        self.network = Network(Random(self._random.random()), **conditions)
        self._options = {**DEFAULTS, "expect": agents, **keywords}
        self.checker = Checker(web, Settings.of(self._options))
        self.sites = Sites()
        self.machines: list[Machine] = []
        self.restart_after: float | None = None
        """If set, an agent that goes down or stops is restarted this many seconds later."""
        self._world = dict(world or {})
        self._script: list[_Scheduled] = []  # This is a heap, with the next action first.
        self._switches: list[ModeSwitch] = []
        self._after_exit: dict[Machine, Callable[[], object]] = {}
        self._own_options: dict[int, dict[str, Any]] = {}
        self._forgotten: set[int] = set()
        self._summaries: list[Summary] = []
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

    def after_end(self, action: Callable[..., object], *arguments: Any) -> None:
        """Calls `action(*arguments)` when the script has run out and no agent is running.

        Several such actions take turns: each waits for the end of what the one before has started.
        """
        self._after_end.append(lambda: action(*arguments))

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
        """Kills the agent as `kill -9` does: what was written stays, synced or not."""
        self._machine(who).kill()

    def crash_at(self, who: Who, point: str, nth: int = 1) -> None:
        """Kills the agent the nth time from now that it reaches one of `CRASH_POINTS`."""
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
        """Stops the agent cleanly, as Ctrl-C does."""
        if agent := self._machine(who).agent:
            self.checker.interrupted = True
            agent.stop()

    def restart(self, who: Who) -> None:
        """Resumes an agent that is down or stopped."""
        if (machine := self._machine(who)).state in ("down", "stopped"):
            self._start(machine)

    def restart_alone(self, who: Who) -> None:
        """Resumes an agent, and leaves its finished peers as they are until it has exited."""
        if (machine := self._machine(who)).state in ("down", "stopped", "finished"):
            self._alone = machine
            self._start(machine)

    def resume(self, **options: Any) -> None:
        """Starts every member that is not running. The options replace those of the crawl.

        Fields of `Launch`, such as `recrawl` and `retry_failed`, hold for this run alone.
        """
        flags = {name: options.pop(name) for name in sorted(_LAUNCH_FIELDS & options.keys())}
        self._amended |= options
        self.checker.narrowed |= bool(options)
        self.checker.repeats |= bool(flags)
        for machine in self.machines:
            is_member = machine.index not in self._forgotten
            if is_member and machine.state in ("down", "stopped", "finished"):
                self._start(machine, **flags)

    def freeze(self, who: Who, seconds: float) -> None:
        """Freezes the agent for so long, as SIGSTOP and SIGCONT do."""
        if (machine := self._machine(who)).state == "running":
            self.checker.note_cut()
            self.checker.interrupted = True
            machine.process.freeze()
            self.at(trio.current_time() + seconds, self.checker.note_cut)
            self.at(trio.current_time() + seconds, machine.process.thaw)

    def jump_clock(self, who: Who, seconds: float) -> None:
        """Moves the wall clock of the agent's machine on, or back if `seconds` is negative."""
        self._machine(who).clock_error += seconds

    def back_up(self, who: Who) -> None:
        """Takes a snapshot of the agent's folder, whether it is running or not."""
        self._machine(who).back_up()

    def restore(self, who: Who) -> None:
        """Kills the agent, and puts its folder back as `back_up` found it."""
        machine = self._machine(who)
        self.checker.repeats = self.checker.interrupted = True
        self._kill_then(machine, machine.restore)

    def outage(
        self,
        host: str,
        seconds: float,
        symptom: Symptom = "refuse",
        retry_after: int | None = None,
    ) -> None:
        """Takes a site down. `symptom` is "refuse", "reset", "hang" or an HTTP status."""
        self.sites.take_down(host, seconds, symptom, retry_after)

    def set_robots(self, host: str, disallow: Iterable[str] = (), crawl_delay: float = 0) -> None:
        """Gives a site a new robots.txt, which bars the paths that start with `disallow`."""
        self.checker.narrowed = True
        self.sites.set_robots(host, Rules(tuple(disallow), crawl_delay))

    def redirect_robots(self, host: str, target: str) -> None:
        """Has a site redirect its robots.txt to that of the host `target`."""
        self.checker.narrowed = True
        self.sites.set_robots(host, target)

    def add(self, *urls: str) -> None:
        """Adds seeds through a running agent, as `swarm add` does, if one takes them."""
        seeds = [Seed(url, None, False) for url in urls]
        for agent in self._responsive_agents():
            with suppress(SwarmError):
                agent.perform("add", {"seeds": seeds})
                return

    def join(self, **options: Any) -> int:
        """Starts a new agent, with options of its own such as `weight`. Gives its number."""
        machine = self._add_machine()
        machine.folder = self._root / machine.folder
        self._own_options[machine.index] = options
        self._start(machine)
        return machine.index

    def leave(self, who: Who) -> None:
        """Has the agent hand over its work and leave, as `swarm leave` does."""
        self._order("leave", self._machine(who))

    def forget(self, who: Who) -> None:
        """Has the others give up on the agent, as `swarm forget` does."""
        self._order("forget", self._machine(who))

    def set(self, source: Who | None = None, target: Who | None = None, **changes: Any) -> None:
        """Changes the network's `Conditions` from one agent to another. None is every agent."""
        sender = None if source is None else self._machine(source).address
        receiver = None if target is None else self._machine(target).address
        if "cut" in changes:
            self.checker.note_cut()
        self.network.set(sender, receiver, **changes)

    def split(self, side: Iterable[Who]) -> None:
        """Cuts these agents off from all the others, both ways."""
        near = {self.owner(who) for who in side}
        for one in sorted(near):
            for other in (m.index for m in self.machines if m.index not in near):
                self.set(one, other, cut=True)
                self.set(other, one, cut=True)

    def heal(self) -> None:
        """Mends every cut in the network."""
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
                run_virtually(lambda: self._main(seconds), self.seed)
            except BaseExceptionGroup as group:
                raise ungroup(group) from None
            if not self._summaries:
                raise UsageError("no agent finished: the script must restart one that it kills")
            last = self._summaries[-1].statistics
            gone = {m.index for m in self.machines if m.state in ("destroyed", "down")}
            whole = last.ended == "complete" and gone <= self._forgotten
            folders = [machine.folder for machine in self.machines]
            return Result(
                agents=len(self.machines),
                reachable=self.web.reachable,
                fetches=tuple(self.checker.fetches),
                switches=tuple(self._switches),
                statistics=last,
                seconds=self._summaries[-1].time,
                archived=self.checker.archives(folders, whole),
                reruns=self._reruns,
                epoch=EPOCH,
                requests=tuple(self.checker.requests),
                summaries=tuple(self._summaries),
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
        self.machines.append(machine)
        self.checker.agents = len(self.machines)
        return machine

    def _start(self, machine: Machine, **flags: Any) -> None:
        """Starts an agent. The first has the seeds and the shared options, and the rest join."""
        first = machine.index == 0
        options = {n: value for n, value in self._options.items() if first or n not in SHARED}
        others = [m.address for m in self.machines if m is not machine and m.state != "destroyed"]
        launch = Launch(
            folder=machine.folder,
            name=machine.name,
            options=options | self._amended | self._own_options.get(machine.index, {}),
            listed=[Seed(url, None, False) for url in self.web.seeds] if first else (),
            join=() if first else others[:4],
            join_seconds=float("inf"),
        )
        launch = dataclasses.replace(launch, **flags)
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
        machine.start(self._nursery, launch, world, lambda: self._exited(machine))
        self.at(trio.current_time(), self._rerun)

    def _exited(self, machine: Machine) -> None:
        self._changed.set()
        if machine is self._alone:
            self._alone = None
        if machine.state in ("down", "stopped"):
            self.checker.interrupted = True
            if self._options.get("replicas"):  # A replica may take over and fetch pages again.
                self.checker.repeats = True
            if self.restart_after is not None:
                self.at(trio.current_time() + self.restart_after, self.restart, machine.index)
        if machine.statistics and machine.state in ("finished", "stopped"):
            self._summaries.append(Summary(trio.current_time(), machine.index, machine.statistics))
            self.checker.ended(machine.statistics.ended)
            if self._in_state("running"):
                self.at(trio.current_time() + RERUN_SECONDS, self._rerun)
        if action := self._after_exit.pop(machine, None):
            action()

    def _rerun(self) -> None:
        """Restarts finished agents while others still run, as a user would have to."""
        if self._alone:
            return
        if self._in_state("running") and (finished := self._in_state("finished")):
            self._reruns += 1
            for machine in finished:
                self._start(machine)

    def _order(self, action: str, machine: Machine) -> None:
        """Gives the order through a running agent, again and again until it has had its effect."""
        if machine.state == "left" or (action == "leave" and not self._in_state("running")):
            return
        agents = self._responsive_agents()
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
        if action == "forget":
            self.checker.repeats = True
        # With no agent up yet, try again almost at once. Otherwise, let the order spread first.
        pause = 0.5 if agents else 0.001
        self.at(trio.current_time() + pause, self._order, action, machine)

    def _responsive_agents(self) -> list[Agent]:
        return [
            machine.agent
            for machine in self.machines
            if machine.agent and not (machine.disk.crashed or machine.process.frozen)
        ]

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
        self.checker.note_crossover()
        peer = self._index(crossed.peer)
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
