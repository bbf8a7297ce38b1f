"""Whether a crawl slows down or swells as its state grows, and how soon it resumes.

python benches/long_crawl.py [--pages N] [--plot FILE]

One durable agent crawls the in-process synthetic web, which has a host for every ten pages fetched.
A page has 60 links, of which 18 lead to other hosts and most are new. Times are CPU time. Bytes
written are the `wchar` of the process, less the size of its WARC files.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import trio
from usage import bytes_written, memory, parser_for, swarm_crawl, verdict

from swarm.api.job import make_job
from swarm.api.runner.engine import Engine
from swarm.api.runner.worker import tune_garbage_collector

MAX_SLOWDOWN, MAX_MEGABYTES, MAX_RESTART_SECONDS = 1.15, 300, 5.0
MAX_BYTES_WRITTEN_A_PAGE, MAX_BYTES_A_URL = 20_000, 150
STEPS = 50
# What runs on the event loop and is timed by the agent itself.
OWN_STAGES = ("parse", "route", "write")


class Sample(NamedTuple):
    pages: int
    known: int
    megabytes: float  # Anonymous memory: the state's mapped pages are the kernel's to drop.
    seconds: dict[str, float]


async def crawl(out: Path, pages: int) -> list[Sample]:
    spec = f"uniform,pages={500 * pages},hosts={pages // 10},skew=0.5,links=60,foreign=0.3"
    spec += f",latency=0,starts={pages // 1000}"
    options = {"out": out, "synthetic": spec, "max_pages": pages}
    tune_garbage_collector()  # As the command does.
    engine = Engine(make_job((), (), options))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(engine.run)
        await engine.start()
        samples = [sample(engine)]
        for step in range(1, STEPS + 1):
            while (now := sample(engine)).pages < pages * step // STEPS:
                if engine.statistics().ended:
                    sys.exit(f"the crawl ended after {now.pages:,} pages")
                await trio.sleep(0.2)
            samples.append(now)
            if not step % (STEPS // 10):
                show(samples[-1 - STEPS // 10], now)
        await engine.finish()
        await engine.close()
    return samples


def sample(engine: Engine) -> Sample:
    now, loop = engine.statistics(), time.thread_time()
    seconds = {stage: now.stages[stage] for stage in OWN_STAGES}
    seconds["commit"] = time.process_time() - loop
    seconds["fetch and the rest"] = loop - sum(now.stages[stage] for stage in OWN_STAGES)
    known = now.captures + now.queued + sum(now.skipped.values())
    return Sample(now.pages, known, memory(os.getpid(), "RssAnon"), seconds)


def costs(before: Sample, after: Sample) -> dict[str, float]:
    """In microseconds a page."""
    pages = max(1, after.pages - before.pages)
    return {stage: (s - before.seconds[stage]) / pages * 1e6 for stage, s in after.seconds.items()}


def show(before: Sample, after: Sample) -> None:
    each = costs(before, after)
    print(
        f"{after.pages:9,} pages {after.known:10,} known {after.megabytes:4.0f} MB "
        f"{sum(each.values()):5.0f} µs: " + ", ".join(f"{n} {c:.0f}" for n, c in each.items()),
        flush=True,
    )


def restart_seconds(out: Path, pages: int) -> float:
    """From the start of the command until a new capture is in a WARC file."""
    command = [*map(str, swarm_crawl(out, "--max-pages", 2 * pages))]
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not any(path.stat().st_size for path in out.rglob("*.warc.gz.open")):
                if process.poll() is not None:
                    sys.exit("the crawl did not resume")
                time.sleep(0.02)
            return time.monotonic() - started
        finally:
            process.send_signal(signal.SIGTERM)


def size_of(files: Iterable[Path]) -> int:
    return sum(path.stat().st_blocks * 512 for path in files)


def plot(samples: list[Sample], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    steps = [costs(*pair) for pair in pairwise(samples)]
    pages = [each.pages / 1e6 for each in samples[1:]]
    above.stackplot(pages, *([each[name] for each in steps] for name in steps[0]), labels=steps[0])
    above.set(ylabel="CPU µs a page", xlim=(pages[0], pages[-1]))
    below.plot(pages, [each.megabytes for each in samples[1:]])
    below.set(xlabel="million pages", ylabel="anonymous MB", ylim=(0, MAX_MEGABYTES))
    figure.legend(loc="outside upper center", ncols=len(steps[0]), frameon=False)
    figure.savefig(path)


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--pages", type=int, default=200_000)
    parser.add_argument("--plot", type=Path, metavar="FILE")
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep the crawl there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = options.out or Path(scratch, "out")
        samples = trio.run(crawl, out, options.pages)
        written = bytes_written(os.getpid()) - size_of(out.rglob("*.warc.gz"))
        state = size_of(out.glob("*/state/*"))
        print(f"  {state / 1e6:,.0f} MB of state, {written / 1e6:,.0f} MB written")
        restart = restart_seconds(out, options.pages)
    if options.plot:
        plot(samples, options.plot)
    tenths = [sum(costs(*pair).values()) for pair in pairwise(samples[:: STEPS // 10])]
    ratio, peak = tenths[-1] / tenths[1], max(each.megabytes for each in samples)
    met = verdict(f"last tenth within {MAX_SLOWDOWN}", f"{ratio:.2f}", ratio <= MAX_SLOWDOWN)
    met &= verdict(f"under {MAX_MEGABYTES} MB", f"{peak:.0f}", peak < MAX_MEGABYTES)
    a_page, a_url = written / samples[-1].pages, state / samples[-1].known
    name = f"under {MAX_BYTES_WRITTEN_A_PAGE:,} bytes written a page beside its WARC"
    met &= verdict(name, f"{a_page:,.0f}", a_page < MAX_BYTES_WRITTEN_A_PAGE)
    name = f"under {MAX_BYTES_A_URL} bytes of state a known URL"
    met &= verdict(name, f"{a_url:.0f}", a_url < MAX_BYTES_A_URL)
    name = f"fetching again in {MAX_RESTART_SECONDS:g} s"
    met &= verdict(name, f"{restart:.1f}", restart <= MAX_RESTART_SECONDS)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
