"""Counts the words on a site's first pages under trio, and gives up after a minute.

python examples/words_trio.py https://example.org
"""

import sys
from collections import Counter

import trio

import swarm


async def main(seed: str) -> None:
    words: Counter[str] = Counter()
    with trio.move_on_after(60):
        async with swarm.crawl(seed, max_pages=5) as pages:
            async for page in pages:
                words.update(page.plain_text.lower().split())
    for word, count in words.most_common(10):
        print(count, repr(word))


if __name__ == "__main__":
    trio.run(main, sys.argv[1])
