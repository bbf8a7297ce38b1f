"""Random scripts of faults, one for each seed.

A script has three acts. Faults strike the agents, the network and the sites while the crawl runs.
Then the user does things to the crawl that has ended, such as a recrawl. At last every agent is
resumed, again and again if the crawl is `incomplete`, so that all have met and nothing is excused.
"""

import math
from collections.abc import Callable
from functools import partial
from random import Random

import trio

from swarm.lab.sim.checker import BrokenInvariant
from swarm.lab.sim.crash_points import CRASH_POINTS
from swarm.lab.sim.simulation import Simulation
from swarm.lab.sim.sites import Symptom
from swarm.lab.synthetic.web import SyntheticWeb

# No script takes this long unless the swarm is stuck.
PATIENCE_SECONDS = 5000.0
# After a disk is lost, half of the scripts leave this much calm for replicas to be made again.
_CALM_SECONDS = 25.0
# Every site is back before the last act, so few resumes can be needed.
_MAX_RESUMES = 3
# An agent that returns late and meets some of its peers is left waiting for the rest this long.
_LATE_SECONDS = 60.0
_AWAY = ("absent", "taken over")
_DAY = 86_400.0
_WEB = "powerlaw,pages=48,hosts=6,starts=2,links=3,size=300,errors=0.05,broken=0.05"
_SYMPTOMS: tuple[Symptom, ...] = ("refuse", "refuse", "reset", "hang", 429, 503)
# The crawl does not wait for the longest of these, and so ends incomplete.
_RETRY_AFTER = (None, None, 2, 15, 1400)
# Filters and robots.txt rules that each take a part of that web away.
_FILTERS = ((), ("matches-nothing",), (r"/[35]\.",), (r"site2\.test/\d",))
_DISALLOWED = ((), ("/1",), ("/2", "/private/"), ("/",))


def chaotic_simulation(seed: int) -> Simulation:
    """A small crawl with random options, under a random mix of every fault that can be scripted."""
    random = Random(seed)
    replicas = random.choice([0, 1, 1, 1, 2])
    simulation = Simulation(
        SyntheticWeb.parse(f"{_WEB},hosts_per_ip={random.choice([1, 2])},seed={seed}"),
        agents=random.choice([1, 2, 2, 2, 3, 3, 3, 4]),
        seed=seed,
        world={"rotate_bytes": 8000, "checkpoint_bytes": 40_000, "max_feed_lag": 2},
        consumer_seconds=random.choice([None] * 5 + [1.0]),
        replicas=replicas,
        delay=random.choice([0.3, 1.0, 1.0]),
        timeout=5.0,
        key=random.choice(["domain", "domain", "ip"]),
        mode=random.choice(["adaptive", "exchange"]),
        max_pages=random.choice([None] * 5 + [30]),
        max_depth=random.choice([None, None, None, 2, 3]),
        exclude=random.choice([(), (), *_FILTERS]),
        latency=random.choice([0.001, 0.02, 0.1]),
        jitter=0.005,
        loss=random.choice([0, 0, 0.02, 0.1]),
        duplication=random.choice([0, 0.05]),
        reordering=random.choice([0, 0.05]),
    )
    _Script(simulation, random).write(may_lose_disk=replicas > 0)
    return simulation


