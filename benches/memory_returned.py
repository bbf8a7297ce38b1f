"""Whether a program that runs one crawl after another gets its memory back.

    python benches/memory_returned.py

It runs forty small crawls in one process, as a web service might, and prints the resident memory
between them. The process holds a million objects of its own, since Python seldom looks for cycles
among the old objects of a large program. The target: from the fifth crawl on, it grows by at most
20 MB.
"""

import argparse
import os
import subprocess
import sys

import swarm

WARM_UP_CRAWLS = 5
MAX_GROWTH_MB = 20


def resident_mb() -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])) / 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--crawls", type=int, default=40)
    parser.add_argument("--web", default="pages=100,hosts=5,latency=0,size=20000")
    args = parser.parse_args()
    service: list[list[int]] = [[] for _ in range(1_000_000)]
    print(f"before, with {len(service):,} objects: {resident_mb():4.0f} MB")
    sizes = []
    for number in range(1, args.crawls + 1):
        with swarm.crawl(synthetic=args.web) as pages:
            count = sum(1 for _ in pages)
        sizes.append(resident_mb())
        if number == 1 or number % WARM_UP_CRAWLS == 0:
            print(f"after crawl {number:3}, of {count} pages: {sizes[-1]:4.0f} MB")
    growth = sizes[-1] - sizes[WARM_UP_CRAWLS - 1]
    print(f"growth: {growth:.0f} MB, against a target of {MAX_GROWTH_MB}")
    return 0 if growth <= MAX_GROWTH_MB else 1


if __name__ == "__main__":
    sys.exit(main())
