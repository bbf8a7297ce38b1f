"""Pages per CPU second, beside other crawlers on the same nginx. `make bench` runs this.

python benches/compare.py --peers VENV [--web made-up|tls|real] [--rounds N]
python benches/compare.py --only swarm -- --replicas 1     (after `--`: options of `swarm crawl`)

Swarm keeps durable state and writes gzip WARC. Scrapy and Crawlee store nothing. All obey
robots.txt, with no delay. A run counts only if the server's log shows every page and every
host's robots.txt fetched.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

import sites
from nginx import find, program
from usage import Usage, parser_for, run, swarm_crawl, verdict

CRAWLERS = ("swarm", "scrapy", "crawlee", "wget", "wget2")
TARGETS = {"scrapy": 12, "crawlee": 8}
MAX_MEGABYTES = 200
# A crawler may fetch a seed again when a page links to it.
MAX_REPEATS = 0.03


def command(name: str, web: sites.Web, folder: Path, options: argparse.Namespace) -> list[object]:
    if name == "swarm":
        words = ["--seeds", web.seeds, "--delay", 0, *sites.ONLY_LOOPBACK]
        words += ["--ca-file", web.ca_file] if web.ca_file else []
        return swarm_crawl(folder / "crawl", *words, *options.swarm)
    if name in TARGETS:
        script = Path(__file__).absolute().parent / "peers" / f"{name}_crawl.py"
        return [options.peers.absolute() / "bin/python", script, web.seeds]
    seeds = web.seeds.read_text().split()
    hosts = ",".join(seed.split("/")[2].partition(":")[0] for seed in seeds)
    if name == "wget" and options.web != "real":
        seeds = seeds[:1]  # From each seed it would crawl all the linked hosts over again.
    words = [program(name), "-q", "-r", "-l", 0, "-H", "-D", hosts, *seeds]
    words += [f"--ca-certificate={web.ca_file}"] if web.ca_file else []
    if name == "wget":
        return [*words, "--warc-file=crawl", "--delete-after"]
    return [*words, "--no-ocsp"]


def lacking(options: argparse.Namespace) -> list[str]:
    """All that must be installed first, so that no run is wasted."""
    programs = ["nginx", *(name for name in options.only if name.startswith("wget"))]
    names = [name for name in programs if not find(name)]
    if TARGETS.keys() & options.only and not (options.peers / "bin/python").exists():
        names.append(f"benches/peers/requirements.txt in the virtual environment {options.peers}")
    return names


def crawl(name: str, web: sites.Web, scratch: Path, options: argparse.Namespace) -> Usage:
    folder = scratch / name
    folder.mkdir()
    trust = {"SSL_CERT_FILE": str(web.ca_file)} if web.ca_file else {}
    usage = run(command(name, web, folder, options), folder, trust)
    shutil.rmtree(folder)
    hits = web.server.take_hits()
    served = sites.pages_in(hits)
    most = web.pages * (1 if name == "swarm" else 1 + MAX_REPEATS)
    if len(set(served)) != web.pages or len(served) > most:
        sys.exit(
            f"{name} fetched {len(set(served))} of {web.pages} pages, in {len(served)} requests"
        )
    if rude := {hit.address for hit in hits} - {h.address for h in hits if h.path == "/robots.txt"}:
        sys.exit(f"{name} did not ask {len(rude)} hosts for robots.txt")
    print(f"  {name}: {usage.cpu:.2f} CPU s, {usage.wall:.2f} s", file=sys.stderr, flush=True)
    return usage


def report(web: sites.Web, runs: dict[str, list[Usage]], judged: bool) -> bool:
    rates = {name: web.pages / median(u.cpu for u in each) for name, each in runs.items()}
    print("crawler  pages/CPU s  (least-most)  pages/s      MB  Swarm is")
    for name, each in runs.items():
        spread = "({:.0f}-{:.0f})".format(*(web.pages / f(u.cpu for u in each) for f in (max, min)))
        ratio = f"{rates['swarm'] / rates[name]:.2f} x" if "swarm" in rates else ""
        print(
            f"{name:8} {rates[name]:11,.0f} {spread:>13} "
            f"{web.pages / median(u.wall for u in each):8,.0f} "
            f"{median(u.megabytes for u in each):7.0f} {ratio:>9}"
        )
    if "swarm" not in runs:
        return True
    stages = json.loads(runs["swarm"][-1].output)["stages"]
    print("µs a page:", ", ".join(f"{n} {s / web.pages * 1e6:.0f}" for n, s in stages.items()))
    if not judged:
        return True
    peak = max(usage.megabytes for usage in runs["swarm"])
    met = verdict(f"under {MAX_MEGABYTES} MB", f"{peak:.0f}", peak < MAX_MEGABYTES)
    for name in sorted(TARGETS.keys() & rates.keys()):
        ratio = rates["swarm"] / rates[name]
        met &= verdict(f"{TARGETS[name]} times {name}", f"{ratio:.1f}", ratio >= TARGETS[name])
    return met


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--web", choices=["made-up", "tls", "real"], default="made-up")
    parser.add_argument("--hosts", type=int, help="100, or 5 copies of the real pages")
    parser.add_argument("--pages", type=int, default=50, help="on each made-up host")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", type=lambda text: text.split(","), default=CRAWLERS)
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"), metavar="VENV")
    parser.add_argument("swarm", nargs="*", metavar="OPTION")
    options = parser.parse_args()
    if unknown := set(options.only).difference(CRAWLERS):
        parser.error(f"--only takes some of {','.join(CRAWLERS)}, not {unknown.pop()}")
    if missing := lacking(options):
        sys.exit(f"install {', '.join(missing)}; --only can leave a crawler out")
    runs: dict[str, list[Usage]] = {name: [] for name in options.only}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if options.web == "real":
            serving = sites.real(scratch, options.hosts or 5)
        else:
            tls = options.web == "tls"
            serving = sites.made_up(scratch, options.hosts or 100, options.pages, tls=tls)
        with serving as web:
            for _ in range(options.rounds):
                for name, each in runs.items():
                    each.append(crawl(name, web, scratch, options))
    print(f"{web.pages:,} pages ({options.web}), median of {options.rounds}")
    return 0 if report(web, runs, judged=options.web == "made-up") else 1


if __name__ == "__main__":
    sys.exit(main())
