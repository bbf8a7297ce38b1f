"""How near 16 agents, limited by their own capacity, come to a perfect split of a Zipf web.

    python benches/balance.py

Each agent makes one request at a time. The ideal is all requests shared evenly, or the largest
domain's requests if they take longer. Times are simulated, so the machine does not matter.
"""

import sys
from collections import Counter
from statistics import mean

from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb

AGENTS = 16
WEB = "powerlaw,pages=8000,hosts=400,latency=0.5,size=300,links=6,starts=32"


def run(skew, seed, balance):
    web = SyntheticWeb.parse(f"{WEB},skew={skew},seed={seed}", log=True)
    result = Simulation(web, AGENTS, seed=seed, concurrency=1, balance=balance).run()
    # Each URL once: a new owner asks for robots.txt again, and the ideal does not.
    by_host = Counter()
    for url, seconds in {visit.url: visit.end - visit.start for visit in web.log}.items():
        by_host[url.split("/")[2]] += seconds
    ideal = max(by_host.total() / AGENTS, max(by_host.values()))
    return result.seconds / ideal, result.overlap, result.coverage, ideal


def main(seeds=5):
    print("Zipf exponent  balancing  time / ideal  worst  overlap  coverage  ideal (s)")
    for skew in (0.6, 1.0):
        for balance in (True, False):
            ratios, *rest = zip(*(run(skew, seed, balance) for seed in range(seeds)), strict=True)
            overlap, coverage, ideal = map(mean, rest)
            print(
                f"{skew:13}  {'on' if balance else 'off':9}  {mean(ratios):12.2f}"
                f"  {max(ratios):5.2f}  {overlap:7.3f}  {coverage:8.3f}  {ideal:9.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
