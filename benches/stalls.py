"""The longest stall of an agent's event loop while it hands over, or blocks, a million records.

python benches/stalls.py [--records N]

One real agent is given the records, half of them fetched and half queued, on a few large hosts. A
second agent joins and the first leaves, so every record is handed over. Then every host is blocked.
The web is synthetic, and the crawl is paused until the block, so nothing is fetched.

A stall is one pass of the loop: all that it does between two looks at its sockets. It is timed by
the clock and in CPU time of the loop's thread. The verdict goes by the latter, since the former
includes whatever else the machine is running.
"""

import argparse
import functools
import json
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import trio
from processes import Agent, free_address, synthetic

from swarm.agent.model.history import History
from swarm.agent.model.placement import Placement
from swarm.agent.model.records import CAPTURED, PAGE, Record
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import TERMINATION, SharedState
from swarm.agent.state.store import Store
from swarm.cli import main as swarm_main
from swarm.errors import SwarmError
from swarm.ring.partitions import Ring

TARGET_SECONDS = 0.2
HOSTS = [f"large{number}.test" for number in range(4)]
WEB = "chain,pages=2,hosts=1"


class StallLog(trio.abc.Instrument):
    """Writes a line for each pass of the loop that takes over 5 ms, with its longest task."""

    def __init__(self, file):
        self._file = file

    def before_run(self):
        self.after_io_wait(0)

    def after_io_wait(self, timeout):
        self._began, self._cpu_began = time.time(), time.thread_time()
        self._longest = 0.0, ""

    def before_task_step(self, task):
        self._step_began = time.thread_time()

    def after_task_step(self, task):
        self._longest = max(self._longest, (time.thread_time() - self._step_began, task.name))

    def before_io_wait(self, timeout):
        wall, cpu = time.time() - self._began, time.thread_time() - self._cpu_began
        if wall > 0.005:
            print(json.dumps([self._began, wall, cpu, self._longest[1]]), file=self._file)


def run_watched_agent(log: str) -> None:
    """Runs the `swarm` command on the rest of the arguments, with its loop watched."""
    with Path(log).open("a", buffering=1) as file:
        trio.run = functools.partial(trio.run, instruments=[StallLog(file)])
        sys.exit(swarm_main(sys.argv[3:]))


def fill(folder: Path, count: int) -> None:
    """Writes the records into the state of a stopped agent."""
    (state,) = folder.rglob("data.mdb")
    with Store(state.parent.parent, durable=False) as store:
        shared = SharedState(store, store.local.load(b"name", str, ""), {})
        end = shared.roster[TERMINATION][""]
        shared.set(TERMINATION, "", end._replace(stamp=0))  # The crawl has work again.
        placement = Placement(shared.me, shared.settings.key)
        placement.install(Ring(shared.view.weights), shares_pins=True)
        crawldb = CrawlDb(store, shared, placement, time.time)
        history = History(at=time.time(), status=200, page=True, digest=bytes(20)).packed()
        for number in range(count):
            host = HOSTS[number // 2 % len(HOSTS)]
            url = f"http://{host}/articles/{number}.html"
            record = Record(url, 3, PAGE, source=f"http://{host}/")
            if number % 2:
                record = record._replace(
                    state=CAPTURED, agent=shared.me, status=200, page=True, history=history
                )
            crawldb.merge(placement.key(url), record)
            if store.pending > 200_000 or number == count - 1:
                crawldb.cut()
                store.commit_now()


def report(title: str, log: Path, began: float) -> bool:
    passes = [json.loads(line) for line in log.read_text().splitlines()]
    passes = [each for each in passes if each[0] >= began]
    wall = max(each[1] for each in passes)
    _, _, cpu, task = max(passes, key=lambda each: each[2])
    print(
        f"{title}: took {time.time() - began:.0f} s; longest stall {cpu:.3f} s of CPU "
        f"(mostly {task}), {wall:.3f} s by the clock",
        flush=True,
    )
    return cpu < TARGET_SECONDS


def status_shows(agent: Agent, condition) -> bool:
    time.sleep(1)
    try:
        return condition(agent.swarm.status())
    except SwarmError:  # It has yet to listen.
        return False


def unfetched(status) -> int:
    return status.queued + sum(status.skipped.values())


def measure(root: Path, count: int) -> bool:
    log = root / "stalls"
    watched = (sys.executable, __file__, "--watch", str(log))
    address = free_address()
    with ExitStack() as stack:
        first = Agent(stack, root / "0", *synthetic(WEB), "--stay", "--listen", address)
        first.until(lambda: status_shows(first, lambda status: status.ended == "complete"))
        first.swarm.pause()
        before = first.swarm.status()
        name = before.agents[0].name
        first.process.terminate()
        first.process.wait()
        fill(root / "0", count)
        first.start(watched)
        first.until(lambda: status_shows(first, lambda status: status.agents[0].state == "running"))

        began = time.time()
        joining = ("--listen", free_address(), "--join", address, "--stay")
        second = Agent(stack, root / "1", *joining, program=watched)
        second.until(lambda: status_shows(second, lambda status: len(status.agents) == 2))
        first.swarm.leave(name)
        second.until(lambda: first.process.poll() is not None)
        status = second.swarm.status()
        assert status.pages == before.pages + count // 2, status
        assert unfetched(status) == unfetched(before) + count - count // 2, status
        handed_over = report(f"Handing over {count:,} records", log, began)

        began = time.time()
        for host in HOSTS:
            second.swarm.block(host)
        second.swarm.pause(off=True)
        second.until(lambda: status_shows(second, lambda status: not status.queued))
        assert second.swarm.status().skipped["blocked"] == count - count // 2
        return report("Blocking their hosts", log, began) and handed_over


def main() -> None:
    if sys.argv[1:2] == ["--watch"]:
        run_watched_agent(sys.argv[2])
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as root:
        if not measure(Path(root), parser.parse_args().records):
            sys.exit(f"The loop stalled for {TARGET_SECONDS} s or more.")


if __name__ == "__main__":
    main()
