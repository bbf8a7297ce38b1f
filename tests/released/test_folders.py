"""Crawl folders that release 0.1.0 wrote are resumed and read whole.

`write_folders.py` says how each was made. These tests use only the documented interface, so that
they hold whatever becomes of the code behind it.
"""

import json
import socket
import subprocess
import sys
import tarfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

import swarm
import swarm.archive
from tests.released.web import (
    AGENT_PORTS,
    PATIENCE_SECONDS,
    Page,
    chain_site,
    html,
    many_sites,
    news_site,
    serve,
    until,
)

DATA = Path(__file__).parent / "data"
SWARM = (sys.executable, "-m", "swarm")
NEWS = "http://news.test"


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    monkeypatch.delenv("SWARM_SECRET", raising=False)  # Each folder holds its own.

    def unpack(name):
        with tarfile.open(DATA / f"0.1.0-{name}.tar.xz") as tar:
            # Early releases of Python 3.11 have no filters.
            tar.extraction_filter = getattr(tarfile, "data_filter", None)
            tar.extractall(tmp_path)
        return tmp_path / name

    return unpack


@pytest.fixture
def old_ports_refuse():
    """Resumed agents dial their peers' stored addresses, so the test holds those ports."""
    with ExitStack() as stack:
        for port in AGENT_PORTS:
            holder = stack.enter_context(socket.socket())
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", port))
        yield


