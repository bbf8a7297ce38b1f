"""The continuous schedule against a uniform one, on equal fetches.

    python benches/freshness.py [SEEDS]

The delay alone limits both, so that they fetch equally: once a page in each round. Pages change
from 0.01 to 10 times a round. Freshness is measured in the tenth round after the first crawl.
"""

import sys
from statistics import mean

from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb

PAGES, HOSTS, ROUND = 500, 5, 200
WEB = (
    f"powerlaw,pages={PAGES},hosts={HOSTS},skew=0,size=300,latency=0,robots=0,"
    f"changing=1,fastest={ROUND / 10},slowest={ROUND * 100}"
)
SCHEDULES = {
    "uniform": {"min_interval": ROUND, "max_interval": ROUND},
    "by history": {"min_interval": ROUND / 10, "max_interval": ROUND * 100},
}


def run(seed, intervals):
    web = SyntheticWeb.parse(f"{WEB},seed={seed}")
    options = {"delay": ROUND * HOSTS / PAGES, "max_time": 11 * ROUND, **intervals}
    result = Simulation(web, seed=seed, continuous=True, **options).run()
    return result.freshness(web), len(result.fetches)


def main(seeds=5):
    for name, intervals in SCHEDULES.items():
        freshness, fetches = zip(*(run(seed, intervals) for seed in range(seeds)), strict=True)
        print(f"{name}: freshness {mean(freshness):.3f} on {mean(fetches):.0f} fetches", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
