"""Crawlee with its quickest parser and storage, at full concurrency at once. It stores nothing.

python crawlee_crawl.py SEED_FILE
"""

import logging
import re
import sys
from pathlib import Path

import uvloop
from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler
from crawlee.http_clients import ImpitHttpClient
from crawlee.storage_clients import MemoryStorageClient

SEEDS = Path(sys.argv[1]).read_text().split()
LOOPBACK = re.compile(r"https?://127\.1\.\d+\.\d+:.*")


async def main():
    crawler = ParselCrawler(
        http_client=ImpitHttpClient(),
        storage_client=MemoryStorageClient(),
        concurrency_settings=ConcurrencySettings(
            min_concurrency=100, desired_concurrency=100, max_concurrency=100
        ),
        respect_robots_txt_file=True,
        use_session_pool=False,
        configure_logging=False,
    )

    @crawler.router.default_handler
    async def follow(context):
        await context.enqueue_links(strategy="all", include=[LOOPBACK])

    await crawler.run(SEEDS)


logging.basicConfig(level=logging.WARNING)
uvloop.run(main())
