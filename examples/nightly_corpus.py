"""Keeps a folder of Markdown files current, one for each page of a site. Run it each night.

    python nightly_corpus.py https://example.org corpus

It needs the `corpus` extra. The crawl's state is kept in corpus.crawl, so an unchanged page costs
the site a 304. A run that is killed loses nothing: the next one is given the pages that are left.
"""

import hashlib
import sys
from pathlib import Path

import swarm


def update(site: str, corpus: Path) -> None:
    corpus.mkdir(parents=True, exist_ok=True)
    with swarm.crawl(site, out=f"{corpus}.crawl", recrawl=True, requisites=False) as pages:
        for page in pages:
            file = corpus / f"{hashlib.sha256(page.url.encode()).hexdigest()[:32]}.md"
            if page.change == "unchanged" and file.exists():
                continue
            if page.change in ("gone", "unavailable") or not page.markdown:
                file.unlink(missing_ok=True)
            else:
                file.write_text(f"<{page.url}>\n\n{page.markdown}\n", "utf-8")
            print(page.change, page.url)


if __name__ == "__main__":
    update(sys.argv[1], Path(sys.argv[2]))
