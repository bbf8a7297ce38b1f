"""Real agents through real faults. Each scenario fails unless every page ends up archived.

    python benches/faults.py lost-disk | crash-points | kills [COUNT] | network | full-disk
    python benches/faults.py absence [LINKS] | large-takeover [URLS]

Linux only. `network` needs root, iproute2 and nftables; `full-disk` needs root to mount a tmpfs.
"""

import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import namespaces
from processes import (
    LOOPBACK,
    SWARM,
    Agent,
    check,
    finish,
    free_address,
    swarm_of,
    synthetic,
    until,
)
from strains import absence, full_disk, large_takeover

from swarm.lab.sim.crash_points import CRASH_POINTS
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.ring.failure_detector import ABSENT_SECONDS

EVEN = "powerlaw,skew=0,latency=0,size=500"
# The command line, with small WARC files and checkpoints, and a SIGKILL the nth time at a point.
DOOMED = """
import functools, itertools, os, sys
from swarm.api.runner import local
from swarm.cli import main
point, nth, *words = sys.argv[1:]
times = itertools.count(1)
local.Disk.reach = lambda disk, at: at == point and next(times) == int(nth) and os.kill(
    os.getpid(), 9
)
local.World = functools.partial(local.World, rotate_bytes=20_000, checkpoint_bytes=50_000)
sys.exit(main(words))
"""


def by_host(served):
    """When each request began."""
    times = defaultdict(list)
    for visit in served.log:
        times[visit.url.split("/")[2]].append(visit.start)
    return times


def least_gap(served):
    return min(b - a for times in by_host(served).values() for a, b in pairwise(sorted(times)))


def lost_disk(root):
    for victim in range(3):
        web = SyntheticWeb.parse(f"{EVEN},pages=3000,hosts=60")
        with web.serve() as served, ExitStack() as stack:
            options = (*served.seeds, *LOOPBACK, "--delay", 0.3)
            agents = swarm_of(stack, root / str(victim), 3, *options)
            dead = agents.pop(victim)
            dead.until(lambda: len(served.log) > 900)
            name, killed_at = dead.name, time.monotonic()
            dead.kill()
            hosts = {url.split("/")[2] for url in dead.archived()}
            shutil.rmtree(dead.folder)
            stranded = finish(agents)["captures_on_absent_agents"]
            kept = {url for agent in agents for url in agent.archived()}
            assert stranded == len(served.reachable - kept) > 0

            # A request that was on its way at the kill is not yet the takeover.
            times = by_host(served)
            takeover = max(min(t for t in times[h] if t > killed_at + 1) for h in hosts) - killed_at
            first, ages = {}, []
            for visit in served.log:
                if visit.url in first and visit.url in served.reachable:
                    ages.append(killed_at - first[visit.url])
                first.setdefault(visit.url, visit.start)

            forget = [*SWARM, "forget", name, "--out", agents[0].folder]
            subprocess.run(forget, check=True, stdout=subprocess.DEVNULL)
            for agent in agents:
                agent.start()
            pages = finish(agents)["pages"]
            check(agents, served.reachable)
        print(
            f"agent {victim}: all its hosts taken over in {takeover:.1f} s; {len(ages)} pages of "
            f"its last {max(ages, default=0):.2f} s fetched again; {stranded} captures on it; "
            f"after forget, the survivors hold all {pages}; least gap {least_gap(served):.3f} s"
        )
        assert takeover < 15 and max(ages, default=0) < 2 and least_gap(served) >= 0.3


def crash_points(root):
    """One agent crawls and a second joins. The first is killed at the point, and resumed."""
    for point in CRASH_POINTS:
        web = SyntheticWeb.parse(f"{EVEN},pages=600,hosts=20")
        nth = {"append": 40, "fsync": 20, "journal": 20, "commit": 20, "hand-over": 1}.get(point, 5)
        with web.serve() as served, ExitStack() as stack:
            address, doomed = free_address(), (sys.executable, "-c", DOOMED, point, str(nth))
            options = (*served.seeds, *LOOPBACK, "--delay", 0.3, "--replicas", 0)
            first = Agent(stack, root / point / "0", *options, "--listen", address, program=doomed)
            first.until(lambda: served.log)
            second = Agent(stack, root / point / "1", "--join", address)
            assert first.process.wait() == -signal.SIGKILL, first.said
            struck_at = len(served.log)
            first.start()
            finish([first, second])
            assert not check([first, second], served.reachable)
        print(f"{point}: killed after {struck_at} requests; every page archived once")


