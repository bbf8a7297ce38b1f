"""A broad, polite crawl with no option tuned, against the narrow one of `make bench`.

python benches/broad.py [--hosts N] [--pages N]

Each host has a loopback address of its own and answers after 200 ms, which takes nginx's echo
module (libnginx-mod-http-echo). A shorter crawl follows under `ulimit -n 1024`.
"""

import resource
import sys
import tempfile
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from statistics import median

import sites
from usage import Usage, parser_for, run, swarm_crawl, verdict

LATENCY_SECONDS, DELAY_SECONDS = 0.2, 1.0
TARGET_SHARE, MAX_MEGABYTES = 0.8, 400
FEW_DESCRIPTORS = ["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh"]
# nginx logs times to the millisecond, and reads its clock once for all the events at hand.
CLOCK_SLACK_SECONDS = 0.05


def crawl(web: sites.Web, out: Path, *options: object, wrapper: list[str] | None = None) -> Usage:
    command = swarm_crawl(out, "--seeds", web.seeds, *sites.ONLY_LOOPBACK, *options)
    usage = run([*(wrapper or []), *command])
    hits = web.server.take_hits()
    pages = sites.pages_in(hits)
    if not len(pages) == len(set(pages)) == web.pages:
        sys.exit(f"fetched {len(set(pages))} of {web.pages} pages, in {len(pages)} requests")
    starts = defaultdict(list)
    for hit in hits:
        starts[hit.address].append(hit.start)
    gap = min(b - a for times in starts.values() for a, b in pairwise(times))
    if not options and gap < DELAY_SECONDS + LATENCY_SECONDS - CLOCK_SLACK_SECONDS:
        sys.exit(f"a host had two requests {gap:.3f} s apart")
    print(
        f"  {web.pages:,} pages, {len(hits):,} requests, {len(starts):,} hosts: "
        f"{web.pages / usage.cpu:,.0f} pages a CPU second, {web.pages / usage.wall:,.0f} a second, "
        f"{usage.megabytes:.0f} MB",
        flush=True,
    )
    return usage


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--hosts", type=int, default=5000)
    parser.add_argument("--pages", type=int, default=20, help="on each host")
    options = parser.parse_args()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # For nginx.
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        with sites.made_up(scratch / "narrow", 100, 50) as web:
            runs = [crawl(web, scratch / f"out-{n}", "--delay", 0) for n in range(3)]
            narrow = web.pages / median(usage.cpu for usage in runs)
        with sites.made_up(
            scratch / "broad", options.hosts, options.pages, latency=LATENCY_SECONDS
        ) as web:
            usage = crawl(web, scratch / "out-broad")
            share, peak = web.pages / usage.cpu / narrow, usage.megabytes
        with sites.made_up(scratch / "few", options.hosts, 2, latency=LATENCY_SECONDS) as web:
            crawl(web, scratch / "out-few", wrapper=FEW_DESCRIPTORS)
    print("met    every page fetched under ulimit -n 1024")
    met = verdict(f"{TARGET_SHARE:.0%} of the narrow rate", f"{share:.0%}", share >= TARGET_SHARE)
    met &= verdict(f"under {MAX_MEGABYTES} MB", f"{peak:.0f}", peak < MAX_MEGABYTES)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
