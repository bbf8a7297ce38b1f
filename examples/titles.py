"""Prints the titles of a site's first pages, from a plain script.

python examples/titles.py https://example.org
"""

import sys

import swarm


def main(seed: str) -> None:
    with swarm.crawl(seed, max_pages=5) as pages:
        for page in pages:
            print(page.url, repr(page.css("title::text").get()))
    for failure in pages.failures():
        print(f"{failure.url} failed: {failure.reason}", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1])
