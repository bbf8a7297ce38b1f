"""The view by host: what it costs a crawl, and how quickly it answers with a million hosts.

python benches/hosts.py [--hosts N] [--pages N]

The crawls are of synthetic webs, in this process. The large state is written directly, with a URL
for each host and no index, as an earlier release would have left it. Times are CPU time.
"""

import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from usage import parser_for, verdict

import swarm
from swarm.agent import open_stopped
from swarm.agent.model import stored
from swarm.agent.model.placement import Placement
from swarm.agent.model.records import FAILED, Record
from swarm.agent.state.host_index import HostIndex
from swarm.agent.state.store import Store
from swarm.api.client.hosts import one_host, worst_hosts

MAX_CPU_SHARE, MAX_LIST_SECONDS, MAX_SEARCH_SECONDS, MAX_STEP_SECONDS = 0.05, 0.1, 2.0, 0.1


def cost_to_a_crawl(folder: Path, hosts: int, pages: int) -> float:
    """Returns the index's share of the crawl's CPU time, with the cost of timing it included."""
    spent, rows = Counter(), Counter()

    def timed(method):
        def call(*arguments):
            start = time.thread_time()
            method(*arguments)
            spent["index"] += time.thread_time() - start

        return call

    def write(store, write=Store.write):
        rows.update({table.name: len(table.flushing) for table in store.tables.values()})
        write(store)

    web = f"powerlaw,pages={100 * pages},hosts={hosts},starts=20,broken=0.02,latency=0"
    with ExitStack() as stack:
        stack.enter_context(patch.object(Store, "write", write))
        for name in ("replace", "note_state", "cut"):
            stack.enter_context(patch.object(HostIndex, name, timed(getattr(HostIndex, name))))
        start = time.process_time()
        with swarm.crawl(synthetic=web, out=folder, delay=0, max_pages=pages) as crawl:
            count = sum(1 for _ in crawl)
        share = spent["index"] / (time.process_time() - start)
    ours = sum(n for name, n in rows.items() if name.startswith("host"))
    print(
        f"{count:,} pages of a web of {hosts:,} hosts: the index takes {share:.1%} of the CPU, "
        f"and writes {ours / count:.2f} of the {rows.total() / count:.1f} rows for each page",
        flush=True,
    )
    return share


def fill(folder: Path, hosts: int) -> None:
    """Adds a URL for each host, of which one in a hundred has failed, and drops the index."""
    placement = Placement("", "domain")
    urls = (f"http://www.site-{number}.example/" for number in range(hosts))
    with Store(folder, durable=False) as store:
        for number, (key, url) in enumerate(sorted((placement.key(url), url) for url in urls)):
            record = Record(url) if number % 100 else Record(url, state=FAILED, reason="dns")
            store.records.put(key, stored.encode(record))
            if number % 20_000 == 0:
                store.commit_now()
        for table in (store.hosts, store.host_ranks, store.host_journal):
            for key, _ in table.scan():
                table.put(key, None)
        store.local.put(b"hosts indexed", None)
        store.commit_now()


def ask(folder: Path, hosts: int) -> dict[str, float]:
    seconds, steps = {}, []
    name = f"www.site-{hosts // 2}.example"
    with open_stopped([folder]) as (agent,):

        def perform(action, arguments):
            start = time.process_time()
            result = agent.commands.perform(action, arguments)
            steps.append(time.process_time() - start)
            return result

        questions = {
            "building the index": lambda: worst_hosts([perform], "", 1),
            "the 50 worst": lambda: worst_hosts([perform], "", 50)[49].failures,
            "one host": lambda: one_host([perform], name).samples,
            "a search": lambda: worst_hosts([perform], name[3:], 50)[0].host == name,
        }
        for title, question in questions.items():
            start = time.process_time()
            if not question():
                sys.exit(f"{title} gave a wrong answer")
            seconds[title] = time.process_time() - start
    seconds["the longest command"] = max(steps[1:])
    for title, each in seconds.items():
        print(f"{hosts:,} hosts, {title}: {1000 * each:,.1f} ms")
    return seconds


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--hosts", type=int, default=1_000_000)
    parser.add_argument("--pages", type=int, default=5000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        shares = [cost_to_a_crawl(Path(name, str(n)), n, args.pages) for n in (50, 50_000)]
        folder = Path(name, "50", "agent-1")
        fill(folder, args.hosts)
        seconds = ask(folder, args.hosts)
    targets = [
        ("the index's share of a crawl's CPU", max(shares), MAX_CPU_SHARE),
        ("seconds for the 50 worst", seconds["the 50 worst"], MAX_LIST_SECONDS),
        ("seconds for a search", seconds["a search"], MAX_SEARCH_SECONDS),
        ("seconds for one command", seconds["the longest command"], MAX_STEP_SECONDS),
    ]
    met = [
        verdict(f"{name}, under {most}", f"{got:.3f}", got < most) for name, got, most in targets
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
