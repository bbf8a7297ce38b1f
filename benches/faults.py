"""Real agents through real faults. Each scenario fails unless every page ends up archived.

    python benches/faults.py lost-disk | kills [COUNT] | network | full-disk | absence

`network` needs root, iproute2 and nftables, and `full-disk` needs root to mount a tmpfs.
"""

import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import namespaces

from swarm.archive.layout import find_archives
from swarm.archive.reader import records
from swarm.archive.verify import verify
from swarm.lab.web import SyntheticWeb

SWARM = [sys.executable, "-m", "swarm"]
ENVIRONMENT = {**os.environ, "SWARM_SECRET": "a secret for the fault scenarios"}
LOOPBACK = ["--scope", "all", "--allow-private", "127.0.0.0/8", "--no-sitemaps"]
PATIENCE_SECONDS = 900


class Agent:
    """One `swarm crawl`, which can be killed and started again."""

    def __init__(self, stack, folder, *words, prefix=()):
        self.folder, self.log = (
            folder,
            Path(stack.enter_context(tempfile.TemporaryDirectory()), "log"),
        )
        self.command = [*prefix, *SWARM, "crawl", "--json", "--out", folder, *map(str, words)]
        self.start()
        stack.callback(self.kill)

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=log
            )

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def finish(self):
        out, _ = self.process.communicate(timeout=PATIENCE_SECONDS)
        assert self.process.returncode == 0, self.log.read_text()[-2000:]
        return json.loads(out)

    def ask(self, *words):
        command = [*SWARM, *words, "--out", self.folder, "--json"]
        return json.loads(subprocess.check_output(command, env=ENVIRONMENT))

    def anonymous_megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) / 1000


def swarm_of(stack, root, count, *words):
    addresses = []
    for _ in range(count):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            addresses.append(f"127.0.0.1:{probe.getsockname()[1]}")
    first = Agent(stack, root / "0", *words, "--listen", addresses[0], "--expect", count)
    joining = ["--join", addresses[0], "--expect", count]
    return [first] + [
        Agent(stack, root / str(index), "--listen", addresses[index], *joining)
        for index in range(1, count)
    ]


def until(condition):
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < give_up_at
        time.sleep(0.05)


def check(agents, reachable):
    """Every page is archived, once an agent at most. Gives how many are in two archives."""
    total = Counter()
    for agent in agents:
        report = verify([agent.folder])
        assert report.clean and not report.open_files, report
        pages = Counter(
            record.url
            for path in find_archives([agent.folder])
            for record in records(path)
            if record.is_capture and record.url in reachable
        )
        assert set(pages.values()) <= {1}, pages.most_common(3)
        total += pages
    assert total.keys() == reachable, f"{len(reachable - total.keys())} pages are lost"
    return total.total() - len(total)


def lost_disk(root):
    for victim in range(3):
        web = SyntheticWeb.parse("powerlaw,pages=3000,hosts=60,skew=0,latency=0,size=500")
        with web.serve() as served, ExitStack() as stack:
            agents = swarm_of(
                stack, root / f"run{victim}", 3, *served.seeds, *LOOPBACK, "--delay", 0.3
            )
            until(lambda: len(served.log) > 900)
            dead = agents.pop(victim)
            name = next(dead.folder.rglob("*.open")).name.split("-")[1]
            dead.kill()
            killed_at = time.monotonic()
            shutil.rmtree(dead.folder)
            before = agents[0].finish()
            agents[1].finish()
            by_host, first_seen, repeated = {}, {}, [0.0]
            for visit in served.log:
                by_host.setdefault(visit.url.split("/")[2], []).append(visit.start)
                if visit.url in first_seen and not visit.url.endswith("/robots.txt"):
                    repeated.append(killed_at - first_seen[visit.url])
                first_seen.setdefault(visit.url, visit.start)
            takeover = max(
                later - killed_at
                for times in by_host.values()
                for earlier, later in pairwise(times)
                if killed_at - 0.5 < earlier <= killed_at < later
            )
            agents[0].ask("forget", name)
            for agent in agents:
                agent.start()
            after = next(agent.finish() for agent in agents)
            check(agents, served.reachable)
            print(
                f"agent {victim}: taken over in {takeover:.1f} s; {len(repeated) - 1} pages, from its "
                f"last {max(repeated):.2f} s, fetched again; {before['captures_on_absent_agents']} "
                f"captures on it; after forget, all {after['pages']} pages with the survivors"
            )


def kills(root, count="200"):
    """Half with no replicas. One kill in four takes all the agents."""
    chance = random.Random(0)
    for replicas in (0, 1):
        done = repeats = crawls = 0
        while done < int(count) // 2:
            crawls += 1
            spec = f"powerlaw,pages=8000,hosts=40,skew=0,latency=0,size=500,seed={crawls}"
            with SyntheticWeb.parse(spec).serve() as served, ExitStack() as stack:
                options = [*served.seeds, *LOOPBACK, "--delay", 0.2, "--replicas", replicas]
                agents = swarm_of(stack, root / f"{replicas}-{crawls}", 3, *options)
                while done < int(count) // 2 and len(served.log) < 7000:
                    time.sleep(chance.expovariate(1 / 1.5))
                    for agent in agents if chance.random() < 0.25 else [chance.choice(agents)]:
                        agent.kill()
                        agent.start()
                    done += 1
                assert {agent.finish()["ended"] for agent in agents} == {"complete"}
                repeats += check(agents, served.reachable)
        assert replicas or not repeats
        print(
            f"{replicas} replicas: {done} kills in {crawls} crawls; {repeats} pages in two archives"
        )


