"""Crawls real sites from Debian's packages, and compares what Swarm and Wget get.

    apt install nginx wget git cgit fcgiwrap python3.11-doc postgresql-doc-15
    python benches/real_sites.py [--pywb VENV]

Scope and limits are the defaults, but there is no delay and other hosts are excluded. The exit
status is 1 if Swarm misses a URL, fetches one twice, has a wrong digest or does not replay.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote, urljoin

import httpx
from fastwarc.warc import ArchiveIterator, WarcRecordType
from nginx import Nginx, free_port, nginx, program, server
from parsel import Selector

DOCS = {
    "python3.11-doc": "/usr/share/doc/python3.11/html",
    "postgresql-doc-15": "/usr/share/doc/postgresql-doc-15/html",
}
REPLAYED = {
    "python3.11-doc": "/library/turtle.html",
    "postgresql-doc-15": "/gin-implementation.html",
}
COMMITS = 6


@contextmanager
def open_site(name: str, folder: Path) -> Iterator[Nginx]:
    if name in DOCS:
        if not Path(DOCS[name]).is_dir():
            sys.exit(f"this benchmark needs {name}: install it")
        with nginx(folder, f"root {DOCS[name]}; gzip on; gzip_types text/css;") as site:
            yield site
        return
    make_repository(folder / "demo")
    settings = ["virtual-root=/", "robots=index, follow", "snapshots=tar.gz", "enable-blame=1"]
    settings += ["repo.url=demo", f"repo.path={folder}/demo/.git"]
    (folder / "cgitrc").write_text("\n".join(settings) + "\n")
    port = free_port()
    block = f"""
        root /usr/share/cgit; try_files $uri @cgit;
        location @cgit {{
            fastcgi_param SCRIPT_FILENAME /usr/lib/cgit/cgit.cgi; fastcgi_param PATH_INFO $uri;
            fastcgi_param QUERY_STRING $args; fastcgi_param HTTP_HOST $http_host;
            fastcgi_param CGIT_CONFIG {folder}/cgitrc; fastcgi_pass 127.0.0.1:{port};
        }}"""
    with (
        server([program("fcgiwrap"), "-s", f"tcp:127.0.0.1:{port}"], ("127.0.0.1", port)),
        nginx(folder, block) as site,
    ):
        yield site


def make_repository(path: Path) -> None:
    (path / "src").mkdir(parents=True)
    git = ["git", "-C", str(path), "-c", "user.name=Bench", "-c", "user.email=bench@example.org"]
    subprocess.run([*git, "init", "-q", "-b", "main"], check=True)
    for number in range(COMMITS):
        (path / "src" / f"part {number % 3}.txt").write_text(f"Version {number}\n")
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "-qm", f"Make version {number}"], check=True)
    subprocess.run([*git, "tag", "v1"], check=True)


def fetched(site: Nginx) -> Counter[str]:
    """The two crawlers escape a few characters differently."""
    # nginx logs a request after it answers. Once it has answered this, the last one is logged.
    httpx.get(site.url("/no-such-page"), trust_env=False)
    return Counter(unquote(hit.path) for hit in site.take_hits() if hit.status == 200)


def barred_by_robots(site: Nginx, paths: Iterable[str]) -> set[str]:
    """Wget knows no wildcards in robots.txt. These sites' files are simple enough for a glob."""
    rules = re.findall(r"Disallow: (\S+)", httpx.get(site.url("/robots.txt"), trust_env=False).text)
    return {path for path in paths if any(fnmatchcase(path, rule + "*") for rule in rules)}


def check_digests(files: list[Path], site: Nginx) -> tuple[int, int, set[str]]:
    """How many digests there are, how many are wrong, and the paths that have a response."""
    sound, paths = [], set()
    for path in files:
        with path.open("rb") as file:
            sound += [
                each.verify_block_digest() for each in ArchiveIterator(file, parse_http=False)
            ]
        with path.open("rb") as file:
            for record in ArchiveIterator(file, record_types=WarcRecordType.response):
                sound.append(record.verify_payload_digest())
                paths.add(unquote(record.headers["WARC-Target-URI"].removeprefix(site.url(""))))
    return len(sound), sound.count(False), paths


