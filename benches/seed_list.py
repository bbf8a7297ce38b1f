"""A long seed list: how soon the crawl begins, also after a kill, and what reading it costs.

python benches/seed_list.py [COUNT] [--given AS...] [--agents N...] [--per-host N]

Each case runs the same command three times. The first run is killed halfway through the list, the
second once it has read all of it, and the third once it has found that there is nothing new.

By default each seed is on a host of its own, which costs the most. The hosts are loopback
addresses, and a proxy in this process answers for all of them, slowly, so that fetching is a small
part of the cost. Each page links to a host further down the list. Linux only.
"""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import IPv4Address
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from process_tree import ProcessTree, descendants
from usage import parser_for, python, swarm_crawl, verdict

import swarm

TARGET_SECONDS = 5.0
TARGET_BYTES_A_SEED = 1000  # 5 GB for five million.
MAX_MEGABYTES_A_PROCESS = 300
MAX_RUN_SECONDS = 3600
ANSWER_SECONDS = 0.5
CONCURRENCY = 16
FIRST_HOST = IPv4Address("127.1.0.0")
ALL_READ = "The seeds are all read"
PROGRAM = """
import logging, pathlib, sys, swarm
logging.basicConfig(level=logging.INFO)
given, path, out, agents, proxy, concurrency = sys.argv[1:]
seeds = pathlib.Path(path) if given == "path" else (line.strip() for line in open(path))
with swarm.crawl(
    seeds, out=out, agents=int(agents), proxy=proxy, concurrency=int(concurrency),
    allow_private="127.0.0.0/8", render="never",
) as pages:
    for page in pages:
        pass
"""


