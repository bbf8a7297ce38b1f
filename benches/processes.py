"""Real `swarm crawl` processes for the fault scenarios, and the check of what they archived."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import swarm
from swarm.archive.storage.layout import find_archives
from swarm.archive.warc.reader import records
from swarm.archive.warc.verify import verify

SWARM = (sys.executable, "-m", "swarm")
SECRET = "a secret for the fault scenarios"
LOOPBACK = ("--scope", "all", "--allow-private", "127.0.0.0/8", "--no-sitemaps")
PATIENCE_SECONDS = 600


class Agent:
    """One `swarm crawl`, which can be killed and started again. `stack` ends it."""

    def __init__(self, stack, folder, *words, program=SWARM):
        self.folder, self.words = folder, [*map(str, words)]
        self.swarm = swarm.Swarm(folder, secret=SECRET)
        self._scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.start(program)
        stack.callback(self.kill)

    @property
    def said(self):
        """Its standard error, in this run."""
        return (self._scratch / "err").read_text()

    @property
    def name(self):
        return until(lambda: next(self.folder.rglob("*.warc.gz*"), None)).name.split("-")[-2]

    def start(self, program=SWARM):
        with (self._scratch / "out").open("w") as out, (self._scratch / "err").open("w") as err:
            self.process = subprocess.Popen(
                [*program, "crawl", "--json", "--out", self.folder, *self.words],
                env=os.environ | {"SWARM_SECRET": SECRET},
                stdout=out,
                stderr=err,
            )

    def kill(self):
        self.process.kill()
        self.process.wait()

    def finish(self, code=0):
        """Waits for it to exit, and gives its summary."""
        until(lambda: self.process.poll() is not None, lambda: self.said[-2000:])
        assert self.process.returncode == code, self.said[-2000:]
        return json.loads((self._scratch / "out").read_text())

    def until(self, condition):
        """Waits for something that must happen while this agent runs."""
        until(lambda: self.process.poll() is not None or condition(), lambda: self.said[-2000:])
        assert self.process.poll() is None, self.said[-2000:]

    def megabytes(self):
        """Its memory, less the mapped files that the system may take back."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) * 1024 / 1e6

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def archived(self):
        return Counter(
            record.url
            for path in find_archives([self.folder])
            for record in records(path)
            if record.is_capture and not record.url.endswith("/robots.txt")
        )


def synthetic(spec):
    return "--synthetic", spec, "--no-sitemaps"


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def swarm_of(stack, root, count, *words, joiners=()):
    """The first agent is given `words`, and the others `joiners`."""
    first = free_address()
    agents = [Agent(stack, root / "0", *words, "--listen", first, "--expect", count)]
    for index in range(1, count):
        joining = ("--listen", free_address(), "--join", first, "--expect", count)
        agents.append(Agent(stack, root / str(index), *joining, *joiners))
    return agents


def until(condition, explain=lambda: "it never happened"):
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < give_up_at, explain()
        time.sleep(0.05)
    return result


def finish(agents):
    """Waits for them all to find the crawl complete, and gives the first one's summary."""
    summaries = [agent.finish() for agent in agents]
    assert {summary["ended"] for summary in summaries} == {"complete"}, summaries
    return summaries[0]


def check(agents, reachable):
    """Every page is archived, once an agent at most. Gives the number of repeats."""
    total = Counter()
    for agent in agents:
        report = verify([agent.folder])
        assert report.clean and not report.open_files, report
        pages = agent.archived()
        assert set(pages.values()) <= {1}, pages.most_common(3)
        total += pages
    assert total.keys() == reachable, f"{len(reachable - total.keys())} pages are lost"
    return total.total() - len(total)
