"""The sites of benches/real_sites.py: cgit and two manuals. Their real pages are in `files`."""

import re
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, unquote, urljoin

from real_sites import DOCS, open_site

from acceptance.apps.site import Site
from acceptance.processes import run


@contextmanager
def cgit(folder):
    """Serves one repository. Its real pages are the overviews, each commit and each file."""
    with open_site("cgit", folder) as server:
        git = ["git", "-C", folder / "demo"]
        paths = ["", "refs/", "log/", "tree/", "tree/src", "tag/?h=v1"]
        paths += [f"commit/?id={commit}" for commit in run(*git, "rev-list", "HEAD").split()]
        for name in run(*git, "ls-files").splitlines():
            paths += [f"tree/{quote(name)}", f"plain/{quote(name)}"]
        yield Site(server.url(""), server.log, files=[server.url(f"/demo/{p}") for p in paths])


def python_manual(folder):
    return _manual("python3.11-doc", folder)


def postgresql_manual(folder):
    return _manual("postgresql-doc-15", folder)


@contextmanager
def _manual(package, folder):
    with open_site(package, folder) as server:
        paths = _linked_files(Path(DOCS[package]))
        yield Site(server.url(""), server.log, files=[server.url(quote(path)) for path in paths])


def _linked_files(root):
    """Walks the links on disk from the front page. A manual has a few files that nothing links."""
    found = set()
    waiting = ["/index.html"]
    while waiting:
        page = waiting.pop()
        links = re.findall(r'<(?:a|img) [^>]*?(?:href|src)="([^"#?:]+)["#?]', _read(root, page))
        for path in {unquote(urljoin(page, link)) for link in set(links)} - found:
            if (root / path.lstrip("/")).is_file():
                found.add(path)
                if path.endswith(".html"):
                    waiting.append(path)
    return sorted(found)


def _read(root, path):
    return (root / path.lstrip("/")).read_text(encoding="utf-8")
