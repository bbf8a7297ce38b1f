"""Times `get` among a million captures, with an index for each file and with a merged one.

python benches/archive_lookup.py [CAPTURES]
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from random import Random
from statistics import median

from writing import new_writer

import swarm.archive
from swarm.archive.indexes import MAX_SEPARATE_INDEXES
from swarm.web.http.response import Response

LOOKUPS = 1000
TARGET_MS = 20
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n"


def url(number):
    return f"http://site{number % 5003}.test/page/{number}"


def write(folder, count, files):
    for file in range(files):
        archive = new_writer(folder, f"a{file}", seed=file)
        for number in range(file, count, files):
            page = Response.from_wire(url(number), HEAD, b"<p>%d" % number)
            archive.append(archive.prepare(page, 1_700_000_000))
        archive.flush(batch := archive.take_batch())
        archive.close(batch.position)


def measure(label, folder, count):
    times = []
    for turn in ("first ever", "first after opening"):
        started = time.perf_counter()
        archive = swarm.archive.open(folder)
        archive.get(url(0))
        print(f"{label}: {turn} {1000 * (time.perf_counter() - started):,.0f} ms")
    cpu = time.process_time()
    for number in Random(1).choices(range(count), k=LOOKUPS):
        started = time.perf_counter()
        content = archive.get(url(number)).content
        times.append(1000 * (time.perf_counter() - started))
        assert content == b"<p>%d" % number
    slow = sorted(times)[LOOKUPS * 99 // 100]
    cpu = 1000 * (time.process_time() - cpu) / LOOKUPS
    print(f"{label}: median {median(times):.2f} ms, 99th percentile {slow:.2f}, CPU {cpu:.2f}")
    return slow


def main(count=1_000_000):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SWARM_CACHE"], folder = scratch, Path(scratch, "crawl")
        # The most files that are searched one by one is the slowest case. One more, and they merge.
        write(folder, count, MAX_SEPARATE_INDEXES)
        separate = measure(f"{count:,} captures, {MAX_SEPARATE_INDEXES} indexes", folder, count)
        write(folder / "more", 1, 1)
        merged = measure("one file more, merged", folder, count)
    return 0 if max(separate, merged) < TARGET_MS else "The target was missed."


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
