"""Real agents crawl sites that come and go, while agents are killed and new ones join.

    python benches/outages.py [SECONDS [SEED]]

The faults go on for ten minutes by default, and the crawl then runs to its end. The judge is
nginx's log: every page must be archived, each agent's totals must equal the log, and no site may
have had a gap that is too short. The exit status is 1 otherwise. Linux only.
"""

import json
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from random import Random

from nginx import nginx
from processes import LOOPBACK, Agent, free_address, swarm_of, until

from swarm.archive.warc.verify import verify

ADDRESSES = [f"127.0.1.{number}" for number in range(1, 13)]
DELAY = 0.5
# A site is down or backed off from for part of the time, so this many pages outlast the faults.
PAGES_A_SECOND = 0.7 / DELAY
FIRST_AGENTS = 2
MAX_AGENTS = 5
# A site is down while there is a file for its address and one of these. 444 drops the connection.
SYMPTOMS = (444, 429, 503)
# nginx logs whole milliseconds, and a request's start is the difference of two such times.
LOG_PRECISION = 0.002
# A response is committed within this time. One that a kill overtakes is in no archive or total.
COMMIT_SECONDS = 1.0
INCOMPLETE = 3


def site_config(root):
    checks = (f"if (-f {root}/down/$server_addr.{code}) {{ return {code}; }}" for code in SYMPTOMS)
    return f"root {root}/$server_addr; {' '.join(checks)}"


def write_sites(root, server, count, random):
    """Each site is a binary tree, with links across. Gives the pages, and the broken links."""
    pages, broken = set(), set()
    (root / "down").mkdir(parents=True)
    for address in ADDRESSES:
        (root / address).mkdir()
        (root / address / "robots.txt").write_text("User-agent: *\nDisallow: /private/\n")
        for number in range(count):
            links = [
                f"/{child}.html" for child in (2 * number + 1, 2 * number + 2) if child < count
            ]
            links.append(server.url(f"/{random.randrange(count)}.html", random.choice(ADDRESSES)))
            if number % 50 == 7:
                links.append(f"/gone-{number}.html")
                broken.add(server.url(links[-1], address))
            anchors = "".join(f'<a href="{link}">next</a>' for link in links)
            words = random.randbytes(200).hex(" ", 4)
            (root / address / f"{number}.html").write_text(f"<p>{words}</p>{anchors}")
            pages.add(server.url(f"/{number}.html", address))
    return pages, broken


class Faults:
    """Strikes every few seconds, and mends each fault when its time is up."""

    def __init__(self, stack, folder, agents, random):
        self.counts = Counter()
        self.kills = []  # Their wall times.
        self._stack, self._folder, self._agents, self._random = stack, folder, agents, random
        self._repairs = []  # Pairs of a time and a function.

    def run(self, seconds):
        began = time.monotonic()
        joins = MAX_AGENTS - FIRST_AGENTS
        while (elapsed := time.monotonic() - began) < seconds:
            self._mend(time.monotonic())
            if elapsed > seconds * (self.counts["joins"] + 1) / (joins + 1):
                self._join()
                self._take_site_down()
            else:
                self._random.choice([self._take_site_down] * 3 + [self._kill])()
            time.sleep(self._random.uniform(2, 8))
        self._mend(float("inf"))

    def _take_site_down(self):
        name = f"{self._random.choice(ADDRESSES)}.{self._random.choice(SYMPTOMS)}"
        flag = self._folder / "sites" / "down" / name
        flag.touch()
        self.counts["outages"] += 1
        self._later(self._random.choice([3, 7, 7, 15, 40]), lambda: flag.unlink(missing_ok=True))

    def _kill(self):
        agent = self._random.choice(self._agents)
        if agent.process.poll() is None:
            agent.kill()
            self.kills.append(time.time())
            self.counts["kills"] += 1
            self._later(self._random.choice([1, 15]), agent.start)  # 15 s is past a takeover.

    def _join(self):
        members = [agent.words[agent.words.index("--listen") + 1] for agent in self._agents]
        words = ["--listen", free_address()]
        for address in members:
            words += ["--join", address]
        self._agents.append(Agent(self._stack, self._folder / str(len(members)), *words))
        self.counts["joins"] += 1

    def _later(self, seconds, repair):
        self._repairs.append((time.monotonic() + seconds, repair))

    def _mend(self, now):
        due = [repair for at, repair in self._repairs if at <= now]
        self._repairs = [(at, repair) for at, repair in self._repairs if at > now]
        for repair in due:
            repair()


