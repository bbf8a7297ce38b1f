"""What more agents buy: on real cores, and in simulation with a web that grows with the swarm.

python benches/scaling.py cores [--pages N]
python benches/scaling.py simulated [--hosts N] [--delay SECONDS] [--agents N,N,N]

A simulated agent's rate is in virtual time, from the start until 99% of the pages are fetched. Its
CPU time includes the simulated web and network, the gathering of the swarm and its end, but not the
simulator's checks of the summaries and the archives. By default an agent waits for its hosts, at
some 45 pages a second. `--delay 0 --hosts 100` keeps it as busy as a real core would be.
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from usage import parser_for, run, swarm_crawl, verdict

from swarm.api.runner.worker import tune_garbage_collector
from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb

TARGET_SPEEDUP, TARGET_RATE, MAX_CPU_GROWTH = 1.7, 0.85, 1.25
PAGES_A_HOST = 20


class Costs(NamedTuple):
    rate: float
    cpu: float


def on_cores(pages: int) -> bool:
    spec = f"powerlaw,pages={pages},hosts={pages // 50},skew=0,size=25000,latency=0"
    runs = []
    for agents in (1, 2):
        with tempfile.TemporaryDirectory() as scratch:
            usage = run(swarm_crawl(Path(scratch, "out"), "--synthetic", spec, "--agents", agents))
        fetched = json.loads(usage.output)["pages"]
        runs.append((fetched, usage.wall))
        print(
            f"  --agents {agents}: {fetched:,} pages, {fetched / usage.wall:,.0f} a second, "
            f"{usage.cpu / fetched * 1e6:.0f} µs of CPU each",
            flush=True,
        )
    (pages, alone), (same_pages, together) = runs
    if pages != same_pages:
        sys.exit("the two crawls differ")
    speedup = alone / together
    return verdict(f"{TARGET_SPEEDUP} times one agent", f"{speedup:.2f}", speedup >= TARGET_SPEEDUP)


def simulate(agents: int, hosts_each: int, delay: float) -> Costs:
    hosts = agents * hosts_each
    spec = f"uniform,pages={hosts * PAGES_A_HOST},hosts={hosts},skew=0,starts={5 * agents}"
    web = SyntheticWeb.parse(spec + ",latency=0.1")
    pages, simulation = len(web.reachable), Simulation(web, agents, delay=delay)
    # The look through every archive afterwards is no work of the agents.
    check, ended = simulation.checker.archives, []
    simulation.checker.archives = lambda *given: ended.append(time.process_time()) or check(*given)
    # Nor is the check of each agent's summary against the web's whole log.
    check_summary, checking = simulation.checker.summary, []

    def timed_check(*given: object) -> None:
        began = time.process_time()
        check_summary(*given)
        checking.append(time.process_time() - began)

    simulation.checker.summary = timed_check
    started = time.process_time()
    result = simulation.run()
    if len(result.fetches) != pages:
        sys.exit(f"{agents} agents made {len(result.fetches)} fetches of {pages} pages")
    cpu = ended[0] - started - sum(checking)
    costs = Costs(0.99 * pages / agents / result.time_to(0.99), cpu / pages)
    traffic = result.statistics.traffic
    print(
        f"{agents:6} {pages:7,} {costs.rate:14.1f} {costs.cpu * 1e6:7.0f} "
        f"{result.statistics.messages / pages:9.2f} {traffic['links'] / pages:11.0f} "
        f"{traffic['gossip'] / pages:13.0f}",
        flush=True,
    )
    return costs


def simulated(sizes: list[int], hosts_each: int, delay: float) -> bool:
    tune_garbage_collector()  # As in an agent's own process.
    print("agents   pages  pages/s each  and a page: µs, messages, link bytes, gossip bytes")
    few, some, many = (simulate(agents, hosts_each, delay) for agents in sizes)
    rate, growth = many.rate / few.rate, many.cpu / some.cpu
    name = f"an agent of {sizes[2]} has {TARGET_RATE} of the rate of one of {sizes[0]}"
    met = verdict(name, f"{rate:.2f}", rate >= TARGET_RATE)
    name = f"from {sizes[1]} agents to {sizes[2]}, CPU a page grows at most {MAX_CPU_GROWTH} times"
    return verdict(name, f"{growth:.2f}", growth <= MAX_CPU_GROWTH) and met


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("part", choices=["cores", "simulated"])
    parser.add_argument("--pages", type=int, default=100_000, help="on cores")
    parser.add_argument("--hosts", type=int, default=50, help="for each simulated agent")
    parser.add_argument("--agents", default="2,8,64", help="three sizes of simulated swarm")
    parser.add_argument("--delay", type=float, default=1.0, help="of the simulated agents")
    options = parser.parse_args()
    if options.part == "cores":
        return 0 if on_cores(options.pages) else 1
    sizes = [*map(int, options.agents.split(","))]
    return 0 if simulated(sizes, options.hosts, options.delay) else 1


if __name__ == "__main__":
    sys.exit(main())