class Proxy(ThreadingHTTPServer):
    """The whole web. It notes when the first request of a run comes."""

    request_queue_size = 128

    def __init__(self, hosts: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.hosts = hosts
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.first_at: float | None = None

    def handle_error(self, request: object, client_address: object) -> None:
        """A crawler that is killed breaks its connections."""


class Handler(BaseHTTPRequestHandler):
    server: Proxy

    def do_GET(self) -> None:
        self.server.first_at = self.server.first_at or time.monotonic()
        time.sleep(ANSWER_SECONDS)
        url = urlsplit(self.path)
        number = int(IPv4Address(url.hostname)) - int(FIRST_HOST)
        body = f'<a href="http://{FIRST_HOST + (self.server.hosts - 1 - number)}/linked">link</a>'
        self.send_response(404 if url.path in ("/robots.txt", "/sitemap.xml") else 200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        """Nothing is logged."""


class Run(NamedTuple):
    first_request: float  # Seconds from the start of the process.
    wall: float
    cpu: float
    written: int  # Bytes, by all its processes.
    megabytes: float  # The most that any one process held, without mapped files.
    known: int  # URLs, at its end.


def field(pid: int, file: str, name: str) -> int:
    with suppress(OSError):
        if found := re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text()):
            return int(found[1])
    return 0


def known_urls(out: Path) -> int:
    try:
        status = swarm.Swarm(out).status()
    except swarm.SwarmError:
        return 0
    return status.queued + status.pages + status.failed


def run_until(
    command: list[object], stdin: str, out: Path, proxy: Proxy, is_over: Callable[[str], bool]
) -> Run:
    """Kills the crawl once it has made a request, and `is_over` says so of its output."""
    environment = {n: v for n, v in os.environ.items() if not n.lower().endswith("_proxy")}
    log = out.with_suffix(".log")
    proxy.first_at = None
    started = time.monotonic()
    with log.open("w") as output, Path(stdin).open("rb") as source:
        process = subprocess.Popen(
            list(map(str, command)), env=environment, stdin=source, stdout=output, stderr=output
        )
    tree = ProcessTree(process.pid)
    kilobytes = 0
    try:
        while not (proxy.first_at and is_over(log.read_text())):
            if process.poll() is not None or time.monotonic() > started + MAX_RUN_SECONDS:
                sys.exit(f"the crawl ended or hung:\n{log.read_text()[-2000:]}")
            sizes = (field(each.pid, "status", "RssAnon") for each in descendants(process.pid))
            kilobytes = max(kilobytes, *sizes)
            time.sleep(0.25)
        tree.look()
        written = sum(field(each.pid, "io", "wchar") for each in descendants(process.pid))
        wall = time.monotonic() - started
    finally:
        process.kill()  # Its agents exit with it.
        process.wait()
    time.sleep(1)
    first_request = proxy.first_at - started
    return Run(first_request, wall, tree.cpu_seconds(), written, kilobytes / 1e3, known_urls(out))


def measure(seeds: Path, count: int, given: str, agents: int, proxy: Proxy) -> bool:
    print(f"\n{count:,} seeds, given as {given}, --agents {agents}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        if given in ("file", "stdin"):
            command = swarm_crawl(
                out,
                *("--seeds", seeds if given == "file" else "-", "--agents", agents),
                *("--proxy", proxy.url, "--allow-private", "127.0.0.0/8"),
                *("--concurrency", CONCURRENCY, "--render", "never"),
            )
        else:
            command = [python(), "-c", PROGRAM, given, seeds, out, agents, proxy.url, CONCURRENCY]
        stdin = str(seeds) if given == "stdin" else os.devnull
        ends: dict[str, Callable[[str], bool]] = {
            "start": lambda _: known_urls(out) >= count / 2,
            "restart halfway": lambda output: ALL_READ in output,
            "restart at the end": lambda output: ALL_READ in output,
        }
        runs = {}
        for name, is_over in ends.items():
            run = runs[name] = run_until(command, stdin, out, proxy, is_over)
            print(
                f"  {name}: {run.wall:.1f} s, {run.cpu:.1f} CPU s, {run.written / 1e6:,.0f} MB "
                f"written, {run.megabytes:.0f} MB of memory, {run.known:,} URLs known",
                flush=True,
            )
    start, halfway, last = runs.values()
    cpu = start.cpu + halfway.cpu
    print(f"  reading it all: {cpu:.0f} CPU s, or {cpu / count * 1e6:.0f} µs a seed")
    written = start.written + halfway.written
    megabytes = max(run.megabytes for run in runs.values())
    verdicts = [
        verdict(
            f"first request within {TARGET_SECONDS:g} s, {name}",
            f"{run.first_request:.1f} s",
            run.first_request < TARGET_SECONDS,
        )
        for name, run in runs.items()
    ]
    verdicts += [
        verdict(
            f"under {TARGET_BYTES_A_SEED * count / 1e9:g} GB written",
            f"{written / 1e9:.2f} GB, or {written / count:,.0f} bytes a seed",
            written < TARGET_BYTES_A_SEED * count,
        ),
        verdict(
            f"under {MAX_MEGABYTES_A_PROCESS} MB a process",
            f"{megabytes:.0f} MB",
            megabytes < MAX_MEGABYTES_A_PROCESS,
        ),
        verdict("the first kill came inside the list", f"{start.known:,}", start.known < count),
        verdict("no seed is lost", f"{last.known:,} URLs known", last.known >= count),
    ]
    return all(verdicts)


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("count", type=int, nargs="?", default=5_000_000)
    parser.add_argument(
        "--given",
        nargs="+",
        default=["file"],
        choices=["file", "stdin", "path", "iterable"],
        help="the first two to the command, and the others to swarm.crawl()",
    )
    parser.add_argument("--agents", type=int, nargs="+", default=[1])
    parser.add_argument("--per-host", type=int, default=1, help="seeds on each host")
    options = parser.parse_args()
    hosts = -(-options.count // options.per_host)
    if not 0 < hosts <= 16_000_000:
        parser.error("loopback has room for 16 million hosts")
    with tempfile.NamedTemporaryFile("w") as file, Proxy(hosts) as proxy:
        for number in range(options.count):
            page, host = divmod(number, hosts)
            file.write(f"http://{FIRST_HOST + host}/start/{page}\n")
        file.flush()
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        met = [
            measure(Path(file.name), options.count, given, agents, proxy)
            for given in options.given
            for agents in options.agents
        ]
        proxy.shutdown()
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
