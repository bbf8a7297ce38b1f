"""Kills real agents at random moments, and checks that the same command archives each URL once.

    python benches/kills.py [TRIALS [FIRST_SEED]]

A trial starts one command several times. Each time it sends SIGKILL to all the processes or to one
agent's, or interrupts them, anywhere from their start-up to their end. Then it lets the command
finish. Gaps are counted from the server's log. The exit status is 1 if any trial is wrong.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from random import Random

from swarm.archive.storage.layout import find_archives
from swarm.archive.warc.reader import records
from swarm.archive.warc.verify import verify
from swarm.lab.synthetic.web import SyntheticWeb

WEB = "pages=600,hosts=100,skew=0.8,latency=0,robots=0.5,disallowed=0.1"
DELAY = 0.05
BLOWS = 4
PATIENCE_SECONDS = 120


def start(command):
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, process_group=0
    )


def children(process):
    rows = subprocess.check_output(["ps", "-A", "-o", "ppid=,pid="], text=True).splitlines()
    return [int(pid) for parent, pid in map(str.split, rows) if int(parent) == process.pid]


def strike(command, served, folder, random):
    """Gives what the command said."""
    blow, pause = random.choice(["all", "all", "one", "interrupt"]), random.uniform(0, 0.5)
    seen, more = len(served.log), random.choice([0, 0, 1, 50, 200])
    with start(command) as process:
        began = time.time()
        while process.poll() is None and time.time() < began + PATIENCE_SECONDS:
            # A start-up takes as long as the machine is busy, so time the blow from a write.
            opened = any(path.stat().st_mtime > began for path in folder.glob("*/state/lock.mdb"))
            if opened and len(served.log) >= seen + more:
                break
            time.sleep(0.01)
        time.sleep(pause)
        with suppress(ProcessLookupError):
            if blow == "one" and (agents := children(process)):
                os.kill(random.choice(agents), signal.SIGKILL)
                time.sleep(random.uniform(1, 4))
            os.killpg(process.pid, signal.SIGINT if blow == "interrupt" else signal.SIGKILL)
        return process.communicate(timeout=PATIENCE_SECONDS)[1]


def trial(seed, folder):
    random = Random(seed)
    agents, key = (3, 2, 1)[seed % 3], ("domain", "ip")[seed % 2]
    with SyntheticWeb.parse(f"{WEB},seed={seed}").serve() as served:
        command = [sys.executable, "-m", "swarm", "crawl", *served.seeds, "--out", str(folder)]
        command += ["--scope", "all", "--allow-private", "127.0.0.0/8", "--no-sitemaps"]
        command += ["--agents", str(agents), "--key", key, "--delay", str(DELAY)]
        said = "".join(strike(command, served, folder, random) for _ in range(BLOWS))
        with start(command) as process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(PATIENCE_SECONDS)
            process.kill()
            said += process.communicate()[1]
    archived = Counter(
        record.url
        for path in find_archives([folder])
        for record in records(path)
        if record.is_capture and not record.url.endswith("/robots.txt")
    )
    starts = defaultdict(list)
    for visit in served.log:
        starts[visit.url.split("/")[2]].append(visit.start)
    gap = min(b - a for times in starts.values() for a, b in pairwise(sorted(times)))
    wanted = Counter(served.reachable)
    lost, extra = (wanted - archived).total(), (archived - wanted).total()
    sound = verify([folder]).clean and not any(folder.rglob("*.open"))
    print(
        f"{seed:4}  {agents:6}  {key:6}  {process.returncode:4}  {len(wanted):4}  {lost:4}  "
        f"{extra:5}  {sound!s:5}  {gap:13.3f}",
        flush=True,
    )
    good = sound and gap >= DELAY and not (process.returncode or lost or extra)
    if not good or "Traceback" in said:
        print(said)
    return good and "Traceback" not in said


def main(trials=12, first=0):
    print("seed  agents  key     exit  URLs  lost  twice  sound  least gap (s)")
    good = True
    for seed in range(first, first + trials):
        with tempfile.TemporaryDirectory() as folder:
            good &= trial(seed, Path(folder))
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