class _Script:
    """The faults to draw from. Each picks its victim when it strikes, and schedules its repair."""

    def __init__(self, simulation: Simulation, random: Random) -> None:
        self._simulation = simulation
        self._random = random
        self._leavers: list[int] = []  # The agents that leave, or whose disks are lost.
        self._late: int | None = None  # The agent that stays away until the others have finished.
        self._sites_back_at = 0.0
        self._has_lost_files = False

    def write(self, may_lose_disk: bool) -> None:
        simulation, random = self._simulation, self._random
        of_agents = [self.crash, self.crash, self.crash_at_a_point, self.stop_all, self.freeze]
        of_agents += [self.join, self.join, self.leave, self.jump_clock, self.restore]
        of_network = [self.split, self.one_way_cut, self.throttle]
        of_sites = [self.outage, self.outage, self.outage, self.change_robots, self.redirect_robots]
        of_user = [self.add_seed, self.add_seed, self.lose_file]
        for _ in range(random.choice([0, 0, 1, 2])):
            simulation.at(0, random.choice([self.change_robots, self.redirect_robots]))
        now = 0.0
        if may_lose_disk and len(simulation.machines) > 1 and random.random() < 0.4:
            now = random.uniform(4, 10)
            simulation.at(now, random.choice([self.lose_disk, self.stay_away]))
            now += random.choice([0, _CALM_SECONDS])
        for _ in range(random.randint(1, 5)):
            now += random.expovariate(1 / 3)
            simulation.at(now, random.choice(of_agents + of_network + of_sites + of_user))
        simulation.after_end(self.return_late)
        for _ in range(random.choice([0, 0, 1, 1, 2])):
            simulation.after_end(self.finish)
            afterwards = [self.change_filter, self.recrawl, self.raise_limits, self.add_seed_later]
            simulation.after_end(random.choice(afterwards))
        simulation.after_end(self.mend)
        simulation.after_end(self.finish)

    # Faults of the agents.

    def crash(self) -> None:
        simulation = self._simulation
        victim = self._victim()
        self._random.choice([simulation.crash, simulation.power_cut, simulation.stop])(victim)
        self._later(self._revive)

    def crash_at_a_point(self) -> None:
        point = self._random.choice(list(CRASH_POINTS))
        self._simulation.crash_at(self._victim(), point, self._random.randint(1, 3))
        self._later(self._revive)

    def stop_all(self) -> None:
        simulation = self._simulation
        for index in self._present():
            self._random.choice([simulation.crash, simulation.stop])(index)
            self._later(partial(simulation.restart, index))
        simulation.at(trio.current_time() + 20, self._revive)

    def freeze(self) -> None:
        self._simulation.freeze(self._victim(), self._duration())

    def jump_clock(self) -> None:
        victim = self._victim()
        seconds = self._random.choice([-_DAY, -60, 60, _DAY])
        self._simulation.jump_clock(victim, seconds)
        self._later(partial(self._simulation.jump_clock, victim, -seconds))

    def restore(self) -> None:
        """Takes a backup now, and puts it back later."""
        victim = self._victim()

        def put_back() -> None:
            if victim not in self._leavers and victim != self._late:
                self._simulation.restore(victim)
                self._later(self._revive)

        if self._simulation.machines[victim].agent:
            self._simulation.back_up(victim)
            self._later(put_back)

    def lose_disk(self) -> None:
        """Destroys an agent, and has it forgotten soon after."""
        simulation = self._simulation
        victim = self._victim()
        self._leavers.append(victim)
        simulation.destroy(victim)
        simulation.at(trio.current_time() + self._random.uniform(1, 15), simulation.forget, victim)

    def stay_away(self) -> None:
        """Kills an agent, which `return_late` starts again."""
        self._late = self._victim()
        self._simulation.crash(self._late)
        # Further faults may leave the others unable to finish without it.
        self._simulation.at(trio.current_time() + _CALM_SECONDS, self._return_if_awaited)

    def join(self) -> None:
        self._simulation.join()

    def leave(self) -> None:
        staying = [index for index in self._present() if index not in self._leavers]
        if len(staying) > 1:
            self._leavers.append(self._random.choice(staying))
            self._simulation.leave(self._leavers[-1])

    # Faults of the network.

    def split(self) -> None:
        count = len(self._simulation.machines)
        if count > 1:
            size = self._random.randint(1, count // 2)
            self._simulation.split(self._random.sample(range(count), size))
            self._later(self._simulation.heal)

    def one_way_cut(self) -> None:
        one = self._victim()
        other = self._random.choice([None, None, self._victim()])  # None is every agent.
        source, target = self._random.sample([one, other], 2)
        self._simulation.set(source, target, cut=True)
        self._later(self._simulation.heal)

    def throttle(self) -> None:
        self._simulation.set(None, self._victim(), bandwidth=20)
        self._later(partial(self._simulation.set, bandwidth=math.inf))

    # Faults of the sites.

    def outage(self) -> None:
        """Takes one site down, or several."""
        random = self._random
        for host in {self._host(): None for _ in range(random.choice([1, 1, 4]))}:
            seconds = random.choice([3, 7, 7, 20, 20, 40])
            symptom = random.choice(_SYMPTOMS)
            retry_after = random.choice(_RETRY_AFTER) if isinstance(symptom, int) else None
            self._simulation.outage(host, seconds, symptom, retry_after)
            back_at = trio.current_time() + seconds + (retry_after or 0)
            self._sites_back_at = max(self._sites_back_at, back_at)

    def change_robots(self) -> None:
        disallowed = self._random.choice(_DISALLOWED)
        self._simulation.set_robots(self._host(), disallowed, self._random.choice([0, 0, 1.5]))

    def redirect_robots(self) -> None:
        target = self._host()
        for _ in range(self._random.randint(1, 3)):
            self._simulation.redirect_robots(self._host(), target)

    # What the user does.

    def add_seed(self) -> None:
        self._simulation.add(self._page())

    def lose_file(self) -> None:
        self._has_lost_files = True
        self._simulation.lose_file(self._victim())

    def add_seed_later(self) -> None:
        self._simulation.resume(added=[self._page()])

    def change_filter(self) -> None:
        self._simulation.resume(exclude=self._random.choice(_FILTERS))

    def raise_limits(self) -> None:
        self._simulation.resume(max_pages=1000, max_depth=4)

    def recrawl(self) -> None:
        """Begins a new round, and may strike that too."""
        self._simulation.resume(recrawl=True)
        if self._random.random() < 0.5:
            fault = self._random.choice([self.crash, self.join, self.outage, self.freeze])
            self._simulation.at(trio.current_time() + self._random.uniform(1, 5), fault)

    # The way to a last summary that must be wholly true.

    def return_late(self) -> None:
        late, self._late = self._late, None
        if late is not None:
            self._simulation.restart_alone(late)
            self._simulation.at(trio.current_time() + _LATE_SECONDS, self._resume_if_running, late)

    def mend(self) -> None:
        """Resumes every agent, which fetches again what is lost, and what failed if asked to."""
        flags = {"refetch_lost": True} if self._has_lost_files else {}
        if self._random.random() < 0.2:
            flags["retry_failed"] = True
        self._simulation.resume(**flags)

    def finish(self, resumes: int = 0) -> None:
        """Resumes the crawl, once the sites are back, until it is no longer incomplete."""
        simulation = self._simulation
        last = simulation.summaries[-1].statistics if simulation.summaries else None
        all_finished = all(
            m.state in ("finished", "left", "destroyed") for m in simulation.machines
        )
        # A folder from a backup may wait for an agent that has since left or been forgotten.
        missed = {each.name for each in last.agents if each.state in _AWAY} if last else set()
        all_forgotten = not any(
            m.state == "destroyed" and m.name in missed for m in simulation.machines
        )
        if last and last.ended in ("complete", "limit") and all_finished and all_forgotten:
            return
        if resumes == _MAX_RESUMES:
            raise BrokenInvariant(f"after {resumes} resumes, the crawl is {last and last.ended}")
        when = max(trio.current_time(), self._sites_back_at)
        simulation.at(when, simulation.resume)
        for machine in simulation.machines:
            if machine.state in ("destroyed", "left") and machine.name in missed:
                simulation.destroy(machine.index)  # To forget an agent is to give up its archive.
                simulation.at(when, simulation.forget, machine.index)
        simulation.after_end(self.finish, resumes + 1, first=True)

    def _resume_if_running(self, index: int) -> None:
        if self._simulation.machines[index].state == "running":
            self._simulation.resume()

    def _return_if_awaited(self) -> None:
        agents = [machine.agent for machine in self._simulation.machines if machine.agent]
        if any(each.state == "absent" for one in agents for each in one.statistics().agents):
            self.return_late()
        elif any(machine.state == "running" for machine in self._simulation.machines):
            self._simulation.at(trio.current_time() + 5, self._return_if_awaited)

    def _revive(self) -> None:
        """Restarts whoever is down, now and whenever a crash point strikes later."""
        simulation = self._simulation
        simulation.restart_after = 5.0
        for index in self._present():
            simulation.restart(index)

    def _later(self, action: Callable[[], object]) -> None:
        self._simulation.at(trio.current_time() + self._duration(), action)

    def _duration(self) -> float:
        return self._random.choice([0.5, 3, 9, 20])

    def _present(self) -> list[int]:
        return [m.index for m in self._simulation.machines if m.index != self._late]

    def _victim(self) -> int:
        return self._random.choice(self._present())

    def _host(self) -> str:
        web = self._simulation.web
        return web.host(self._random.randrange(web.hosts))

    def _page(self) -> str:
        return self._random.choice(sorted(self._simulation.web.reachable))
