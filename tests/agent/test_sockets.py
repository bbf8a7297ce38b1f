"""Robots, traps and seed lists, which other tests time on a made-up web, on real sockets."""

from itertools import count
from random import Random

import pytest

from swarm.agent.frontier.traps import defence
from tests.support.commands import run
from tests.support.crawling import SPEED, crawl_sockets, links
from tests.support.fetching import no_proxy_variables, serve  # noqa: F401
from tests.support.rawserver import RESET, in_turn, page, redirect, reply

# ruff: noqa: F811

NO_MAP = {"sitemaps": False}


def rules(*lines):
    return reply("\n".join(["User-agent: *", *lines]))


def test_nothing_is_fetched_until_robots_txt_comes_five_redirects_away(serve, tmp_path):
    other = serve({f"/{n}": redirect(f"/{n + 1}") for n in range(1, 5)})
    other.routes["/5"] = rules("Disallow: /", "Allow: /*/list/p=*/$")
    late = in_turn(RESET, reply(status=503), reply(status=429), redirect(other.url("/1", "b.test")))
    server = serve({"/robots.txt": late, "*": page("")})
    seeds = [server.url(path) for path in ("/en/list/p=2/", "/en/list/p=2/?x")]
    crawl = crawl_sockets(tmp_path, *seeds, **NO_MAP)
    assert server.paths == ["/robots.txt"] * 4 + ["/en/list/p=2/"]
    assert crawl.problems == {seeds[1]: "robots.txt"}


def test_robots_txt_and_urls_may_escape_differently(serve, tmp_path):
    robots = rules("Disallow: /*%2F", "Disallow: /é", "Disallow: /~u")
    server = serve({"/robots.txt": robots, "*": page(links("/a/b", "/a%2fb", "/%C3%A9", "/%7Eu"))})
    crawl_sockets(tmp_path, server.url(), **NO_MAP)
    assert server.paths == ["/robots.txt", "/", "/a/b"]


def test_crawl_delay_never_hurries_us_and_may_set_a_host_aside(serve, tmp_path):
    quick, slow = (serve({"/robots.txt": rules(f"Crawl-delay: {n}")}) for n in (0.01, 86400))
    crawl = crawl_sockets(tmp_path, quick.url(), slow.url("/", "b.test"), delay=2, **NO_MAP)
    assert (quick.log[1].time - quick.log[0].time) * SPEED >= 2
    assert (slow.paths, crawl.statistics.skipped) == (["/robots.txt"], {"long Crawl-delay": 1})


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda n: f"Events in {n}" + links(f"/cal/{n}"), "trap: repeating content"),
        (lambda n: f"w{n}w" + links("www.b.test/legal/"), "trap: repeating path segments"),
        (lambda n: links(f"/?PHPSESSID={n:032x}", f"/;jsessionid={n:032x}"), None),
    ],
    ids=["calendar", "no scheme", "sessions"],
)
def test_a_trap_ends(serve, tmp_path, monkeypatch, make, reason):
    monkeypatch.setattr(defence, "MAX_NEAR_DUPLICATES", 10)
    monkeypatch.setattr(defence, "SAMPLE_ONE_IN", 1)
    numbers = count(7030)
    server = serve({"*": lambda request: page(make(next(numbers)))})
    crawl = crawl_sockets(tmp_path, server.url(), max_pages=50, **NO_MAP)
    assert crawl.statistics.skipped == ({reason: 1} if reason else {})
    assert len(server.paths) < (30 if reason else 3)


def test_endless_sub_domains_end(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(defence, "MAX_SUB_DOMAINS", 10)
    names, numbers = [f"s{n}.a.test" for n in range(100)], count(1)

    def site(request):
        return page(Random(request.host).randbytes(8).hex() + links(url(names[next(numbers)])))

    server = serve({"/": site})

    def url(name):
        return server.url("/", name)

    crawl = crawl_sockets(tmp_path, url(names[0]), names=names, scope="domain", **NO_MAP)
    assert crawl.statistics.pages == 11
    assert crawl.statistics.skipped == {"trap: too many sub-domains": 1}


def test_a_table_of_seeds_as_a_spreadsheet_saves_it(serve, tmp_path):
    server, path = serve({"*": page("")}), tmp_path / "seeds.csv"
    rows = ["Our sites", "", "Rank;URL", "# a note", f"1; {server.url('/a').upper()} ", "2;what?"]
    rows += [f"{rank};{server.url('/b')}" for rank in (3, 4)]
    path.write_text("\r\n".join(rows), "utf-16")
    options = ["--out", tmp_path / "out", "--delay", 0, "--allow-private", "127.0.0.1"]
    _, err = run("crawl", "--seeds", path, *options, "--no-sitemaps")
    assert sorted(server.paths) == ["/A", "/b", "/robots.txt"]
    assert "seeds.csv, line 6" in err
