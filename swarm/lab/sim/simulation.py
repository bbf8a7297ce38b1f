"""Deterministic simulation testing: real agents in virtual time, with faults from a script.

One seed gives one run, exactly. Only the seams are simulated: the clock, the network, the disks'
syncing, and the web.
"""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

import trio

from swarm.agent import Agent
from swarm.agent.launch import Launch
from swarm.agent.settings import Settings
from swarm.errors import SwarmError, UsageError
from swarm.lab.sim.checker.excuses import Kind
from swarm.lab.sim.machine import Machine
from swarm.lab.sim.runner import Runner, Who
from swarm.lab.sim.sites import Rules, Symptom
from swarm.web.seeds.lists import Seed

_LAUNCH_FIELDS = {field.name for field in dataclasses.fields(Launch)}


class Simulation(Runner):
    """One run of a swarm on a synthetic web. Script its faults with `at`, and then call `run`.

    Keywords are the options of a crawl and the network's `Conditions`. `world` overrides fields of
    each agent's `World`. With `consumer_seconds`, each agent feeds a program that needs so long for
    a page.

    Four keywords replace a policy. `partition` gives a label for a URL, and URLs with one label
    have one owner. `switch` is the adaptive mode's rule, like `exchange.modes.should_cross`. Links
    gather for `batch_seconds` between batches. Every agent knows the `popular` most linked URLs.
    """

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

    def stop(self, who: Who) -> None:
        """Stops the agent cleanly, as Ctrl-C does."""
        if agent := self._machine(who).agent:
            self._excuses.begin(Kind.DOWN, self.owner(who))
            agent.stop()

    def restart_alone(self, who: Who) -> None:
        """Resumes an agent, and leaves its finished peers as they are until it has exited."""
        if (machine := self._machine(who)).state in ("down", "stopped", "finished"):
            self._alone = machine
            self._start(machine)

    def resume(self, **options: Any) -> None:
        """Starts every member that is not running. The options replace those of the crawl.

        Fields of `Launch`, such as `recrawl` and `retry_failed`, hold for this run alone. `added`
        is a list of URLs.
        """
        flags = {name: options.pop(name) for name in sorted(_LAUNCH_FIELDS & options.keys())}
        self._amended |= options
        if urls := flags.get("added"):
            self.checker.reach.add_seeds(urls)
            flags["added"] = [Seed(url, None, False) for url in urls]
        self.checker.reach.change_settings(Settings.of(self._options, self._amended))
        if flags.get("recrawl") and self._has_ended():
            self.checker.begin_round()
        elif flags.get("retry_failed"):
            self.checker.retry_failures()
        for machine in self.machines:
            is_member = machine.index not in self._forgotten
            if is_member and machine.state in ("down", "stopped", "finished"):
                self._start(machine, **flags)
                if flags.get("refetch_lost"):
                    self.checker.refetch_lost(machine.index)

    def freeze(self, who: Who, seconds: float) -> None:
        """Freezes the agent for so long, as SIGSTOP and SIGCONT do."""
        if (machine := self._machine(who)).state == "running":
            self._excuses.begin(Kind.DOWN, machine.index)
            machine.process.freeze()
            self.at(trio.current_time() + seconds, self._thaw, machine)

    def jump_clock(self, who: Who, seconds: float) -> None:
        """Moves the wall clock of the agent's machine on, or back if `seconds` is negative."""
        machine = self._machine(who)
        machine.clock_error += seconds
        note = self._excuses.begin if machine.clock_error else self._excuses.end
        note(Kind.WRONG_CLOCK, machine.index)

    def back_up(self, who: Who) -> None:
        """Takes a snapshot of the agent's folder, whether it is running or not."""
        self._machine(who).back_up()

    def restore(self, who: Who) -> None:
        """Kills the agent, and puts its folder back as `back_up` found it."""
        machine = self._machine(who)
        self._excuses.erase(machine.index, since=machine.backed_up_at)

        def put_back() -> None:
            done = machine.done_urls()
            machine.restore()
            self._added[machine] += self._lost_seeds()  # Only the user can give these again.
            self._write_off_strangers(machine)
            self.checker.lose_records(url for url, _ in done - machine.done_urls())

        self._kill_then(machine, put_back)

    def lose_file(self, who: Who) -> None:
        """Deletes one of the agent's sealed WARC files, if it has any, with its index."""
        if sealed := sorted(self._machine(who).folder.glob("*.warc.gz")):
            path = self._random.choice(sealed)
            self.checker.lose_captures(self.owner(who), path)
            path.unlink()
            path.with_name(path.name.replace(".warc.gz", ".cdxj")).unlink()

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
        self.sites.set_robots(host, Rules(tuple(disallow), crawl_delay))

    def redirect_robots(self, host: str, target: str) -> None:
        """Has a site redirect its robots.txt to that of the host `target`."""
        self.sites.set_robots(host, target)

    def add(self, *urls: str) -> None:
        """Adds seeds through a running agent, as `swarm add` does, if one takes them."""
        seeds = tuple(Seed(url, None, False) for url in urls)
        for agent in self._responsive_agents():
            try:
                agent.perform("add", {"seeds": seeds})
            except UsageError:
                raise
            except SwarmError:  # This agent's run is over.
                continue
            self.checker.reach.add_seeds(urls)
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
        self._excuses.erase(self.owner(who), since=0.0)
        self._order("forget", self._machine(who))

    def set(self, source: Who | None = None, target: Who | None = None, **changes: Any) -> None:
        """Changes the network's `Conditions` from one agent to another. None is every agent."""
        sender = None if source is None else self._machine(source).address
        receiver = None if target is None else self._machine(target).address
        ends = tuple(self.owner(who) for who in (source, target) if who is not None)
        if changes.get("cut"):
            self._excuses.begin(Kind.CUT, *(ends or range(len(self.machines))))
        elif "cut" in changes:
            self._excuses.end(Kind.CUT, *ends)
        if changes.get("bandwidth") == math.inf:
            self._excuses.end(Kind.SLOW, *ends)
        elif changes.keys() - {"cut"}:
            self._excuses.begin(Kind.SLOW, *ends)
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

    def _order(self, action: str, machine: Machine) -> None:
        """Gives the order through a running agent, again and again until it has had its effect."""
        if action == "leave" and (machine.state == "left" or not self._in_state("running")):
            return
        agents = self._responsive_agents()
        states = [
            a.state for one in agents for a in one.statistics().agents if a.name == machine.name
        ]
        done = ("forgotten", "left") if action == "forget" else ("forgotten", "leaving", "left")
        if agents and all(state in done for state in states):
            if action == "forget":
                self._forgotten.add(machine.index)
                self._excuses.end(Kind.DOWN, machine.index)
            return
        for agent in agents:
            try:
                agent.perform(action, {"agent": machine.name})
            except UsageError:
                continue
        if not agents:
            for finished in self._in_state("finished"):
                self._start(finished)
        # With no agent up yet, try again almost at once. Otherwise, let the order spread first.
        pause = 0.5 if agents else 0.001
        self.at(trio.current_time() + pause, self._order, action, machine)

    def _write_off_strangers(self, restored: Machine) -> None:
        """If all its peers have gone, the archives of those that it never knew are no crawl's."""
        others = [each for each in self.machines if each is not restored]
        if all(each.state in ("left", "destroyed") for each in others):
            known = restored.known_agents()
            for each in others:
                if each.name not in known:
                    self._excuses.erase(each.index, since=0.0)

    def _lost_seeds(self) -> list[Seed]:
        """The crawl's seeds that no member has any more."""
        seeds = [Seed(url, None, False) for url in self.checker.reach.seeds]
        for machine in self.machines:
            if machine.state not in ("left", "destroyed"):
                seeds = machine.lacking(seeds)
        return seeds

    def _thaw(self, machine: Machine) -> None:
        if machine.process.frozen:
            self._excuses.end(Kind.DOWN, machine.index)
            machine.process.thaw()

    def _has_ended(self) -> bool:
        return bool(self.summaries) and self.summaries[-1].statistics.ended != "stopped"

    def _responsive_agents(self) -> list[Agent]:
        return [
            machine.agent
            for machine in self.machines
            if machine.agent and not (machine.disk.crashed or machine.process.frozen)
        ]