def finish(agents):
    """Gives each agent's summary. A crawl that ends incomplete is resumed once."""
    until(lambda: all(agent.process.poll() is not None for agent in agents))
    if any(agent.process.returncode == INCOMPLETE for agent in agents):
        print("The crawl ended incomplete, and is resumed.")
        for agent in agents:
            agent.start()
    return [agent.finish() for agent in agents]


def judge(server, agents, summaries, pages, broken, kills):
    """Prints the figures, and gives what is wrong."""
    hits = server.take_hits()
    visits = [hit for hit in hits if hit.path != "/robots.txt" and hit.status in (200, 404)]
    served = Counter(server.url(hit.path, hit.address) for hit in visits)
    archived = sum((agent.archived() for agent in agents), Counter())
    by_site = defaultdict(list)
    for hit in sorted(hits):
        by_site[hit.address].append(hit)
    pairs = [pair for each in by_site.values() for pair in pairwise(each)]
    before, after = min(pairs, key=lambda pair: pair[1].start - pair[0].end)
    gap = after.start - before.end
    uncommitted = served.total() - archived.total()
    near_kills = sum(any(0 <= at - hit.end < COMMIT_SECONDS for at in kills) for hit in visits)
    truth = {
        "ended": "complete",
        "pages": len({(hit.address, hit.path) for hit in visits if hit.status == 200}),
        "failed": len({(hit.address, hit.path) for hit in visits if hit.status == 404}),
        "repeats": archived.total() - len(archived),
    }
    print(f"{len(hits):,} requests for {len(pages):,} pages and {len(broken)} broken links")
    print(f"by the log and the archives: {json.dumps(truth)}")
    print(f"fetched again since a kill came before their commit: {uncommitted}")
    print(f"least gap: {gap:.3f} s, with --delay {DELAY}")
    wrong = [
        f"agent {number} says {name} is {summary[name]}"
        for number, summary in enumerate(summaries)
        for name in truth
        if summary[name] != truth[name]
    ]
    if lost := (pages | broken) - archived.keys():
        wrong.append(f"{len(lost)} URLs are in no archive, such as {min(lost)}")
    if not 0 <= uncommitted <= near_kills:
        wrong.append(f"{uncommitted} responses are in no archive, and kills explain {near_kills}")
    if gap < DELAY - LOG_PRECISION:
        wrong.append(f"a gap is too short: {before} and then {after}")
    if not verify([agent.folder for agent in agents]).clean:
        wrong.append("an archive is not whole")
    return wrong


def main(seconds=600, seed=0):
    random = Random(seed)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        root = folder / "sites"
        server = stack.enter_context(nginx(folder / "nginx", site_config(root), ADDRESSES))
        pages, broken = write_sites(root, server, int(seconds * PAGES_A_SECOND), random)
        seeds = [server.url("/0.html", address) for address in ADDRESSES]
        options = (*LOOPBACK, "--delay", DELAY, "--replicas", 1)
        agents = swarm_of(stack, folder, FIRST_AGENTS, *seeds, *options)
        # A site that is down before it has ever answered is rightly given up.
        agents[0].until(lambda: server.log.read_text().count("/0.html") >= len(ADDRESSES))
        began = time.monotonic()
        faults = Faults(stack, folder, agents, random)
        faults.run(seconds)
        summaries = finish(agents)
        struck = ", ".join(f"{count} {name}" for name, count in faults.counts.items())
        print(f"{struck} in {seconds} s; the crawl took {time.monotonic() - began:.0f} s")
        wrong = judge(server, agents, summaries, pages, broken, faults.kills)
    print("\n".join(wrong) or "Every page is archived, the totals are true, and no gap is short.")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