def network(root):
    spec = "powerlaw,pages=6000,hosts=60,skew=0,size=500"
    with namespaces.hosts(4) as hosts, ExitStack() as stack:
        first = ["--synthetic", spec, "--delay", 0.7]
        agents = [
            Agent(
                *(stack, root / str(index), "--listen", f"{host.address}:7400", "--expect", 4),
                *(["--join", f"{hosts[0].address}:7400"] if index else first),
                prefix=host.command(),
            )
            for index, host in enumerate(hosts)
        ]
        until(lambda: all(any(agent.folder.rglob("*.open")) for agent in agents))
        time.sleep(5)
        for index, host in enumerate(hosts):
            far = hosts[2:] if index < 2 else hosts[:2]
            host.drop(f"ip saddr {{ {', '.join(other.address for other in far)} }}")
        time.sleep(25)
        for host in hosts:
            host.mend()
            host.drop("iifname eth0 numgen random mod 100 < 10")
        time.sleep(20)
        for host in hosts:
            host.mend()
        assert all(agent.process.poll() is None for agent in agents)
        agents[0].process.send_signal(signal.SIGSTOP)
        time.sleep(30)
        agents[0].process.send_signal(signal.SIGCONT)
        summary = next(agent.finish() for agent in agents)
        repeats = check(agents, SyntheticWeb.parse(spec).reachable)
        takeovers = sum(agent.log.read_text().count("Taking over") for agent in agents)
        print(
            f"a 25 s split, 20 s of 10% loss and a 30 s SIGSTOP: coverage 1, {takeovers} takeovers, "
            f"{repeats} pages in two archives, overlap {summary['overlap']:.3f}"
        )


def full_disk(root):
    spec = "powerlaw,pages=6000,hosts=60,latency=0,size=25000"
    with ExitStack() as stack:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "swarm", root], check=True)
        stack.callback(subprocess.run, ["umount", root], check=True)
        agent = Agent(stack, root / "crawl", "--synthetic", spec)
        until(lambda: "nearly full" in agent.log.read_text())
        time.sleep(2)
        free, memory = shutil.disk_usage(root).free, [agent.anonymous_megabytes()]
        # Another program takes the rest, so that writes do fail.
        with (root / "filler").open("wb", buffering=0) as filler:
            filler.write(bytes(free))
        time.sleep(15)
        memory.append(agent.anonymous_megabytes())
        subprocess.run(["mount", "-o", "remount,size=400m", root], check=True)
        pages = agent.finish()["pages"]
        check([agent], SyntheticWeb.parse(spec).reachable)
        print(
            f"stopped with {free / 1e6:.1f} MB free; memory {memory[0]:.0f} MB then, {memory[1]:.0f} MB "
            f"after 15 s with none; with room, all {pages} pages once"
        )


def absence(root):
    """With no replica, the absent agent's links can only wait in the other's outbox."""
    spec = "uniform,pages=1e9,hosts=4000,skew=0,links=100,foreign=1,latency=0,size=500,starts=40"
    with ExitStack() as stack:
        options = ["--synthetic", spec, "--replicas", 0, "--max-pages", 10**6, "--no-balance"]
        here, away = swarm_of(stack, root, 2, *options)
        until(lambda: any(away.folder.rglob("*.open")))
        away.kill()

        def queued(agent):
            status = agent.ask("status")
            return {each["name"]: each["queued"] for each in status["agents"]}, status

        me = next(here.folder.rglob("*.open")).name.split("-")[1]
        # Half of what it finds is the other's.
        for links in range(250_000, 1_250_001, 250_000):
            until(lambda links=links: time.sleep(2) or queued(here)[0][me] > 2 * links)
            print(f"{links:9,} links waiting: {here.anonymous_megabytes():.0f} MB", flush=True)
        here.process.send_signal(signal.SIGINT)
        here.process.communicate()
        before = urls_of(here) | urls_of(away)
        for agent in (here, away):
            agent.command += ["--max-pages", "0"]
            agent.start()
        summary = next(agent.finish() for agent in (here, away))
        mine, theirs = urls_of(here), urls_of(away)
        assert mine | theirs == before and not mine & theirs
        print(
            f"all {len(before):,} URLs kept; {len(theirs):,} with the agent that was away",
            summary["ended"],
        )


def urls_of(agent):
    command = [*SWARM, "status", "--urls", "--json", "--out", agent.folder]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE) as process:
        return {hash(json.loads(line)["url"]) for line in process.stdout}


if __name__ == "__main__":
    scenarios = {
        f.__name__.replace("_", "-"): f for f in (lost_disk, kills, network, full_disk, absence)
    }
    if sys.argv[1:2] == [] or sys.argv[1] not in scenarios:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        scenarios[sys.argv[1]](Path(scratch), *sys.argv[2:])
