"""Measures `swarm profile` on a folder of real pages and images, against bare pygfried.

python benches/archive_profile.py [FOLDER]

The default folder is Debian's python3.11-doc. The small files are timed apart, since the cost of
a record weighs most on them.
"""

import json
import mimetypes
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from writing import new_writer

from swarm.web.http.response import Response

SMALL_BYTES = 25_000
TARGET_MB_PER_SECOND, TARGET_SHARE = 14, 0.6
FLAT = 1.2
# A process's peak memory counts its parent's at the fork, so a small process starts the command.
MEASURE = """
import os, subprocess, sys
usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)[2]
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
"""


def write(folder, root, files, copies):
    """All in one WARC file, so the cores have to share it."""
    archive = new_writer(folder, "bench")
    for copy in range(copies):
        for path in files:
            head = f"HTTP/1.1 200 OK\r\nContent-Type: {mimetypes.guess_type(path)[0]}\r\n\r\n"
            url = f"http://copy{copy}.test/{path.relative_to(root)}"
            page = Response.from_wire(url, head.encode(), path.read_bytes())
            archive.append(archive.prepare(page, time.time()))
        archive.flush(batch := archive.take_batch())
    archive.close(batch.position)


def bare_rate(files):
    """With the files at hand and the signatures loaded, in MB a CPU second."""
    os.environ["GOMAXPROCS"] = "1"  # A second thread would only make it look slower.
    import pygfried

    pygfried.identify(str(files[0]))
    started = time.process_time()
    for path in files:
        pygfried.identify(str(path), detailed=True)
    return sum(path.stat().st_size for path in files) / 1e6 / (time.process_time() - started)


def measure(label, root, files, copies):
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch, "crawl"), root, files, copies)
        command = [sys.executable, "-m", "swarm", "profile", "--workers=2", "--json"]
        bare, started = bare_rate(files), time.monotonic()
        printed = subprocess.check_output(
            [sys.executable, "-c", MEASURE, *command],
            cwd=scratch,
            env=os.environ | {"SWARM_CACHE": scratch},
        )
        wall = time.monotonic() - started
    totals, usage = printed.splitlines()
    totals, (cpu, peak) = json.loads(totals), map(float, usage.split())
    assert (totals["records"], totals["fault_count"]) == (len(files) * copies, 0)
    size, bare = totals["bytes"] / 1e6, (bare + bare_rate(files)) / 2
    print(
        f"{label}: {totals['records']:,} records, {size:.0f} MB: {size / wall:.0f} MB/s; "
        f"{size / cpu:.1f} MB a CPU second, {size / cpu / bare:.0%} of bare pygfried's {bare:.1f}; "
        f"largest process {peak:.0f} MB",
        flush=True,
    )
    return size / wall, size / cpu / bare, peak


def main(folder="/usr/share/doc/python3.11/html"):
    root = Path(folder)
    files = sorted(path for path in root.rglob("*") if path.is_file() and path.stat().st_size)
    if not files:
        return f"{root} has no files: name a folder of web pages."
    *_, peak = measure("once", root, files, 1)
    rate, share, later_peak = measure("ten times", root, files, 10)
    small = [path for path in files if path.stat().st_size < SMALL_BYTES]
    measure("small files", root, small, 10)
    met = rate >= TARGET_MB_PER_SECOND and share >= TARGET_SHARE and later_peak <= FLAT * peak
    return 0 if met else "A target was missed."


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
