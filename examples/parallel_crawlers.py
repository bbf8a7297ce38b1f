"""The trade-offs of Cho and Garcia-Molina's "Parallel Crawlers" (2002), in one report.

python examples/parallel_crawlers.py report.html [PAGES]
"""

import sys

from swarm.lab import Sweep, WebSpec, write_report


def sweeps(pages):
    web = WebSpec.parse(f"powerlaw,pages={pages},hosts={pages // 4},starts=8,size=300,latency=0.2")
    exchange = {"mode": ["exchange"], "agents": [4]}
    return [
        Sweep(
            web,
            {"mode": ["firewall"], "agents": [1, 2, 4, 8]},
            title="Firewall: no links are sent, and more agents cover less",
        ),
        Sweep(
            web,
            {"mode": ["crossover"], "agents": [2, 4, 8]},
            title="Cross-over: no links are sent, and coverage is paid for in overlap",
        ),
        Sweep(
            web,
            {"mode": ["exchange"], "agents": [2, 4, 8], "key": ["url", "host"]},
            title="Exchange: dividing the web by site sends fewer links than dividing it by URL",
        ),
        Sweep(
            web,
            exchange | {"popular": [0, pages // 50, pages // 10, pages // 3], "cache": [False]},
            title="Replication: popular URLs that all agents know need not be sent",
        ),
        Sweep(
            web,
            exchange | {"batch_seconds": [0, 1, 4, 16], "concurrency": [2]},
            title="Batching: rarer batches cost fewer bytes, and the crawl takes longer",
        ),
    ]


if __name__ == "__main__":  # The trials run in other processes, which import this file.
    trade_offs = sweeps(int(sys.argv[2]) if len(sys.argv) > 2 else 1000)
    write_report(trade_offs, sys.argv[1], title="Parallel crawlers")
