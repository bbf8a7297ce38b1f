"""Holds the modes to their targets, and gives the tables and plots of docs/modes.md.

    python benches/modes.py [NAME...] [--out DIR] [--docs]

Each check is a `swarm bench` command, which is printed, and a verdict on its rows. All of them take
about twenty minutes of CPU. `--docs` replaces the plots in docs/plots.
"""

import argparse
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from statistics import median

PLOTS = Path(__file__).parents[1] / "docs" / "plots"
WEB = "pages=3000,hosts=300,starts=24,size=300"
EIGHT = "--agents 8 --seeds 0-4"
COLUMNS = ("coverage", "overlap", "overhead", "bytes_a_url", "balance", "seconds_to_99", "seconds")


class Bench:
    def __init__(self, out, docs):
        self.out, self.docs, self.missed = out, docs, 0

    def run(self, name, words, plot=None):
        """Gives the rows. `plot` is the end of the file name of the one that the docs show."""
        print(f"\nswarm bench {words}\n", flush=True)
        folder = self.out / name
        files = ["--html", folder / "report.html", "--csv", folder / "rows.csv", "--plots", folder]
        command = [sys.executable, "-m", "swarm", "bench", *words.split(), "--json", *files]
        rows = json.loads(subprocess.check_output(command))
        if plot and self.docs:
            PLOTS.mkdir(exist_ok=True)
            shutil.copy(min(folder.glob(f"*-{plot}*.svg")), PLOTS / f"{name}.svg")
        axes = ("mode", "agents", "network", "cache")
        for place in dict.fromkeys(tuple(row[axis] for axis in axes) for row in rows):
            where = dict(zip(axes, place, strict=True))
            cells = [f"{middle(rows, name, **where):.3f}" for name in (*COLUMNS, "repeats")]
            print("|", " | ".join([*map(str, place), *cells]), "|")
        return rows

    def judge(self, claim, holds):
        self.missed += not holds
        print("met:   " if holds else "MISSED:", claim, flush=True)

    def at_most(self, what, ratio, most):
        self.judge(f"{what} is {ratio:.3f}, against at most {most:.3g}", ratio <= most)


def column(rows, name, **where):
    return [row[name] for row in rows if where.items() <= row.items()]


def middle(rows, name, **where):
    return median(float("nan") if v is None else v for v in column(rows, name, **where))


def ratio(rows, name, other):
    return middle(rows, name, mode="adaptive") / middle(rows, name, mode=other)


def exact(rows, mode):
    return {*column(rows, "coverage", mode=mode), *column(rows, "overlap", mode=mode)} == {1}


def sizes(bench):
    web = "pages=400,hosts=150,starts=64,size=300,latency=0.2"
    rows = bench.run("sizes", f"--agents 2,4,8,16,32,64 --synthetic {web}", "measures")
    for mode in ("firewall", "crossover"):
        bench.judge(f"{mode} has overhead 0", set(column(rows, "overhead", mode=mode)) == {0})
    bench.judge("firewall has overlap 1", set(column(rows, "overlap", mode="firewall")) == {1})
    steps = pairwise(column(rows, "coverage", mode="firewall"))
    bench.judge("firewall's coverage falls at each step", all(a > b for a, b in steps))
    steps = pairwise(column(rows, "overlap", mode="crossover"))
    bench.judge("crossover's overlap rises at each step", all(a < b for a, b in steps))
    for mode in ("exchange", "adaptive"):
        bench.judge(f"{mode} has coverage 1 and overlap 1", exact(rows, mode))


@functools.cache
def healthy(bench):
    rows = bench.run("healthy", f"--modes adaptive {EIGHT} --delay 0.1 --synthetic {WEB}")
    bench.judge("adaptive has coverage 1 and overlap 1", exact(rows, "adaptive"))
    return f"starved,bandwidth=10,until={10 * middle(rows, 'seconds'):.0f}"


@functools.cache
def starved(bench):
    words = f"{EIGHT} --delay 0.1 --network {healthy(bench)} --synthetic {WEB}"
    rows = bench.run("starved", f"--modes exchange,adaptive {words}")
    bench.judge("all end at coverage 1", set(column(rows, "coverage")) == {1})
    bench.at_most("time to 99% over exchange's", ratio(rows, "seconds_to_99", "exchange"), 1 / 2)
    return words, rows


def repeats(bench):
    words, rows = starved(bench)
    rows = rows + bench.run("repeats", f"--modes crossover {words}")
    bench.at_most("repeats over crossover's", ratio(rows, "repeats", "crossover"), 1 / 3)


def quarter(bench, name, limit, most):
    # Hosts of nearly one size, or the largest alone would set the pace.
    web, network = f"{WEB},skew=0.3,latency=0.2", "bandwidth=30,pairs=0.25,from=3,until=90"
    words = f"--modes exchange,adaptive {EIGHT} {limit} --network {network} --synthetic {web}"
    rows = bench.run(name, words)
    bench.judge("all end at coverage 1", set(column(rows, "coverage")) == {1})
    for measure in ("seconds_to_99", "seconds"):
        bench.at_most(f"{measure} over exchange's", ratio(rows, measure, "exchange"), most)


def capacity(bench):
    quarter(bench, "capacity", "--delay 0.1 --concurrency 2", 1.1)


def politeness(bench):
    quarter(bench, "politeness", "--delay 2", 1.25)


def bandwidth(bench):
    rows = bench.run(
        "bandwidth",
        "--modes exchange,adaptive --agents 8 --delay 0.1 "
        "--network starved,bandwidth=3/10/30/100/300,until=300 "
        "--synthetic pages=1000,hosts=100,starts=8,size=300,skew=0.3",
        "measures",
    )
    bench.judge("all end at coverage 1", set(column(rows, "coverage")) == {1})


def cache(bench):
    rows = bench.run("cache", f"--modes exchange --agents 8 --cache on,off --synthetic {WEB}")
    on, off = column(rows, "overhead")
    bench.judge(f"the cache saves {1 - on / off:.0%} of the overhead", on < off)


def loaded(bench):
    """Real processes, while other work wants every core."""
    with ExitStack() as stack:
        for _ in range(os.cpu_count()):
            hog = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(hog.kill)
        rows = bench.run("loaded", f"--real --modes adaptive --agents 4,8 --synthetic {WEB}")
    bench.judge("adaptive has coverage 1 and overlap 1", exact(rows, "adaptive"))
    print("switches:", column(rows, "switches"))


EVERY = (sizes, healthy, starved, repeats, capacity, politeness, bandwidth, cache, loaded)
CHECKS = {check.__name__: check for check in EVERY}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CHECKS))
    parser.add_argument("--out", type=Path, help="Keep each check's report, rows and plots here.")
    parser.add_argument("--docs", action="store_true", help="Replace the plots in docs/plots.")
    args = parser.parse_args()
    if unknown := set(args.names) - CHECKS.keys():
        parser.error(f"there is no check {min(unknown)}: use {', '.join(CHECKS)}")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.out or Path(scratch), args.docs)
        for name in args.names or CHECKS:
            CHECKS[name](bench)
    sys.exit(bool(bench.missed))
