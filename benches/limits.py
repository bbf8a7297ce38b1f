"""Gives `swarm crawl` input past each of its limits, under a cap on its memory.

    python benches/limits.py [CASE...]

Each case is a real crawl of a bad host beside a good one, both on loopback. It must end, name the
limit, and have all the good host's pages. Needs Linux and GNU time. The exit status is 1 if
any case fails.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from itertools import chain, count, repeat
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.support.rawserver import CLOSE, HANG, RawServer, page, redirect, reply

CAP_BYTES = 512 * 2**20
MAX_SECONDS = 300
GOOD_PAGES = 20
MIB = 2**20
OK = b"HTTP/1.1 200 OK\r\n"
HTML = OK + b"Content-Type: text/html\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
URLSET = b'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">'


class Case(NamedTuple):
    says: str  # In the crawl's messages or in a URL's outcome. Empty if the excess is only dropped.
    routes: Callable[[], dict] = dict
    options: tuple[str, ...] = ()
    status: int = 0


def endless(head, piece, pause=0):
    return lambda request: chain([head], repeat([piece, pause] if pause else piece))


def bomb(start, piece, size, kind="text/html"):
    packer = zlib.compressobj(1, wbits=31)
    block = piece * (MIB // len(piece))
    body = packer.compress(start) + b"".join(packer.compress(block) for _ in range(size // MIB))
    return reply(body + packer.flush(), 200, {"Content-Type": kind, "Content-Encoding": "gzip"})


def at_root(make, *options, says=""):
    return Case(says, lambda: {"/": make()}, options)


def everywhere(make, says):
    """`make` gets a new number for each request."""
    numbers = count()
    missing = dict.fromkeys(["/robots.txt", "/sitemap.xml"], reply(status=404))
    return Case(says, lambda: {**missing, "*": lambda request: make(next(numbers))})


def link_to(path, says):
    return at_root(lambda: page(f'<a href="{path}">'), says=says)


def sitemap(make, says):
    return Case(says, lambda: {"/sitemap.xml": make(), "/": page("")})


def robots(make, says):
    return Case(says, lambda: {"/robots.txt": make(), "/": page("")})


def elsewhere(pattern, many):
    """Links that are out of scope, and so are never fetched."""
    return b"".join(pattern % n for n in range(many))


QUICK = ("--timeout", "1")
CASES = {
    "nothing wrong": at_root(lambda: page("")),
    "endless head": at_root(lambda: endless(OK, b"X: y\r\n" * 1000), says="a head over"),
    "endless 103s": at_root(lambda: endless(b"", b"HTTP/1.1 103 E\r\n\r\n" * 99), says="head over"),
    "endless body": at_root(
        lambda: endless(OK + b"\r\n", bytes(MIB)), "--max-size", "1GB", says="truncated: length"
    ),
    "endless tiny chunks": at_root(lambda: endless(CHUNKED, b"1\r\nx\r\n" * 9999), says="trunc"),
    "endless chunk line": at_root(lambda: endless(CHUNKED + b"1\r\nx\r\n", b"0" * 999), says="tru"),
    "endless trailers": at_root(lambda: endless(CHUNKED + b"0\r\n", b"X: y\r\n" * 999), says="tru"),
    "silence": at_root(lambda: HANG, *QUICK, says="timeout"),
    "dripping head": at_root(lambda: endless(OK, b"x", 0.2), *QUICK, says="timeout"),
    "dripping body": at_root(lambda: endless(OK + b"\r\n", b"x", 0.2), *QUICK, says="ed: time"),
    "radio": at_root(lambda: endless(OK + b"\r\n", bytes(2000), 0.1), *QUICK, says="ed: time"),
    "gzip bomb": at_root(lambda: bomb(b"", b" ", 1024 * MIB), says="MB of text"),
    "many links": at_root(
        lambda: page(elsewhere(b"<a href=//x.test/%d>", 400_000)), says="200,000 links"
    ),
    "many tags": at_root(lambda: bomb(b"", b"<img src=a>", 15 * MIB), says="500,000 tags"),
    "long base": at_root(
        lambda: page(
            b"<base href=//x.test/%b/>" % (b"b" * 8000) + elsewhere(b"<a href=%d>", 10**5)
        ),
        says=" links",
    ),
    "deep nesting": at_root(lambda: bomb(b"", b"<div><b>", 15 * MIB)),
    "many attributes": at_root(lambda: bomb(b"<a ", b"x=y ", 15 * MIB)),
    "many entities": at_root(lambda: bomb(b'<a href="', b"&amp;", 15 * MIB)),
    "long srcset": at_root(lambda: bomb(b'<img srcset="', b"a 1x,", 15 * MIB)),
    "long style sheet": at_root(lambda: bomb(b"", b"url(a)/*", 64 * MIB, "text/css"), says="MB of"),
    "many cookies": at_root(
        lambda: page("", [f"Set-Cookie: c{n}={'v' * 100}" for n in range(2000)])
    ),
    "long URL": link_to("/" + "x" * 10**6, ""),
    "many segments": link_to("".join(f"/{n}" for n in range(33)), "too many path segments"),
    "repeating segments": link_to("/a" * 8, "repeating path segments"),
    "many parameters": link_to("?" + "&".join(map(str, range(65))), "too many query"),
    "endless redirects": everywhere(lambda n: redirect(f"/{n}"), "too many redirects"),
    "endless frames": everywhere(lambda n: page(f"<iframe src=/{n}>"), "or embeddings"),
    "calendar": everywhere(lambda n: page(f"<a href=/{n}>next"), "repeating content"),
    "robots.txt bomb": robots(lambda: bomb(b"User-agent: *\n", b"Disallow: /*a*\n", 256 * MIB), ""),
    "endless robots.txt": robots(lambda: endless(OK + b"\r\n", b"# note\n" * 9999), ""),
    "long Crawl-delay": robots(lambda: reply("User-agent: *\nCrawl-delay: 601"), "Crawl-delay"),
    "long Retry-After": at_root(
        lambda: reply(b"", 429, {"Retry-After": 7200}), says="is away"
    )._replace(status=3),
    "sitemap bomb": sitemap(lambda: bomb(URLSET, b"<x/>  ", 256 * MIB, "text/xml"), "in part"),
    "sitemap token": sitemap(lambda: bomb(URLSET + b"<!--", b"x", 64 * MIB, "text/xml"), "in part"),
    "sitemap entries": sitemap(
        lambda: [OK, b"\r\n", elsewhere(b"http://x.test/%d\n", 600_000), CLOSE], "in part"
    ),
    "endless TOML": Case("over 1 MiB", options=("--config", "/dev/zero"), status=2),
    "endless cookie file": Case("over 16 MiB", options=("--cookies", "/dev/zero"), status=2),
    "endless CA file": Case("over 16 MiB", options=("--ca-file", "/dev/zero"), status=2),
    "endless secret file": Case("secret", options=("--secret-file", "/dev/zero"), status=2),
}


def swarm(*arguments):
    """The exit status, all that it printed, its CPU seconds and its peak memory in MiB."""
    # A child's own count would start at the size of this process.
    command = ["time", "-qf", "\n%U %S %M", "timeout", "-s", "KILL", "--foreground"]
    command += [str(MAX_SECONDS), "prlimit", f"--data={CAP_BYTES}", sys.executable, "-m", "swarm"]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True, check=False)
    errors, user, system, peak = f"- {done.stderr}".rsplit(maxsplit=3)
    return done.returncode, done.stdout + errors[2:], float(user) + float(system), int(peak) / 1024


def passes(name, case, out):
    index = page("".join(f"<a href=/{n}>" for n in range(GOOD_PAGES)))
    with (
        RawServer(case.routes()) as bad,
        RawServer({f"/{n}": index for n in range(GOOD_PAGES)}, addresses=["127.0.0.2"]) as good,
    ):
        start = time.monotonic()
        seeds = bad.url(), good.url("/0")
        options = "--out", out, "--delay", "0", *case.options
        status, said, cpu, peak = swarm("crawl", *seeds, *options)
        seconds = time.monotonic() - start
    sound, good_seconds = status == case.status, "-"
    if sound and not status:
        listed = swarm("status", "--out", out, "--urls", "--json")[1]
        outcomes = [json.loads(line) for line in listed.splitlines()]
        said = " ".join({f"{each['reason']}: {each['detail']}" for each in outcomes})
        fetched = [each["url"] for each in outcomes if each["outcome"] == "fetched"]
        sound = sum(url.startswith(good.url()) for url in fetched) == GOOD_PAGES
        good_seconds = f"{good.log[-1].time - good.log[0].time:.1f}"
    sound &= case.says in said
    print(
        f"{name:22}{seconds:7.1f}{cpu:7.1f}{peak:7.0f}{good_seconds:>13}",
        "" if sound else f"FAILED with status {status}: {said[-400:]}",
        flush=True,
    )
    return sound


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help="part of a case's name")
    wanted = parser.parse_args().cases or [""]
    print(f"{'':22}{'s':>7}{'CPU s':>7}{'MiB':>7}{'good host s':>13}")
    results = []
    for name, case in CASES.items():
        if any(part in name for part in wanted):
            with tempfile.TemporaryDirectory() as folder:
                results.append(passes(name, case, folder + "/out"))
    print(f"{sum(results)} of {len(results)} passed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
