"""Real pages for the speed benchmark, served as the web serves them: gzipped, chunked, over TLS.

Each host has a whole site, which links to no other host of ours, so a crawl may take any of them.
"""

import gzip
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path
from random import Random
from urllib.parse import urljoin

from nginx import nginx
from sites import ROBOTS, Web, addresses, certify, write_seeds

# Each manual's Debian package and folder.
MANUALS = {
    "postgresql": ("postgresql-doc-15", Path("/usr/share/doc/postgresql-doc-15/html")),
    "python": ("python3.11-doc", Path("/usr/share/doc/python3.11/html")),
}

# nginx sends in chunks what it compresses as it goes.
_SERVE = f"""
gzip on; gzip_types text/css text/plain text/xml application/javascript image/svg+xml;
location = /robots.txt {{ return 200 {json.dumps(ROBOTS)}; }}
"""
_ANCHOR = re.compile(r'<a [^>]*?href="([^"#:]+\.html)["#]')
_HEAD = re.compile(r"<head(?:\s[^>]*)?>|(?=<meta)", re.IGNORECASE)
_END_OF_CODE = re.compile(r"(?=</(?:script|style))", re.IGNORECASE)


def why_absent(name: str) -> str | None:
    """What keeps a set of pages from being served, if anything."""
    if name in MANUALS:
        package, root = MANUALS[name]
        return None if root.is_dir() else f"{package} is not installed"
    if name == "articles" and not os.environ.get("SWARM_CONFORMANCE"):
        return "SWARM_CONFORMANCE does not name the folder of public test files"
    return None


@contextmanager
def manual(name: str, folder: Path, hosts: int) -> Iterator[Web]:
    """One of the `MANUALS`, unchanged, on each host."""
    _, root = MANUALS[name]
    with _serving(folder, str(root), addresses(hosts), len(_reachable(root))) as web:
        yield web


@contextmanager
def articles(folder: Path, hosts: int) -> Iterator[Web]:
    """News and blog articles on each host, with a front page that lists them."""
    source = Path(os.environ["SWARM_CONFORMANCE"], "articles")
    facts = json.loads((source / "ground-truth.json").read_text())
    urls = {key[:12]: each["url"] for key, each in facts.items()}
    pages = {
        path.stem: _with_base(gzip.decompress(path.read_bytes()).decode(), urls[path.name[:12]])
        for path in sorted(source.glob("*.html.gz"))
    }
    names, random = addresses(hosts), Random(0)
    for number, name in enumerate(names):
        site = folder / "sites" / name
        site.mkdir(parents=True)
        for file, page in pages.items():
            # Blanks make each host's scripts and styles its own, or a cache would know them all.
            (site / file).write_text(_END_OF_CODE.sub(" " * number, page), encoding="utf-8")
        files = random.sample(list(pages), len(pages))
        listing = "".join(f'<li><a href="{file}">{file}</a>\n' for file in files)
        (site / "index.html").write_text(f"<!doctype html><title>News</title><ul>{listing}</ul>")
    with _serving(folder, f"{folder}/sites/$server_addr", names, len(pages) + 1) as web:
        yield web


@contextmanager
def _serving(folder: Path, root: str, names: Sequence[str], pages_each: int) -> Iterator[Web]:
    ca_file, tls = certify(folder, names)
    with nginx(folder / "nginx", f"root {root}; {tls} {_SERVE}", names) as server:
        seeds = write_seeds(folder, [server.url("", name) for name in names], "/index.html")
        yield Web(server, seeds, len(names) * pages_each, ca_file)


def _with_base(page: str, url: str) -> str:
    """Keeps a page's relative links pointing at its publisher, since we have none of them."""
    return _HEAD.sub(lambda head: f'{head[0]}<base href="{escape(url)}">', page, count=1)


def _reachable(root: Path) -> set[str]:
    """The pages of a manual that its anchors lead to from the front page."""
    found, unread = {"/index.html"}, ["/index.html"]
    while unread:
        path = unread.pop()
        for reference in set(_ANCHOR.findall((root / path[1:]).read_text(encoding="utf-8"))):
            target = urljoin(path, reference)
            if target not in found and (root / target[1:]).is_file():
                found.add(target)
                unread.append(target)
    return found
