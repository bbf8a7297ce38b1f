"""Stores a site's text in SQLite under asyncio, a batch at a time, beside its WARC files.

python examples/index_asyncio.py https://example.org site 100

Stop it at any moment, or raise the limit, and run it again: it goes on where it was.
"""

import asyncio
import sqlite3
import sys
from contextlib import closing

import swarm


async def main(seed: str, out: str, limit: int) -> None:
    with closing(sqlite3.connect(f"{out}.sqlite")) as database:
        database.execute("create table if not exists pages (url text primary key, text text)")
        async with swarm.crawl(seed, out=out, max_pages=limit) as pages:
            async for batch in pages.batches(20):
                rows = [(page.url, page.plain_text) for page in batch]
                # A batch that was under way at a crash comes again, so a row may too.
                with database:
                    database.executemany("insert or replace into pages values (?, ?)", rows)
        print(*database.execute("select count(*) from pages").fetchone(), "pages stored")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2], int(sys.argv[3])))
