"""Writes the crawl folders in `data/`. It must be run with the released code, and no later one.

    git worktree add --detach ../released f61a88a
    python -m tests.released.write_folders ../released

The folders stand for those on users' disks. When a test of them fails, mend the code: writing them
again with the new code would only hide the break.

The crawls see a made-up host name and a clock set to 2024. So the folders say nothing of the
machine that wrote them, and their revisits are overdue wherever the tests run.
"""

import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from tests.released.web import AGENT_PORTS, chain_site, many_sites, news_site, serve, until

RELEASE = "0.1.0"
COMMIT = "f61a88a"
DATA = Path(__file__).parent / "data"
FIRST_DAY = datetime(2024, 6, 1, 12, tzinfo=UTC).timestamp()
DAY_SECONDS = 86400
SETTLE_SECONDS = 3  # Long enough for a stalled swarm to commit and replicate all that it has.
CRAWL = ("-m", "swarm", "crawl")
OPTIONS = ("--delay", "0", "--no-sitemaps")

SITECUSTOMIZE = """
import os, socket, time

real_time = time.time
shift_seconds = float(os.environ["CLOCK_SHIFT_SECONDS"])
time.time = lambda: real_time() + shift_seconds
socket.gethostname = lambda: "released"
"""

# A page is taken once the program asks for the next, so this takes three and leaves seven.
PROGRAM = """
import sys, time, swarm

out, proxy = sys.argv[1:]
with swarm.crawl("http://chain.test/0", out=out, proxy=proxy, delay=0, sitemaps=False) as pages:
    for page in pages:
        if page.url == "http://chain.test/3":
            while pages.statistics().pages < 10:
                time.sleep(0.1)
            time.sleep(1)
            break
"""


class Release:
    """Runs Python on a checkout of the release."""

    def __init__(self, checkout, scratch):
        git = ["git", "-C", checkout]
        head = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True)
        changes = subprocess.check_output([*git, "status", "--porcelain", "swarm"])
        if changes or not head.startswith(COMMIT):
            sys.exit(f"{checkout} must be a clean checkout of {COMMIT}")
        (scratch / "sitecustomize.py").write_text(SITECUSTOMIZE)
        self.checkout = checkout
        self.scratch = scratch

    @contextmanager
    def start(self, *words, day=0):
        environment = {
            "PYTHONPATH": f"{self.checkout}{os.pathsep}{self.scratch}",
            "CLOCK_SHIFT_SECONDS": str(FIRST_DAY + day * DAY_SECONDS - time.time()),
        }
        command = [sys.executable, *map(str, words)]
        with subprocess.Popen(command, cwd=self.checkout, env=environment) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, *words, day=0):
        with self.start(*words, day=day) as process:
            assert process.wait() == 0


def kill_with_children(process):
    """Freezes them all first, so that none sees another die and saves its work."""
    rows = subprocess.check_output(["ps", "-A", "-o", "ppid=,pid="], text=True).splitlines()
    children = [int(pid) for parent, pid in map(str.split, rows) if int(parent) == process.pid]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in (*children, process.pid):
            os.kill(pid, number)
    process.wait()


def write_killed(release, out):
    words = ("http://site0.test/", "--scope", "all", "--agents", 3, "--replicas", 1)
    words += ("--listen", f"127.0.0.1:{AGENT_PORTS[0]}")
    with (
        serve(many_sites(), pages_per_host=3) as web,
        release.start(*CRAWL, *words, *OPTIONS, "--out", out, "--proxy", web.proxy) as process,
    ):
        until(lambda: len(web.log) == 36)
        time.sleep(SETTLE_SECONDS)
        kill_with_children(process)
    agents_with_open_files = {path.parent for path in out.glob("agent-*/*.open")}
    assert len(agents_with_open_files) == 3, "an agent got no site: run this again"


def write_rounds(release, out):
    words = ("http://news.test/", "--recrawl", *OPTIONS, "--out", out)
    for day, edition in enumerate((1, 2)):
        with serve(news_site(edition)) as web:
            release.run(*CRAWL, *words, "--proxy", web.proxy, day=day)


def write_continuous(release, out):
    words = ("http://news.test/", "--continuous", "--min-interval", 1, "--max-interval", 1)
    with (
        serve(news_site(1)) as web,
        release.start(*CRAWL, *words, *OPTIONS, "--out", out, "--proxy", web.proxy) as process,
    ):
        until(lambda: all(web.fetched()[url] >= 3 for url in web.pages))
        process.terminate()
        assert process.wait() == 130


def write_untaken(release, out):
    with serve(chain_site()) as web:
        release.run("-c", PROGRAM, out, web.proxy)


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mtime = int(FIRST_DAY)
    return member


def main(checkout):
    writers = {
        "killed": write_killed,
        "rounds": write_rounds,
        "continuous": write_continuous,
        "untaken": write_untaken,
    }
    with tempfile.TemporaryDirectory() as scratch:
        release = Release(checkout, Path(scratch))
        for name, write in writers.items():
            out = Path(scratch, name)
            write(release, out)
            with tarfile.open(DATA / f"{RELEASE}-{name}.tar.xz", "w:xz") as tar:
                tar.add(out, arcname=name, filter=anonymous)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
