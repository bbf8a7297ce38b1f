"""Rendering keeps the crawl's promises, by the server's log, and is used only where it pays."""

import gzip
import os
import select
import shutil
import signal
import socket
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import pytest
from mixed_site import mixed_site
from nginx import nginx
from process_tree import descendants
from rendering import rendered_urls, run_mode

import swarm.archive
from acceptance.apps import apache, scripted
from acceptance.apps.reference import python_manual
from acceptance.apps.site import Site
from acceptance.crawling import OUTSIDE, crawl, replay_check, run_swarm, started_swarm

DELAY_SECONDS = 0.3
# nginx logs times in whole milliseconds, and reads its clock once for a batch of events.
LOG_ERROR_SECONDS = 0.01
PATIENCE_SECONDS = 180
# The crawl may not fetch from here, since it is private and neither a seed's nor allowed.
FORBIDDEN_HOST = "127.0.0.3"
SECRET = "what no page may read"


def polite_crawl(site, out, *options):
    hosts = ["--allow-private", scripted.ASSET_HOST, "--exclude", OUTSIDE]
    return ["crawl", site.url(), "--out", out, "--delay", DELAY_SECONDS, *hosts, *options]


def check_log_and_archive(site, out, figure, title):
    hits = sorted(site.server.take_hits())
    starts = [[hit.start for hit in hits if hit.address == host] for host in _hosts(hits)]
    gap = min(later - earlier for host in starts for earlier, later in pairwise(host))
    assets = Counter(
        site.server.url(hit.path, hit.address)
        for hit in hits
        if hit.path.startswith("/assets/") and hit.status == 200
    )
    figure(f"{title}: {len(hits)} requests, least gap {gap:.3f} s of {DELAY_SECONDS} s")
    assert gap >= DELAY_SECONDS - LOG_ERROR_SECONDS
    assert [hit.path for hit in hits if hit.path.startswith("/private/")] == []
    assert {url: assets[url] for url in site.files if "/assets/" in url and assets[url] != 1} == {}
    assert rendered_urls(out) >= {article.url for article in site.articles}
    run_swarm("verify", out)
    result = replay_check(out)
    assert result["clean"], result["listed"]
    assert result["gaps"]["barred by robots.txt"] >= len(site.articles)


def _hosts(hits):
    return {hit.address for hit in hits}


def _until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def _is_running(process):
    try:
        return ") Z " not in Path(f"/proc/{process.pid}/stat").read_text()
    except OSError:
        return False


def test_one_agent_is_polite(tmp_path, figure):
    with scripted.react(tmp_path / "site") as site:
        run_swarm(*polite_crawl(site, tmp_path / "crawl"))
        check_log_and_archive(site, tmp_path / "crawl", figure, "one agent")


@pytest.mark.parametrize("victim", ["nobody", "browser", "agent"])
def test_three_agents_are_polite_when_another_has_the_scripts(victim, tmp_path, figure):
    out = tmp_path / "crawl"
    with scripted.react(tmp_path / "site", scripted.ASSET_HOST) as site:
        # Agents choose their names at random, and one time in three the same one gets both hosts.
        for _ in range(10):
            with started_swarm(*polite_crawl(site, out, "--agents", 3)) as command:
                if victim != "nobody":
                    _until(lambda: site.log.read_text().count("/api/topics/") >= 2)
                    _kill(victim, command)
                _, errors = command.communicate()
            assert command.returncode == 0, errors
            if not _holders(out, site.url()) & _holders(
                out, site.server.url("/", scripted.ASSET_HOST)
            ):
                break
            shutil.rmtree(out)
            site.server.take_hits()
        check_log_and_archive(site, out, figure, f"three agents, {victim} killed")


def _holders(out, origin):
    """The folders of the agents that have fetched from this origin."""
    return {capture.file.parent for capture in swarm.archive.open(out).captures(origin + "*")}


def _kill(victim, command):
    """Kills the browser or its agent, and sees that nothing of that browser is left."""
    tree = {each.pid: each for each in descendants(command.pid)}
    browser = next(each for each in tree.values() if each.name.startswith("chrom"))
    agent = tree[tree[browser.parent].parent]  # A shell stands between them.
    assert agent.pid != command.pid
    doomed = descendants(browser.pid)
    os.kill((browser if victim == "browser" else agent).pid, signal.SIGKILL)
    _until(lambda: not any(map(_is_running, doomed)))


