"""Pages per CPU second, beside other crawlers on the same nginx. `make bench` runs this.

python benches/compare.py --peers VENV [--release FOLDER] [--sets NAME,...] [--rounds N]
python benches/compare.py --only swarm -- --replicas 1     (after `--`: options of `swarm crawl`)

The sets are three of real pages (postgresql, python, articles), and the made-up web in three
spellings (made-up, single-quotes, no-quotes). Swarm keeps durable state and writes gzip WARC.
Scrapy and Crawlee store nothing. All obey robots.txt, with no delay. A run counts only if the
server's log shows every page and every host's robots.txt fetched.
"""

import argparse
import compileall
import json
import shutil
import sys
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

import real_pages
import sites
from nginx import find, program
from usage import Usage, parser_for, run, swarm_crawl, verdict

import swarm

CRAWLERS = ("swarm", "release", "scrapy", "crawlee", "wget2", "wget")
IN_PYTHON = ("scrapy", "crawlee")
# The hosts of each real set, and how many of them Scrapy and Crawlee get, to be done in a minute.
REAL_HOSTS = {"postgresql": (6, 1), "python": (4, 1), "articles": (24, 8)}
MADE_UP_HOSTS = 100
QUOTES = {"made-up": '"', "single-quotes": "'", "no-quotes": ""}
SETS = (*REAL_HOSTS, *QUOTES)

REAL_TARGETS = {"release": 2.5}
MADE_UP_TARGETS = {"scrapy": 15, "crawlee": 10}
MAX_SPELLING_COST = 1.1
MAX_MEGABYTES = 200
# A crawler may fetch a seed again when a page links to it.
MAX_REPEATS = 0.03
# Real pages link to the real web, which no benchmark may touch. The peers have the same filter.
ONLY_OUR_HOSTS = ("--allow-private", "127.1.0.0/16", "--exclude", r"^(?!https?://127\.1\.[\d.]+:)")


class Result(NamedTuple):
    """One crawler's runs on one set."""

    pages: int
    runs: list[Usage]

    @property
    def rate(self) -> float:
        return self.pages / median(usage.cpu for usage in self.runs)


def serve(
    name: str, folder: Path, options: argparse.Namespace
) -> AbstractContextManager[sites.Web]:
    if name in QUOTES:
        hosts = options.hosts or MADE_UP_HOSTS
        return sites.made_up(folder, hosts, options.pages, quote=QUOTES[name])
    hosts = options.hosts or REAL_HOSTS[name][0]
    if name == "articles":
        return real_pages.articles(folder, hosts)
    return real_pages.manual(name, folder, hosts)


