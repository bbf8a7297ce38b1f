"""Random scripts of faults, one for each seed, all within what the replicas cover."""

from collections.abc import Callable
from functools import partial
from random import Random

from swarm.lab.sim.crash_points import CRASH_POINTS
from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb

# After a disk is lost, half of the scripts leave this much calm for replicas to be made again.
_CALM_SECONDS = 25.0


def chaotic_simulation(seed: int) -> Simulation:
    """Crashes, returns, joins, leaves, loss, duplication, one-way cuts and splits."""
    random = Random(seed)
    web = SyntheticWeb.parse(f"powerlaw,pages=90,hosts=9,links=4,size=400,errors=0.05,seed={seed}")
    replicas = random.choice([0, 1, 1, 1, 2])
    simulation = Simulation(
        web,
        agents=random.randint(2, 4),
        seed=seed,
        world={"rotate_bytes": 8000},
        replicas=replicas,
        delay=random.choice([0.3, 1.0, 2.0]),
        key=random.choice(["domain", "domain", "ip"]),
        mode=random.choice(["adaptive", "exchange"]),
        max_pages=random.choice([None] * 5 + [60]),
        latency=random.choice([0.001, 0.02, 0.1]),
        jitter=0.005,
        loss=random.choice([0, 0, 0.02, 0.1]),
        duplication=random.choice([0, 0.05]),
        reordering=random.choice([0, 0.05]),
    )
    faults = _Faults(simulation, random)
    kinds = [faults.crash, faults.crash, faults.crash_at_a_point, faults.stop_all]
    kinds += [faults.join, faults.leave, faults.split, faults.one_way_cut, faults.throttle]
    now = 0.0
    if replicas and random.random() < 0.4:
        now = faults.lose_disk(random.uniform(5, 12))
        now += random.choice([0, _CALM_SECONDS])
    for _ in range(random.randint(1, 4)):
        now += random.expovariate(1 / 4)
        simulation.at(now, random.choice(kinds), now)
    return simulation


class _Faults:
    """The faults to draw from. Each picks its victim when it strikes, and schedules its repair."""

    def __init__(self, simulation: Simulation, random: Random) -> None:
        self._simulation = simulation
        self._random = random
        self._leavers: list[int] = []

    def crash(self, now: float) -> None:
        simulation = self._simulation
        victim = self._victim()
        self._random.choice([simulation.crash, simulation.power_cut, simulation.stop])(victim)
        self._later(now, self._revive)

    def crash_at_a_point(self, now: float) -> None:
        point = self._random.choice(list(CRASH_POINTS))
        self._simulation.crash_at(self._victim(), point, self._random.randint(1, 3))
        self._later(now, self._revive)

    def stop_all(self, now: float) -> None:
        simulation = self._simulation
        for machine in simulation.machines:
            self._random.choice([simulation.crash, simulation.stop])(machine.index)
            self._later(now, partial(simulation.restart, machine.index))
        simulation.at(now + 20, self._revive)

    def lose_disk(self, at: float) -> float:
        """Destroys an agent at `at`, and has it forgotten soon after. Returns `at`."""
        victim = self._victim()
        self._leavers.append(victim)
        self._simulation.at(at, self._simulation.destroy, victim)
        self._simulation.at(at + self._random.uniform(1, 15), self._simulation.forget, victim)
        return at

    def join(self, now: float) -> None:
        self._simulation.join()

    def leave(self, now: float) -> None:
        staying = [m.index for m in self._simulation.machines if m.index not in self._leavers]
        if len(staying) > 1:
            self._leavers.append(self._random.choice(staying))
            self._simulation.leave(self._leavers[-1])

    def split(self, now: float) -> None:
        machines = self._simulation.machines
        size = self._random.randint(1, len(machines) // 2)
        self._simulation.split(self._random.sample(range(len(machines)), size))
        self._later(now, self._simulation.heal)

    def one_way_cut(self, now: float) -> None:
        one = self._victim()
        other = self._random.choice([None, None, self._victim()])  # None is every agent.
        source, target = self._random.sample([one, other], 2)
        self._simulation.set(source, target, cut=True)
        self._later(now, self._simulation.heal)

    def throttle(self, now: float) -> None:
        self._simulation.set(None, self._victim(), bandwidth=20)
        self._later(now, partial(self._simulation.set, bandwidth=float("inf")))

    def _revive(self) -> None:
        """Restarts whoever is down, now and whenever a crash point strikes later."""
        simulation = self._simulation
        simulation.restart_after = 5.0
        for machine in simulation.machines:
            simulation.restart(machine.index)

    def _later(self, now: float, action: Callable[[], object]) -> None:
        self._simulation.at(now + self._random.choice([0.5, 3, 9, 20]), action)

    def _victim(self) -> int:
        return self._random.randrange(len(self._simulation.machines))