@contextmanager
def listener():
    """Yields a TCP and a UDP socket on one port. Either is readable once something reaches it."""
    with (
        socket.create_server((FORBIDDEN_HOST, 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(tcp.getsockname())
        yield [tcp, udp]


@contextmanager
def hostile_site(folder, sockets, secret_file):
    place = "{}:{}".format(*sockets[0].getsockname())
    root = folder / "root"
    root.mkdir(parents=True)
    page = (scripted.SOURCES / "hostile.html").read_text()
    page = page.replace("LISTENER", place).replace("SECRET_FILE", secret_file.as_uri())
    (root / "index.html").write_text(page)
    (root / "worker.js").write_text(
        f"new WebSocket('ws://{place}/worker'); fetch('http://{place}/worker').catch(postMessage)"
    )
    block = f"""root {root};
        location = /redirect {{ return 302 http://{place}/redirected; }}
        location = /to-file {{ return 302 {secret_file.as_uri()}; }}"""
    with nginx(folder, block) as server:
        yield Site(server.url(""), server.log)


@pytest.fixture
def secret_file():
    """A file that the browser's own user could read, as it cannot read a test's folder."""
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as file:
        path = Path(file.name)
        path.write_text(SECRET)
        path.chmod(0o644)
        yield path


def test_a_hostile_page_reaches_nothing(tmp_path, secret_file):
    with listener() as sockets, hostile_site(tmp_path / "site", sockets, secret_file) as site:
        crawled = crawl(site, tmp_path / "crawl", "--render", "always")
        replay_check(crawled.folder)
        assert select.select(sockets, [], [], 0)[0] == []
    warcs = b"".join(gzip.decompress(path.read_bytes()) for path in tmp_path.rglob("*.warc.gz"))
    assert b"<p>Tried everything.</p>" in warcs
    assert SECRET.encode() not in warcs
    asked = {request.url.removeprefix(site.origin) for request in crawled.requests}
    assert {"/redirect", "/worker.js", "/to-file"} <= asked
    assert "/socket" not in asked


def test_the_hostile_page_does_reach_the_listener_from_a_plain_browser(
    browser, tmp_path, secret_file
):
    flags = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*"]
    with (
        listener() as sockets,
        hostile_site(tmp_path / "site", sockets, secret_file) as site,
        browser.browser_type.launch(executable_path=shutil.which("chromium"), args=flags) as plain,
    ):
        plain.new_page().goto(site.url(), wait_until="commit")
        _until(lambda: len(select.select(sockets, [], [], 0)[0]) == len(sockets))


@pytest.mark.timeout(1800)
def test_auto_gets_all_that_always_gets_for_a_fifth_of_the_time(tmp_path, figure):
    with mixed_site(tmp_path, 1000) as site:
        auto = run_mode("auto", site, tmp_path / "auto")
        always = run_mode("always", site, tmp_path / "always")
    rendered = rendered_urls(tmp_path / "auto")
    figure(
        f"mixed site: auto renders {len(rendered)} pages in {auto.cpu:.0f} CPU s, "
        f"and always takes {always.cpu:.0f} CPU s"
    )
    assert auto.got >= always.got >= site.pages | site.hidden
    assert rendered >= {site.server.url(path) for path in site.scripted}
    assert auto.cpu < always.cpu / 5


def test_few_pages_of_the_python_manual_are_rendered(tmp_path, figure):
    with python_manual(tmp_path / "nginx") as site:
        crawled = crawl(site, tmp_path / "crawl", max_pages=5000)
    rendered = rendered_urls(crawled.folder)
    figure(f"python3.11-doc: {len(rendered)} of {len(crawled.pages)} pages rendered")
    assert 0 < len(rendered) < 0.03 * len(crawled.pages)


def test_only_a_site_with_scripts_starts_a_browser(tmp_path):
    with tempfile.TemporaryDirectory() as name:
        # The browser's user must be able to run this, and to leave the mark.
        folder = Path(name)
        folder.chmod(0o777)
        spy, mark = folder / "chromium", folder / "started"
        spy.write_text(f'#!/bin/sh\ntouch {mark}\nexec {shutil.which("chromium")} "$@"\n')
        spy.chmod(0o755)
        with apache.listing(tmp_path / "apache") as site:
            assert crawl(site, tmp_path / "plain", "--browser", spy).missing_articles() == []
        assert not mark.exists()
        with scripted.swagger_ui(tmp_path / "site") as site:
            crawl(site, tmp_path / "scripted", "--browser", spy)
        assert mark.exists()
