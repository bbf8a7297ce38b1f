"""What one large download costs an agent in memory, and the other hosts in pages a second.

    python benches/large_download.py [--gigabytes 2] [--rounds 3]

Runs with and without the download alternate. The rate comes from nginx's log, from the download's
request until its WARC file is sealed. Needs Linux, and four times its size in free disk.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random
from typing import NamedTuple

from nginx import Nginx, nginx

HOSTS = [f"127.0.0.{n}" for n in range(2, 22)]
PAGES, LINKS, PAGE_BYTES = 5000, 3, 25_000
# The large file's host gets to it this long into the crawl, when the rest are under way.
WARM_UP_SECONDS = 2
MAX_SECONDS = 240
MAX_GROWTH_MB, MIN_SHARE = 50, 0.8


class Run(NamedTuple):
    seconds: float
    rate: float
    peak_mb: float


def make_site(root: Path, size: int) -> None:
    """Each host has the same tree of pages, so its work depends on links being committed."""
    root.mkdir()
    random = Random(1)
    words = [random.randbytes(3).hex() for _ in range(2000)]
    for page in range(PAGES):
        children = range(page * LINKS + 1, min(PAGES, page * LINKS + LINKS + 1))
        links = "".join(f'<a href="{child}.html">more</a>' for child in children)
        (root / f"{page}.html").write_text(
            " ".join(random.choices(words, k=PAGE_BYTES // 7)) + links
        )
    (root / "slow.txt").write_text(f"User-agent: *\nCrawl-delay: {WARM_UP_SECONDS}\n")
    block = random.randbytes(2**23)  # It does not compress, like a video or a disk image.
    with (root / "large.bin").open("wb") as file:
        for start in range(0, size, len(block)):
            file.write(block[: size - start])


def crawl(site: Nginx, folder: Path, delay: float, size: int, seconds: float | None) -> Run:
    """With `seconds`, leaves the download out and measures for that long."""
    first = "/slow.txt" if seconds else "/large.bin"
    with tempfile.TemporaryDirectory(dir=folder) as out:
        command = [sys.executable, "-m", "swarm", "crawl", "--out", out, "--delay", str(delay)]
        command += [site.url(first), *(site.url("/0.html", host) for host in HOSTS)]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as agent:
            try:
                give_up_at, end = time.time() + MAX_SECONDS, None
                while end is None or time.time() < end:
                    if agent.poll() is not None or time.time() > give_up_at:
                        sys.exit("the crawl ended, or took too long, before it could be measured")
                    time.sleep(0.1)
                    if not seconds and largest_file(Path(out)) >= size:
                        end = time.time()
                    elif seconds and end is None and first in site.log.read_text():
                        end = time.time() + seconds
                peak = peak_mb(agent.pid)
            finally:
                agent.send_signal(signal.SIGTERM)
    hits = site.take_hits()
    start = next(hit.start for hit in hits if hit.path == first)
    pages = sum(hit.address in HOSTS and start <= hit.start < end for hit in hits)
    return Run(end - start, pages / (end - start), peak)


def largest_file(folder: Path) -> int:
    try:
        return max((path.stat().st_size for path in folder.rglob("*.warc.gz")), default=0)
    except FileNotFoundError:  # A file has just been renamed.
        return 0


def peak_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--delay", type=float, default=0.1, help="for each of the other hosts")
    options = parser.parse_args()
    size, shares, growths = int(options.gigabytes * 1e9), [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_site(folder / "site", size)
        block = f"""root {folder}/site;
            location = /robots.txt {{ if ($server_addr = 127.0.0.1) {{ rewrite ^ /slow.txt; }} }}"""
        with nginx(folder / "nginx", block, ["127.0.0.1", *HOSTS]) as site:
            for _ in range(options.rounds):
                large = crawl(site, folder, options.delay, size, None)
                plain = crawl(site, folder, options.delay, size, large.seconds)
                shares.append(large.rate / plain.rate)
                growths.append(large.peak_mb - plain.peak_mb)
                print(
                    f"{large.seconds:.1f} s: {large.rate:.0f} against {plain.rate:.0f} pages/s, "
                    f"{large.peak_mb:.0f} against {plain.peak_mb:.0f} MB, "
                    f"load {os.getloadavg()[0]:.1f}",
                    flush=True,
                )
    share, growth = statistics.median(shares), max(growths)
    print(
        f"Other hosts kept {share:.0%} of their rate (median). Memory grew {growth:.0f} MB at most."
    )
    return 0 if share >= MIN_SHARE and growth < MAX_GROWTH_MB else 1


if __name__ == "__main__":
    sys.exit(main())
