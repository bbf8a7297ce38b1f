"""What rendering costs, beside Crawlee, on a site of which one page in twenty needs scripts.

python benches/rendering.py --peers VENV [--pages 1000] [--always-pages N] [--only auto,always]

CPU time and memory are those of the crawler and all its descendants, the browser's included. Swarm
writes every response and rendered DOM to WARC, and Crawlee stores nothing. The server's log says
what each got. `mixed_site.py` describes the site.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from mixed_site import MixedSite, mixed_site
from nginx import program
from process_tree import ProcessTree
from usage import parser_for, swarm_crawl, verdict

import swarm.archive
from swarm.archive.warc.record import DOM_URI
from swarm.browser import process as browser

MODES = ("auto", "always")
PEERS = {"adaptive": "auto", "playwright": "always"}
MAX_AUTO_SHARE = 0.2
# Memory is level if the last quarter of a run takes no more than this times the second quarter.
MAX_GROWTH = 1.15
# Crawlee's browser gets the flags by which ours saves time, so that only the crawlers differ.
THRIFT = [
    flag for flag in browser._FLAGS if flag.startswith(("--disable-features", "--disable-gpu"))
]
LOOK_SECONDS = 0.2
MAX_SECONDS = 3600


class Run(NamedTuple):
    site: MixedSite
    cpu: float
    wall: float
    megabytes: list[float]  # At each look.
    got: set[str]  # The paths that the server gave with status 200.
    requests: int

    @property
    def pages(self) -> int:
        return len(self.got & self.site.pages)

    @property
    def cpu_a_page(self) -> float:
        return self.cpu / self.pages

    def quarters(self) -> list[float]:
        """The median memory in each quarter of the run."""
        size = len(self.megabytes) / 4
        return [median(self.megabytes[int(n * size) : int((n + 1) * size) + 1]) for n in range(4)]


def measure(command: list[object], site: MixedSite) -> Run:
    environment = {n: v for n, v in os.environ.items() if not n.lower().endswith("_proxy")}
    started, megabytes = time.monotonic(), []
    with (
        tempfile.TemporaryFile("w+") as output,
        subprocess.Popen(
            list(map(str, command)), env=environment, stdout=output, stderr=output
        ) as process,
    ):
        tree = ProcessTree(process.pid)
        try:
            # The process is left as a zombie, so that the last look still finds its times.
            while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if time.monotonic() > started + MAX_SECONDS:
                    sys.exit(f"this did not end: {process.args}")
                tree.look()
                megabytes.append(tree.megabytes())
                time.sleep(LOOK_SECONDS)
            tree.look()
        finally:
            process.kill()
        if process.wait():
            output.seek(0)
            sys.exit(f"{process.args} exited with {process.returncode}:\n{output.read()[-2000:]}")
    hits = site.server.take_hits()
    got = {hit.path for hit in hits if hit.status == 200}
    return Run(site, tree.cpu_seconds(), time.monotonic() - started, megabytes, got, len(hits))


def run_mode(mode: str, site: MixedSite, out: Path) -> Run:
    return measure(swarm_crawl(out, site.server.url(), "--delay", 0, "--render", mode), site)


def rendered_urls(folder: Path) -> set[str]:
    """The pages that have a rendered DOM in the archive."""
    captures = swarm.archive.open(folder).captures(f"{DOM_URI}*")
    return {capture.url.removeprefix(DOM_URI) for capture in captures}


def judge(runs: dict[str, Run], rendered: dict[str, set[str]]) -> bool:
    met = True
    for mode in rendered:
        site = runs[mode].site
        lost = (site.pages | site.hidden) - runs[mode].got
        lost |= {path for path in site.scripted if site.server.url(path) not in rendered[mode]}
        met &= verdict(f"{mode} gets everything", f"{len(lost)} URLs lost", not lost)
    if "always" in runs:
        count, pages = len(rendered["always"]), len(runs["always"].site.pages)
        met &= verdict("always renders every page", f"{count:,}", count == pages)
        _, second, _, last = quarters = runs["always"].quarters()
        figure = ", ".join(f"{each:.0f}" for each in quarters) + " MB by quarter"
        met &= verdict("its memory is level", figure, last <= second * MAX_GROWTH)
    if runs.keys() >= set(MODES):
        share = runs["auto"].cpu_a_page / runs["always"].cpu_a_page
        met &= verdict("auto takes under a fifth of always", f"{share:.1%}", share < MAX_AUTO_SHARE)
    for peer, mode in PEERS.items():
        if runs.keys() >= {peer, mode}:
            ratio = runs[mode].cpu_a_page / runs[peer].cpu_a_page
            met &= verdict(f"{mode} takes no more a page than {peer}", f"{ratio:.2f} x", ratio <= 1)
    return met


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--pages", type=int, default=1000)
    parser.add_argument(
        "--always-pages", type=int, metavar="N", help="a smaller site for always and playwright"
    )
    parser.add_argument("--only", type=lambda text: text.split(","), default=[*MODES, *PEERS])
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"), metavar="VENV")
    options = parser.parse_args()
    if unknown := set(options.only).difference(MODES, PEERS):
        parser.error(f"--only takes some of {','.join([*MODES, *PEERS])}, not {unknown.pop()}")
    python, chromium = options.peers.absolute() / "bin/python", program("chromium")
    if PEERS.keys() & options.only and not python.exists():
        sys.exit(
            f"install benches/peers/requirements.txt in the virtual environment {options.peers}"
        )
    script = Path(__file__).absolute().parent / "peers/crawlee_render.py"

    runs, rendered = {}, {}
    print("crawler     pages  hidden  rendered  requests   CPU s  ms a page  wall s  peak MB")
    for name in options.only:
        renders_all = PEERS.get(name, name) == "always"
        pages = (renders_all and options.always_pages) or options.pages
        with tempfile.TemporaryDirectory() as scratch, mixed_site(Path(scratch), pages) as site:
            if name in MODES:
                run = run_mode(name, site, Path(scratch, "crawl"))
                rendered[name] = rendered_urls(Path(scratch, "crawl"))
            else:
                run = measure([python, script, name, site.server.url(), chromium, *THRIFT], site)
        runs[name] = run
        print(
            f"{name:10} {run.pages:6,} {len(run.got & site.hidden):7} "
            f"{len(rendered[name]) if name in MODES else '':>9} {run.requests:9,} {run.cpu:7.1f} "
            f"{run.cpu_a_page * 1000:10.1f} {run.wall:7.0f} {max(run.megabytes):8.0f}",
            flush=True,
        )
    return 0 if judge(runs, rendered) else 1


if __name__ == "__main__":
    sys.exit(main())
