"""How much true PageRank each order has fetched early in a crawl, and how much of a link farm.

    python benches/order.py [powerlaw | farm | real] [SEEDS]

Agents make one request at a time, so that they have to choose. The oracle knows PageRank, and takes
the best of the URLs that it has found. `real` needs Debian's python3.11-doc and postgresql-doc-15.
"""

import heapq
import math
import sys
import tempfile
from pathlib import Path
from statistics import mean

from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.web.extract.links import Kind, extract
from swarm.web.http.response import Response

SHARES = (0.1, 0.2)
WEB = "powerlaw,pages=50000,size=300"
MANUALS = {
    "python3.11-doc": Path("/usr/share/doc/python3.11/html"),
    "postgresql-doc-15": Path("/usr/share/doc/postgresql-doc-15/html"),
}


def crawl(web, seed, order="importance", agents=1, share=SHARES[-1], **options):
    most = math.ceil(share * len(web.reachable))
    options |= {"order": order, "concurrency": 1, "max_pages": most}
    return Simulation(web, agents, seed=seed, **options).run()


def qualities(web, seed, **keywords):
    result = crawl(web, seed, **keywords)
    return [result.quality(web, share) for share in SHARES]


def oracle(web):
    rank, taken, seen = web.pagerank, [], set(web.seeds)
    heap = sorted((-rank[url], url) for url in seen)
    while len(taken) < SHARES[-1] * len(web.reachable):
        url = heapq.heappop(heap)[1]
        taken.append(rank[url])
        for link in (set(web.links(url)) - seen) & web.reachable:
            seen.add(link)
            heapq.heappush(heap, (-rank[link], link))
    return [sum(taken[: math.ceil(share * len(web.reachable))]) for share in SHARES]


def compare(title, webs, swarm=False, **options):
    runs = [
        [
            qualities(web, seed, order="breadth", **options),
            qualities(web, seed, **options),
            oracle(web),
            *([qualities(web, seed, agents=8)] if swarm else []),
        ]
        for seed, web in enumerate(webs)
    ]
    for index, share in enumerate(SHARES):
        plain, ours, best, *eight = (
            mean(each[index] for each in kind) for kind in zip(*runs, strict=True)
        )
        print(
            f"{title} at {share:.0%}: breadth {plain:.3f}, importance {ours:.3f},",
            f"oracle {best:.3f}; gap closed {(ours - plain) / (best - plain):.0%}",
            *(f"; 8 agents {each:.3f}, {each / ours:.1%} of one" for each in eight),
            flush=True,
        )


def powerlaw(seeds):
    compare("power law", (SyntheticWeb.parse(f"{WEB},seed={s}") for s in range(seeds)), swarm=True)


def farm(seeds):
    for hosts in (1, 500):
        runs = []
        for seed in range(seeds):
            web = SyntheticWeb.parse(f"{WEB},farm_pages=50000,farm_hosts={hosts},seed={seed}")
            result = crawl(web, seed, share=0.1)
            runs.append((mean(map(web.in_farm, result.fetched)), result.quality(web, 0.1)))
        shares, quality = zip(*runs, strict=True)
        print(
            f"a farm on {hosts} domains gets {mean(shares):.2%} of the first tenth,",
            f"{max(shares):.2%} at most; quality {mean(quality):.3f}",
            flush=True,
        )


def real(seeds):
    for name, root in MANUALS.items():
        with tempfile.NamedTemporaryFile("w", suffix=".txt") as file:
            file.writelines(f"{source} {target}\n" for source, target in links_in(root))
            file.flush()
            web = SyntheticWeb.parse("size=300", file.name, ["http://manual.test/index.html"])
            # With a delay, a page's links are committed before the next choice, as in real use.
            compare(f"{name}, {len(web.reachable)} pages,", [web] * seeds, delay=1.0)


def links_in(root):
    pages = {f"http://manual.test/{path.relative_to(root)}": path for path in root.rglob("*.html")}
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n"
    for url, path in sorted(pages.items()):
        links = extract(Response.from_wire(url, head, path.read_bytes()))
        yield from ((url, to) for to, kind in links.items() if kind is Kind.PAGE and to in pages)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (powerlaw, farm, real)}
    for part in [parts[sys.argv[1]]] if sys.argv[1:] else parts.values():
        part(int(sys.argv[2]) if sys.argv[2:] else 5)