def first_hosts(web: sites.Web, count: int) -> sites.Web:
    """A part of a web whose hosts are alike, and do not link to each other."""
    seeds = web.seeds.read_text().split()
    fewer = web.seeds.with_name("fewer-seeds.txt")
    fewer.write_text("\n".join(seeds[:count]))
    return web._replace(seeds=fewer, pages=web.pages // len(seeds) * len(seeds[:count]))


def command(name: str, web: sites.Web, folder: Path, options: argparse.Namespace) -> list[object]:
    if name in ("swarm", "release"):
        words = ["--seeds", web.seeds, "--delay", 0, *ONLY_OUR_HOSTS]
        words += ["--ca-file", web.ca_file] if web.ca_file else []
        if (code_of(name, options) / "swarm/agent/rendering").is_dir():
            words += ["--render", "never"]
        return swarm_crawl(folder / "crawl", *words, *options.swarm)
    if name in IN_PYTHON:
        script = Path(__file__).absolute().parent / "peers" / f"{name}_crawl.py"
        return [options.peers.absolute() / "bin/python", script, web.seeds]
    # Wget stays on the hosts of its seeds. A redirect could lead off them, but we serve none.
    words = [program(name), "-q", "-r", "-l", 0, *web.seeds.read_text().split()]
    words += [f"--ca-certificate={web.ca_file}"] if web.ca_file else []
    if name == "wget":
        return [*words, "--warc-file=crawl", "--delete-after"]
    return [*words, "--no-ocsp"]


def code_of(name: str, options: argparse.Namespace) -> Path:
    """The folder that holds the `swarm` package of this checkout, or of the release."""
    return options.release.absolute() if name == "release" else Path(swarm.__file__).parent.parent


def lacking(options: argparse.Namespace) -> list[str]:
    """All that must be installed first, so that no run is wasted."""
    programs = ["nginx", *(name for name in options.only if name.startswith("wget"))]
    names = [name for name in programs if not find(name)]
    if set(IN_PYTHON) & set(options.only) and not (options.peers / "bin/python").exists():
        names.append(f"benches/peers/requirements.txt in the virtual environment {options.peers}")
    return names


def crawl(name: str, web: sites.Web, scratch: Path, options: argparse.Namespace) -> Usage:
    folder = scratch / name
    folder.mkdir()
    is_swarm = name in ("swarm", "release")
    environment = {"PYTHONPATH": str(code_of(name, options)) if is_swarm else ""}
    if web.ca_file:
        environment["SSL_CERT_FILE"] = str(web.ca_file)
    usage = run(command(name, web, folder, options), folder, environment)
    shutil.rmtree(folder)
    hits = web.server.take_hits()
    served = sites.pages_in(hits)
    most = web.pages * (1 if is_swarm else 1 + MAX_REPEATS)
    if len(set(served)) != web.pages or len(served) > most:
        sys.exit(
            f"{name} fetched {len(set(served))} of {web.pages} pages, in {len(served)} requests"
        )
    if rude := {hit.address for hit in hits} - {h.address for h in hits if h.path == "/robots.txt"}:
        sys.exit(f"{name} did not ask {len(rude)} hosts for robots.txt")
    print(f"  {name}: {len(hits):,} requests, {usage.cpu:.2f} CPU s", file=sys.stderr, flush=True)
    return usage


def measure(set_name: str, options: argparse.Namespace) -> dict[str, Result]:
    # The other spellings show only whether Swarm depends on one.
    is_spelling = set_name in QUOTES and set_name != "made-up"
    names = [name for name in options.only if name == "swarm" or not is_spelling]
    results: dict[str, Result] = {}
    with tempfile.TemporaryDirectory() as folder, serve(set_name, Path(folder), options) as whole:
        for name in names * options.rounds:
            is_cut = name in IN_PYTHON and set_name in REAL_HOSTS and not options.hosts
            web = first_hosts(whole, REAL_HOSTS[set_name][1]) if is_cut else whole
            usage = crawl(name, web, Path(folder), options)
            results.setdefault(name, Result(web.pages, [])).runs.append(usage)
    return results


def report(set_name: str, results: dict[str, Result]) -> None:
    print(f"{set_name:13}  pages  pages/CPU s  (least-most)  pages/s      MB  Swarm is")
    for name, result in results.items():
        pages, runs = result
        rates = [pages / usage.cpu for usage in runs]
        spread = f"({min(rates):.0f}-{max(rates):.0f})"
        ratio = f"{results['swarm'].rate / result.rate:.2f} x" if "swarm" in results else ""
        print(
            f"  {name:10} {pages:7,} {result.rate:12,.0f} {spread:>13} "
            f"{pages / median(u.wall for u in runs):8,.0f} "
            f"{median(u.megabytes for u in runs):7.0f} {ratio:>9}"
        )
    if "swarm" in results:
        pages, runs = results["swarm"]
        stages = json.loads(runs[-1].output)["stages"]
        seconds = {name: stages[name] for name in ("parse", "route", "write")}
        seconds["the rest"] = runs[-1].cpu - sum(seconds.values())
        each = (f"{name} {spent / pages * 1e6:.0f}" for name, spent in seconds.items())
        print("  CPU µs a page:", ", ".join(each))
    sys.stdout.flush()


def judge_ratios(title: str, rates: dict[str, float], targets: dict[str, float]) -> bool:
    met = True
    for name in sorted(targets.keys() & rates.keys()) if "swarm" in rates else ():
        ratio = rates["swarm"] / rates[name]
        target = f"{title}, {targets[name]} times {name}"
        met &= verdict(target, f"{ratio:.2f}", ratio >= targets[name])
    return met


def judge_real(results: dict[str, dict[str, Result]]) -> bool:
    sets = [name for name in REAL_HOSTS if name in results]
    if not sets:
        return True
    means = {
        name: geometric_mean(results[each][name].rate for each in sets) for name in results[sets[0]]
    }
    print(f"Real pages a CPU second, the geometric mean of {', '.join(sets)}:")
    for name, mean in means.items():
        ratio = f"Swarm is {means['swarm'] / mean:.2f} x" if "swarm" in means else ""
        print(f"  {name:10} {mean:7,.0f}  {ratio}")
    return judge_ratios("real pages", means, REAL_TARGETS)


def judge_made_up(results: dict[str, dict[str, Result]]) -> bool:
    plain = results.get("made-up", {})
    if "swarm" not in plain:
        return True
    rates = {name: result.rate for name, result in plain.items()}
    met = judge_ratios("made-up pages", rates, MADE_UP_TARGETS)
    for name in sorted(QUOTES.keys() & results.keys() - {"made-up"}):
        cost = rates["swarm"] / results[name]["swarm"].rate
        target = f"{name}, under {MAX_SPELLING_COST} times the cost"
        met &= verdict(target, f"{cost:.2f}", cost < MAX_SPELLING_COST)
    peak = max(usage.megabytes for usage in plain["swarm"].runs)
    return met & verdict(f"under {MAX_MEGABYTES} MB", f"{peak:.0f}", peak < MAX_MEGABYTES)


def parse_options() -> argparse.Namespace:
    parser = parser_for(__doc__)
    parser.add_argument("--sets", type=lambda text: text.split(","), default=SETS)
    parser.add_argument("--only", type=lambda text: text.split(","), help=",".join(CRAWLERS))
    parser.add_argument("--hosts", type=int, help="in each set, and for every crawler")
    parser.add_argument("--pages", type=int, default=50, help="on each made-up host")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"), metavar="VENV")
    parser.add_argument("--release", type=Path, metavar="FOLDER", help="an earlier checkout")
    parser.add_argument("swarm", nargs="*", metavar="OPTION")
    options = parser.parse_args()
    if options.only is None:
        left_out = ("wget",) if options.release else ("wget", "release")
        options.only = [name for name in CRAWLERS if name not in left_out]
    for flag, given, known in (("--only", options.only, CRAWLERS), ("--sets", options.sets, SETS)):
        if unknown := set(given).difference(known):
            parser.error(f"{flag} takes some of {','.join(known)}, not {unknown.pop()}")
    if "release" in options.only and not (options.release and (options.release / "swarm").is_dir()):
        parser.error("--release must name a folder that holds the package swarm")
    return options


def main() -> int:
    options = parse_options()
    if missing := lacking(options):
        sys.exit(f"install {', '.join(missing)}; --only can leave a crawler out")
    if "release" in options.only:
        compileall.compile_dir(options.release / "swarm", quiet=1)
    results = {}
    for name in options.sets:
        if reason := real_pages.why_absent(name):
            print(f"{name} is skipped: {reason}")
            continue
        results[name] = measure(name, options)
        report(name, results[name])
    return 0 if judge_real(results) & judge_made_up(results) else 1


if __name__ == "__main__":
    sys.exit(main())