def replay(venv: Path, folder: Path, files: list[Path], url: str) -> Counter[str]:
    """Loads a page from pywb as a browser would, with the site gone. Counts answers by type."""
    for action in (["init", "c"], ["add", "c", *map(str, files)]):
        subprocess.run(
            [venv / "bin/wb-manager", *action], cwd=folder, check=True, capture_output=True
        )
    port, answers = free_port(), Counter[str]()
    command = [str(venv / "bin/wayback"), "-b", "127.0.0.1", "-p", str(port)]
    root = f"http://127.0.0.1:{port}"
    wanted = [f"{root}/c/mp_/{url}"]
    with server(command, ("127.0.0.1", port), folder), httpx.Client(trust_env=False) as client:
        for address in wanted:
            response = client.get(address)
            kind = response.headers.get("content-type", "").partition(";")[0]
            answers[kind if response.status_code == 200 else "missing"] += 1
            found = re.findall(r"""url\(["']?([^"')]+)""", response.text) * (kind == "text/css")
            if address == wanted[0]:
                parts = "link[rel=stylesheet]::attr(href), img::attr(src), object::attr(data)"
                found = Selector(response.text, type="html").css(parts).getall()
            for target in (urljoin(address, each) for each in found):
                if target.startswith(root + "/c/") and target not in wanted:
                    wanted.append(target)
    return answers


def compare(name: str, folder: Path, pywb: Path | None) -> bool:
    with open_site(name, folder) as site:
        wget = [program("wget"), "-q", "--no-proxy", "-r", "-p", "-l", "inf", "-P", folder / "wget"]
        subprocess.run([*wget, site.url()], check=False)  # A broken link is an error to it.
        theirs = fetched(site)
        command = [sys.executable, "-m", "swarm", "crawl", site.url(), "--out", folder / "out"]
        command += ["--delay", "0", "--json", "--exclude", f"^(?!{re.escape(site.url())})"]
        summary = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        ours = fetched(site)
        barred = barred_by_robots(site, theirs)
    files = sorted((folder / "out").rglob("*.warc.gz"))
    digests, wrong, archived = check_digests(files, site)
    missed = sorted(theirs.keys() - barred - (ours.keys() & archived))
    twice = sorted(path for path, count in ours.items() if count > 1)
    print(f"{name}: ended {summary['ended']}, {summary['pages']} pages")
    print(f"  URLs with a 200: Wget {len(theirs)}, Swarm {len(ours)}")
    print(f"  against robots.txt: Wget {len(barred)}, Swarm {len(barred & ours.keys())}")
    print(f"  missed {len(missed)} {missed[:5]}, fetched twice {len(twice)} {twice[:5]}")
    print(f"  Swarm alone {sorted(ours.keys() - theirs.keys())[:5]}")
    print(f"  failed {summary['failures']}, skipped {summary['skipped']}")
    print(f"  digests {digests}, wrong {wrong}")
    good = bool(theirs) and summary["ended"] == "complete" and not (missed or twice or wrong)
    good &= barred.isdisjoint(ours)
    if pywb and name in REPLAYED:
        answers = replay(pywb, folder, files, site.url(REPLAYED[name]))
        print(f"  replay of {REPLAYED[name]}: {dict(answers)}")
        images = any(kind.startswith("image/") for kind in answers)
        good &= images and "text/css" in answers and "missing" not in answers
    return good


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--site", action="append", choices=[*DOCS, "cgit"])
    parser.add_argument("--pywb", type=Path, metavar="VENV", help="a venv that has pywb")
    options, good = parser.parse_args(), True
    for name in options.site or [*DOCS, "cgit"]:
        with tempfile.TemporaryDirectory() as folder:
            good &= compare(name, Path(folder), options.pywb and options.pywb.absolute())
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
