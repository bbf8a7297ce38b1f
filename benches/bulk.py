"""Megabytes a second from nginx into WARC, with responses of 1 MB on average.

python benches/bulk.py [--megabytes N] [--agents N,N]

In the first crawl nine responses in ten are media, which does not compress. In the second all are
HTML. The time runs from the start of the command until its files are sealed.
"""

import shutil
import sys
import tempfile
from pathlib import Path
from random import Random

import sites
from nginx import nginx
from usage import parser_for, run, swarm_crawl, verdict

HOSTS = 100
MEAN_BYTES = 10**6
TARGET_MB_PER_SECOND = 170


def write_site(root: Path, count: int, media: bool) -> int:
    """Every host serves this one folder. Gives its size."""
    random, names, total = Random(0), [], 0
    root.mkdir(parents=True)
    for number in range(count):
        size = int(MEAN_BYTES * (0.1 + 1.8 * (number + 0.5) / count))
        if media and number % 10 != 5:
            name, body = f"{number}.png", random.randbytes(size)
        else:
            name, body = f"{number}.html", page(random, size)
        names.append(name)
        total += (root / name).write_bytes(body)
    links = (f'<img src="{n}">' if n.endswith("png") else f'<a href="{n}">more</a>' for n in names)
    (root / "index.html").write_text("<!doctype html>\n" + "\n".join(links))
    return total


def page(random: Random, size: int) -> bytes:
    """As dense in tags and links as the pages of `make bench`. The links lead to the home page."""
    parts = (sites.page(1, 1, [""], random, sites.PAGE_BYTES) for _ in range(size // 20_000 + 1))
    return "".join(parts).encode()[:size]


def measure(scratch: Path, megabytes: int, media: bool, agents: list[int]) -> float:
    count, names, best = max(10, megabytes // HOSTS), sites.addresses(HOSTS), 0.0
    size = HOSTS * write_site(scratch / "site", count, media) / 1e6
    incompressible = HOSTS * sum(path.stat().st_size for path in scratch.glob("site/*.png")) / 1e6
    with nginx(scratch / "nginx", f"root {scratch}/site;", names) as server:
        seeds = sites.write_seeds(scratch, [server.url("", name) for name in names], "/")
        for number in agents:
            words = ["--seeds", seeds, "--delay", 0, "--agents", number, *sites.ONLY_LOOPBACK]
            usage = run(swarm_crawl(scratch / "out", *words))
            served = [(hit.address, hit.path) for hit in server.take_hits() if hit.status == 200]
            if not len(served) == len(set(served)) == HOSTS * (count + 1):
                sys.exit(f"fetched {len(served)} of {HOSTS * (count + 1)} files")
            stored = sum(path.stat().st_size for path in scratch.glob("out/**/*.warc.gz")) / 1e6
            if stored < incompressible:
                sys.exit(f"{stored:,.0f} MB of WARC cannot hold {incompressible:,.0f} MB of media")
            shutil.rmtree(scratch / "out")
            best = max(best, size / usage.wall)
            print(
                f"  {'media' if media else 'HTML'}, --agents {number}: {size:,.0f} MB into "
                f"{stored:,.0f} MB of WARC, {size / usage.wall:.0f} MB a second, "
                f"{size / usage.cpu:.0f} a CPU second"
                + f", {usage.megabytes:.0f} MB of memory"
                * (number == 1),
                flush=True,
            )
    return best


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--megabytes", type=int, default=4000, help="of media; half that of HTML")
    parser.add_argument("--agents", type=lambda text: [*map(int, text.split(","))], default=[1, 2])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        rate = measure(Path(name, "media"), options.megabytes, True, options.agents)
        measure(Path(name, "html"), options.megabytes // 2, False, options.agents)
    met = verdict(
        f"{TARGET_MB_PER_SECOND} MB a second", f"{rate:.0f}", rate >= TARGET_MB_PER_SECOND
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
