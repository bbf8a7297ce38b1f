"""Has other people's tools judge our exports: `wacz validate`, pywb, warcio and DuckDB.

python benches/archive_interop.py WACZ WAYBACK

WACZ and WAYBACK are those programs, each from a virtual environment of its own
(`pip install wacz`, `pip install pywb`). The archives are a three-agent crawl of a synthetic web,
a crawl of Debian's python3.11-doc, and a pair of revisits.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import httpx
import trio
from nginx import nginx
from replaying import replaying
from sites import ONLY_LOOPBACK
from warcio.archiveiterator import ArchiveIterator
from writing import new_writer

import swarm.archive
from swarm.archive.search.searcher import Searcher
from swarm.archive.warc.writer import Revisit
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.web.http.response import Response

SPEC = "powerlaw,pages=600,hosts=30,seed=1"
SITE = Path("/usr/share/doc/python3.11/html")
DOCS = Path(__file__).resolve().parents[1] / "docs/exporting.md"


def run(*words):
    command = [sys.executable, "-m", "swarm", *words]
    return subprocess.run(command, check=True, capture_output=True).stdout


def crawl_synthetic():
    """Each of these gives what every URL should come back as, by its source and not the archive."""
    run("crawl", "--synthetic", SPEC, "--agents=3", "--out=all/synthetic")
    web = SyntheticWeb.parse(SPEC)

    async def served():
        async with httpx.AsyncClient(transport=web.transport()) as client:
            return {url: (await client.get(url)).content for url in web.reachable}

    bodies, searcher = trio.run(served), Searcher(swarm.archive.open("all/synthetic"))
    pages = list(filter(web.words, bodies))
    found = [[hit.url for hit in searcher.search(web.words(url)[0])] == [url] for url in pages]
    return bodies, tally("search finds a synthetic page by its own word", found)


def crawl_site():
    with nginx(Path("nginx").absolute(), f"root {SITE};") as site:
        run("crawl", site.url(), "--delay=0", "--out=all/site", *ONLY_LOOPBACK)
        paths = [hit.path for hit in site.take_hits() if hit.status == 200]
    return {
        site.url(path): (SITE / (path[1:].partition("?")[0] or "index.html")).read_bytes()
        for path in paths
    }


def write_revisits():
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n\r\n"
    archive = new_writer(Path("all/revisits"), "a")
    for name, later in [("same", head), ("unmodified", b"HTTP/1.1 304 Not Modified\r\n\r\n")]:
        first = Response.from_wire(f"http://again.test/{name}", head, name.encode())
        again = Response.from_wire(first.url, later, name.encode() if later == head else b"")
        archive.append(archive.prepare(first, 1e9))
        archive.append(archive.prepare(again, 1.5e9, Revisit(1e9, first.payload_digest)))
    archive.flush(batch := archive.take_batch())
    archive.close(batch.position)
    return {f"http://again.test/{name}": name.encode() for name in ("same", "unmodified")}


def replay(wayback, bodies):
    with replaying(wayback, "all") as client:
        latest = "29990101000000id_/"
        return [client.get(latest + url).content == body for url, body in bodies.items()]


def read_derived(name):
    written = json.loads(run("export", name, "all", f"--out={name}.gz", "--json"))["count"]
    with Path(f"{name}.gz").open("rb") as file:
        sound = []
        for record in ArchiveIterator(file, check_digests="raise"):
            block = record.content_stream().read().decode()
            if record.rec_type != "warcinfo":
                whole = json.loads(block)["Envelope"] if name == "wat" else block
                sound.append(bool(whole and record.digest_checker.passed))
    return sound + [False] * (written - len(sound))


def tally(what, outcomes):
    print(f"{what}: {sum(outcomes):,} of {len(outcomes):,}", flush=True)
    return bool(outcomes) and all(outcomes)


def main(wacz, wayback):
    bodies, searched = crawl_synthetic()
    bodies |= crawl_site() | write_revisits()
    archive = swarm.archive.open("all")
    run("export", "wacz", "all")
    run("export", "parquet", "all")
    valid = subprocess.run([wacz, "validate", "-f", "export.wacz"]).returncode == 0
    queries = re.findall(r"```sql\n(.*?)```", DOCS.read_text(), re.DOTALL)
    met = [
        searched,
        tally("get, byte for byte", [archive.get(url).content == bodies[url] for url in bodies]),
        tally("wacz validate", [valid]),
        tally("pywb replays from our index, byte for byte", replay(wayback, bodies)),
        tally("warcio reads WET records", read_derived("wet")),
        tally("warcio reads WAT records", read_derived("wat")),
        tally("the docs' queries give rows", [bool(duckdb.sql(q).fetchall()) for q in queries]),
    ]
    return 0 if all(met) else "A check failed."


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    programs = [str(Path(name).absolute()) for name in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["SWARM_CACHE"] = scratch
        sys.exit(main(*programs))