def run(*words):
    done = subprocess.run([*SWARM, *map(str, words)], capture_output=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 0, done.stderr.decode()
    assert b"Traceback" not in done.stderr
    return done.stdout


def resume(folder, web, *words):
    return json.loads(run("crawl", "--out", folder, "--proxy", web.proxy, "--json", *words))


def captures(folder):
    """Each capture other than robots.txt, looked up by the index, oldest first."""
    archive = swarm.archive.open([folder])
    listings = sorted(archive.captures("*.test"), key=lambda listing: listing.timestamp)
    return [archive.read(each) for each in listings if not each.url.endswith("/robots.txt")]


def records(folder):
    """The WARC headers of each capture other than robots.txt, by URL, oldest first."""
    found = {}
    for capture in swarm.archive.open([folder]):
        if not capture.url.endswith("/robots.txt"):
            headers = {name.lower(): value for name, value in capture.record.headers.items()}
            found.setdefault(capture.url, []).append(headers)
    return {url: sorted(each, key=lambda h: h["warc-date"]) for url, each in found.items()}


def kinds(history):
    return [headers["warc-type"] for headers in history]


def bodies(pages):
    return sorted((url, page.body) for url, page in pages.items())


def contents(pages):
    return sorted((page.url, page.content) for page in pages)


def check_whole(folder):
    """The files are sealed and sound, and `swarm ls` lists every capture in them."""
    report = json.loads(run("verify", folder, "--json"))
    assert report["clean"]
    assert report["open_files"] == report["unindexed_files"] == 0
    listed = Counter(json.loads(line)["url"] for line in run("ls", folder, "--json").splitlines())
    assert listed == Counter(capture.url for capture in swarm.archive.open([folder]))
    assert listed.total() == report["captures"]


def check_revisits_refer_to_the_latest_response(history):
    response = None
    for headers in history:
        if headers["warc-type"] == "response":
            response = headers
        else:
            assert headers["warc-refers-to-target-uri"] == response["warc-target-uri"]
            assert headers["warc-refers-to-date"] == response["warc-date"]


def test_a_killed_swarm_fetches_only_the_rest(unpack, old_ports_refuse):
    folder, pages = unpack("killed"), many_sites()
    before = {capture.url for capture in captures(folder)}
    assert len(before) == 36

    with serve(pages) as web:
        summary = resume(folder, web, "--listen", "127.0.0.1:0")

    assert web.fetched() == Counter(pages.keys() - before)
    assert (summary["ended"], summary["pages"], summary["repeats"]) == ("complete", 72, 0)
    assert [len(agent["replicas"]) for agent in summary["agents"]] == [1, 1, 1]
    assert contents(captures(folder)) == bodies(pages)
    assert run("get", "http://site0.test/", folder) == pages["http://site0.test/"].body
    check_whole(folder)


def test_a_finished_round_is_not_fetched_again(unpack):
    folder = unpack("rounds")
    before = records(folder)

    with serve(news_site(3)) as web:
        summary = resume(folder, web)

    assert summary["ended"] == "complete"
    assert web.log == []
    assert records(folder) == before


def test_an_old_page_that_loses_its_link_leaves_the_corpus(unpack):
    folder, pages = unpack("rounds"), news_site(3)
    assert swarm.archive.open(folder, workers=1).unlinked() == []
    pages[f"{NEWS}/"] = Page(html("Home", "/dated", "/plain", "/once", "/always"))

    with serve(pages) as web, swarm.crawl(out=folder, proxy=web.proxy, recrawl=True) as fetched:
        assert len(list(fetched)) == 6

    assert swarm.archive.open(folder, workers=1).unlinked() == [f"{NEWS}/etag"]


def test_a_third_round_writes_revisits_of_the_old_captures(unpack):
    folder = unpack("rounds")

    with serve(news_site(3)) as web:
        summary = resume(folder, web, "--recrawl")

    assert (summary["ended"], summary["pages"]) == ("complete", 6)
    assert sorted(web.log) == [
        (f"{NEWS}/", 304),
        (f"{NEWS}/always", 200),
        (f"{NEWS}/dated", 304),
        (f"{NEWS}/etag", 304),
        (f"{NEWS}/once", 304),
        (f"{NEWS}/plain", 200),
    ]
    histories = records(folder)
    assert {url: kinds(history) for url, history in histories.items()} == {
        f"{NEWS}/": ["response", "revisit", "revisit"],
        f"{NEWS}/always": ["response", "response", "response"],
        f"{NEWS}/dated": ["response", "revisit", "revisit"],
        f"{NEWS}/etag": ["response", "revisit", "revisit"],
        f"{NEWS}/once": ["response", "response", "revisit"],
        f"{NEWS}/plain": ["response", "revisit", "revisit"],
    }
    for history in histories.values():
        check_revisits_refer_to_the_latest_response(history)
    read = captures(folder)
    for url in web.pages:
        editions = [news_site(edition)[url].body for edition in (1, 2, 3)]
        assert [capture.content for capture in read if capture.url == url] == editions
    once = f"{NEWS}/once"
    assert run("get", once, folder, "--date", "2024-06-01T12:00") == news_site(1)[once].body
    assert run("get", once, folder) == news_site(2)[once].body
    check_whole(folder)


def test_a_continuous_crawl_goes_on_revisiting(unpack):
    folder = unpack("continuous")
    before = records(folder)

    with serve(news_site(2)) as web:
        command = [*SWARM, "crawl", "--out", folder, "--proxy", web.proxy]
        with subprocess.Popen(command) as process:
            try:
                # A third request for a page shows that the second has been dealt with.
                until(
                    lambda: (
                        process.poll() is not None
                        or all(web.fetched()[url] >= 3 for url in web.pages)
                    )
                )
                process.terminate()
                assert process.wait(PATIENCE_SECONDS) == 130
            finally:
                process.kill()

    changed = {f"{NEWS}/once", f"{NEWS}/always"}
    downloaded = Counter(request.url for request in web.log if request.status != 304)
    del downloaded[f"{NEWS}/plain"]  # It has no validator, so every visit downloads it.
    assert downloaded == Counter(changed)
    histories = records(folder)
    assert histories.keys() == before.keys() == web.pages.keys()
    read = captures(folder)
    for url, history in histories.items():
        old_count = len(before[url])
        assert history[:old_count] == before[url]
        first, *later = kinds(history[old_count:])
        assert first == ("response" if url in changed else "revisit")
        assert set(later) == {"revisit"}
        check_revisits_refer_to_the_latest_response(history)
        old = [news_site(1)[url].body] * old_count
        new = [news_site(2)[url].body] * (len(history) - old_count)
        assert [capture.content for capture in read if capture.url == url] == old + new
    check_whole(folder)


def test_untaken_pages_are_yielded_exactly_once(unpack):
    folder, pages = unpack("untaken"), chain_site()
    untaken = [(url, pages[url].body, depth, "new") for depth, url in enumerate(pages)][3:]

    with serve(pages) as web:
        for expected in (untaken, []):
            with swarm.crawl("http://chain.test/0", out=folder, proxy=web.proxy) as crawl:
                yielded = [(page.url, page.content, page.depth, page.change) for page in crawl]
            assert yielded == expected

    assert web.log == []
    assert contents(captures(folder)) == bodies(pages)
    check_whole(folder)