def kills(root, count="200"):
    """Half with no replicas. One kill in ten takes all three agents, and some strike a start."""
    chance = random.Random(0)
    for replicas in (0, 1):
        done, repeats, reported, gaps = 0, 0, 0, []
        while done < int(count) // 2:
            web = SyntheticWeb.parse(f"{EVEN},pages=4000,hosts=30,seed={len(gaps)}")
            with web.serve() as served, ExitStack() as stack:
                options = (*served.seeds, *LOOPBACK, "--delay", 0.3, "--replicas", replicas)
                agents = swarm_of(stack, root / f"{replicas}-{len(gaps)}", 3, *options)
                while done < int(count) // 2 and len(served.log) < 3400:
                    victim = chance.choice(agents)
                    if chance.random() < 0.8:
                        victim.until(lambda victim=victim: "Ctrl-C saves" in victim.said)
                    time.sleep(chance.uniform(0, 1.5))
                    for agent in agents if chance.random() < 0.1 else [victim]:
                        assert agent.process.poll() is None, agent.said
                        agent.kill()
                        if replicas and len(served.log) < 2500 and chance.random() < 0.06:
                            time.sleep(ABSENT_SECONDS + 4)  # Long enough for a takeover.
                        agent.start()
                    done += 1
                summary = finish(agents)
                repeats += check(agents, served.reachable)
                reported += summary["repeats"]
            gaps.append(least_gap(served))
        print(
            f"{replicas} replicas: {done} kills in {len(gaps)} crawls; {repeats} repeats in the "
            f"archives, {reported} reported; least gap {min(gaps):.3f} s"
        )
        assert repeats == reported and (replicas or not repeats) and min(gaps) >= 0.3


def network(root):
    spec = "powerlaw,pages=6000,hosts=60,skew=0,size=500"
    with namespaces.hosts(4) as hosts, ExitStack() as stack:
        agents = []
        for index, host in enumerate(hosts):
            words = ["--listen", f"{host.address}:7400", "--expect", 4]
            words += ["--join", f"{hosts[0].address}:7400"] if index else synthetic(spec)
            program = host.command(*SWARM)
            agents.append(Agent(stack, root / str(index), *words, "--delay", 0.7, program=program))

        def crawl_for(seconds, working):
            """Fails unless each of `working` is still archiving in the second half of the time."""
            sizes = []
            for _ in range(2):
                time.sleep(seconds / 2)
                sizes.append([next(a.folder.rglob("*.gz.open")).stat().st_size for a in working])
            assert all(a < b for a, b in zip(*sizes, strict=True)), sizes

        until(lambda: all(any(agent.folder.rglob("*.gz.open")) for agent in agents))
        for index, host in enumerate(hosts):
            far = hosts[2:] if index < 2 else hosts[:2]
            host.drop(f"ip saddr {{ {', '.join(other.address for other in far)} }}")
        crawl_for(25, agents)
        assert all("is absent" in agent.said for agent in agents)
        for host in hosts:
            host.mend()
            host.drop("iifname eth0 numgen random mod 100 < 10")
        crawl_for(20, agents)
        for host in hosts:
            host.mend()
        agents[0].process.send_signal(signal.SIGSTOP)
        crawl_for(30, agents[1:])
        agents[0].process.send_signal(signal.SIGCONT)
        summary = finish(agents)
        repeats = check(agents, SyntheticWeb.parse(spec).reachable)
        takeovers = sum(agent.said.count("Taking over") for agent in agents)
    print(
        f"a 25 s split, 20 s of 10% loss and a 30 s SIGSTOP: coverage 1, {takeovers} takeovers, "
        f"{repeats} repeats, {summary['repeats']} reported, overlap {summary['overlap']:.3f}"
    )
    assert takeovers and repeats == summary["repeats"]


if __name__ == "__main__":
    scenarios = (lost_disk, crash_points, kills, network, full_disk, absence, large_takeover)
    named = {scenario.__name__.replace("_", "-"): scenario for scenario in scenarios}
    if sys.argv[1:2] == [] or sys.argv[1] not in named:
        sys.exit(__doc__)
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that all is torn down.
    with tempfile.TemporaryDirectory() as scratch:
        named[sys.argv[1]](Path(scratch), *sys.argv[2:])
