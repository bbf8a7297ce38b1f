"""Keeps a folder of Markdown files current, one for each page of a site. Run it each night.

    python nightly_corpus.py https://example.org corpus

It needs the `corpus` extra. The crawl's state is kept in corpus.crawl, so an unchanged page costs
the site a 304. A run that is killed loses nothing: the next one is given the pages that are left.
"""

import hashlib
import sys
from pathlib import Path

import swarm
import swarm.archive


def file_for(url: str, corpus: Path) -> Path:
    return corpus / f"{hashlib.sha256(url.encode()).hexdigest()[:32]}.md"


def update(site: str, corpus: Path) -> None:
    corpus.mkdir(parents=True, exist_ok=True)
    with swarm.crawl(site, out=f"{corpus}.crawl", recrawl=True, requisites=False) as pages:
        for page in pages:
            file = file_for(page.url, corpus)
            if page.change == "unchanged" and file.exists():
                continue
            if page.change in ("gone", "unavailable") or not page.markdown:
                file.unlink(missing_ok=True)
            else:
                file.write_text(f"<{page.url}>\n\n{page.markdown}\n", "utf-8")
            print(page.change, page.url)
    # A recrawl also visits the pages that have lost their last link, in case it comes back.
    for url in swarm.archive.open(f"{corpus}.crawl").unlinked():
        file_for(url, corpus).unlink(missing_ok=True)
        print("unlinked", url)


if __name__ == "__main__":
    update(sys.argv[1], Path(sys.argv[2]))
