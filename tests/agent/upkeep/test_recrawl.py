"""Rounds, revisit records, and the continuous schedule."""

import shutil
from collections import Counter
from itertools import pairwise

import httpx
import pytest

import swarm
from swarm.archive.warc.reader import records
from swarm.archive.warc.verify import verify
from swarm.errors import UsageError
from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb
from tests.support.crawling import EPOCH, MadeUpWeb, answer, links

HOME = "http://a.test/"
DATE = "Sat, 01 Jan 2000 00:00:00 GMT"


class Site:
    """`/dated` has only a Last-Modified and `/bare` has no validator. The rest have an ETag."""

    def __init__(self, **pages):
        self.pages = {"/" + name: text for name, text in pages.items()}
        self.pages["/"] = links(*self.pages)
        self.served = []

    def __call__(self, request):
        path = request.url.path
        page = self.pages.get(path, 404)
        if isinstance(page, int):
            return httpx.Response(page)
        name, asked, tag = "etag", "if-none-match", f'"{hash(page)}"'
        if path == "/dated":
            name, asked, tag = "last-modified", "if-modified-since", DATE
        if request.headers.get(asked) == tag:
            return httpx.Response(304)
        self.served.append(path)
        return httpx.Response(200, html=page, headers={} if path == "/bare" else {name: tag})

    def crawl(self, out, **options):
        self.served = []
        transport = httpx.MockTransport(self)
        keywords = {"out": out, "recrawl": True, "delay": 0, "transport": transport} | options
        with swarm.crawl(HOME, **keywords) as pages:
            found = {page.url.removeprefix(HOME): page for page in pages}
            self.statistics = pages.statistics()
        return found


def changes(pages):
    return {name: page.change for name, page in pages.items()}


def kinds(out, url):
    found = (each for path in sorted(out.rglob("*.warc.gz")) for each in records(path))
    return [each.kind for each in found if each.is_capture and each.url == url]


def test_each_round_says_what_changed_and_stores_only_that(tmp_path):
    site = Site(same="one", dated="two", bare="three", edited="four", removed="five")
    assert set(changes(site.crawl(tmp_path)).values()) == {"new"}

    site.pages |= {"/edited": links("/added"), "/added": "six", "/removed": 410}
    pages = site.crawl(tmp_path)
    steady = dict.fromkeys(["", "same", "dated", "bare"], "unchanged")
    assert changes(pages) == steady | {"edited": "changed", "added": "new", "removed": "gone"}
    assert sorted(site.served) == ["/added", "/bare", "/edited"]
    assert [pages[name].text for name in ("same", "dated", "bare")] == ["one", "two", "three"]
    assert (pages["same"].status, pages["removed"].status) == (200, 410)
    assert (site.statistics.pages, site.statistics.overlap) == (6, 1)
    counts = {"new": 1, "changed": 1, "unchanged": 4, "gone": 1, "unavailable": 0}
    assert site.statistics.changes == counts

    pages = site.crawl(tmp_path)
    assert changes(pages) == steady | {"edited": "unchanged", "added": "unchanged"}
    assert [link.url for link in pages["edited"].links] == [HOME + "added"]
    for name in ("same", "dated", "bare"):
        assert kinds(tmp_path, HOME + name) == ["response", "revisit", "revisit"]
    assert kinds(tmp_path, HOME + "edited") == ["response", "response", "revisit"]
    assert verify([tmp_path]).clean

    site.pages["/removed"] = "five"
    assert site.crawl(tmp_path)["removed"].change == "new"
    assert site.crawl(tmp_path, recrawl=False) == {}


def test_a_page_outlasts_a_round_in_which_its_request_is_refused(tmp_path):
    site = Site(shy="text")
    site.crawl(tmp_path)
    site.pages["/shy"] = 400
    assert "shy" not in site.crawl(tmp_path)
    site.pages["/shy"] = "text"
    page = site.crawl(tmp_path)["shy"]
    assert (page.change, page.text, site.served) == ("unchanged", "text", [])


def test_a_body_that_has_been_moved_away_is_downloaded_for_the_program(tmp_path):
    site = Site(same="one")
    site.crawl(tmp_path / "crawl")
    site.crawl(tmp_path / "crawl")
    shutil.move(min((tmp_path / "crawl").rglob("*.warc.gz")), tmp_path)
    page = site.crawl(tmp_path / "crawl")["same"]
    assert (page.change, page.text, sorted(site.served)) == ("unchanged", "one", ["/", "/same"])


def test_a_wider_scope_finds_the_links_of_unchanged_pages(tmp_path):
    site = Site(hub=links("/hidden"))
    site.pages["/hidden"] = "text"
    for _ in range(2):
        assert "hidden" not in site.crawl(tmp_path, exclude="hidden")
    assert site.crawl(tmp_path, exclude="")["hidden"].change == "new"


@pytest.mark.parametrize(
    "limit", [{"max_pages": 4}, {"max_pages_per_domain": 4}, {"max_time": 4.9}]
)
def test_limits_count_for_each_round(tmp_path, limit):
    web = MadeUpWeb({"/": links(*(f"/{n}" for n in range(9))), "*": "page"})
    counts = []
    for night in range(3):
        crawl = web.crawl(tmp_path, HOME, recrawl=True, since=night * 1e5, sitemaps=False, **limit)
        assert crawl.statistics.ended == "limit"
        counts.append(len(web.urls))
    assert set(counts) <= ({4, 5} if "max_time" in limit else {4})


def test_the_same_command_finishes_an_interrupted_round(tmp_path):
    web = MadeUpWeb({"/": links(*(f"/{n}" for n in range(9))), "*": "page"})
    web.crawl(tmp_path, HOME, recrawl=True)
    everything = Counter(web.urls)
    assert web.crawl(tmp_path, recrawl=True, since=1e5, stop_after=6).statistics.ended == "stopped"
    part = Counter(web.urls)
    assert web.crawl(tmp_path, recrawl=True, since=2e5).statistics.ended == "complete"
    assert part and part + Counter(web.urls) == everything


def test_a_new_round_asks_for_robots_txt_again(tmp_path):
    web = MadeUpWeb({"/": links("/a", "/b"), "*": "page"})
    web.crawl(tmp_path, HOME)
    web.routes["/robots.txt"] = answer(200, b"User-agent: *\nDisallow: /a")
    web.crawl(tmp_path, recrawl=True, since=100)
    assert sorted(web.urls) == [HOME, HOME + "b"]


def test_history_moves_to_other_agents(tmp_path):
    options = {"synthetic": "pages=60,hosts=12,latency=0", "out": tmp_path, "recrawl": True}
    with swarm.crawl(**options) as pages:
        first = {page.url: page.content for page in pages}
    with swarm.crawl(agents=2, **options) as pages:
        second = [(page.url, page.content, page.change) for page in pages]
    assert sorted(second) == sorted((url, content, "unchanged") for url, content in first.items())
    assert all(sorted(kinds(tmp_path, url)) == ["response", "revisit"] for url in first)


def intervals(web, path):
    return [later - earlier for earlier, later in pairwise(web.times(path))]


CONTINUOUS = {"continuous": True, "min_interval": 10, "max_interval": 60, "delay": 0}


def test_each_page_is_visited_by_its_own_history_within_the_bounds(tmp_path):
    versions = iter(range(10**6))
    routes = {
        "/": links("/lively", "/still", "/clock", "http://www.a.test/dead"),
        "/lively": lambda url: f"version {next(versions)}",
        "/dead": httpx.DecodingError("garbled"),
        "*": "page",
    }
    web = MadeUpWeb(routes)
    crawl = web.crawl(tmp_path, HOME, every=("7=/clock$",), stop_after=500, **CONTINUOUS)
    assert crawl.statistics.ended == "stopped"
    assert all(7 <= gap < 8 for gap in intervals(web, "/clock")) and len(web.times("/clock")) > 60
    assert all(10 <= gap < 20 for gap in intervals(web, "/lively"))
    still = intervals(web, "/still")
    assert 10 <= still[0] < 11 and still[3] > 20 and 59 < still[-1] == pytest.approx(60, abs=1)
    assert web.times("/dead")[-1] > 400

    web.crawl(tmp_path, since=501, stop_after=130)  # The history outlasts a restart.
    assert {round(gap) for gap in intervals(web, "/still")} == {60}


def test_a_sitemaps_dates_put_off_a_visit_and_bring_one_on(tmp_path):
    def sitemap(url):
        late = web.times("/sitemap.xml")[9:]
        date = "2023-11-14T22:15:00Z" if late else "2001-01-01"  # 100 s after the start.
        entry = f"<url><loc>{HOME}old</loc><lastmod>{date}</lastmod></url>"
        return answer(200, f"<urlset>{entry}</urlset>".encode())

    assert EPOCH == 1_700_000_000
    web = MadeUpWeb({"/sitemap.xml": sitemap, "*": "page"})
    options = CONTINUOUS | {"max_interval": 1000, "every": ("10=sitemap",)}
    web.crawl(tmp_path, HOME, stop_after=112, **options)
    assert [round(time, -1) for time in web.times("/old")] == [0, 100]


def test_max_pages_ends_a_continuous_crawl_and_a_domains_limit_only_bounds_it(tmp_path):
    web = MadeUpWeb({"/": links(*(f"/{n}" for n in range(9))), "*": "page"})
    crawl = web.crawl(tmp_path, HOME, max_pages=20, max_pages_per_domain=3, **CONTINUOUS)
    assert (crawl.statistics.ended, crawl.statistics.pages) == ("limit", 20)
    assert (len(web.urls), len(set(web.urls))) == (20, 3)


def test_an_overloaded_host_is_still_crawled_whole_and_keeps_a_fixed_schedule(tmp_path):
    web = MadeUpWeb({"/": links("/clock", *(f"/{n}" for n in range(100))), "*": "page"})
    options = CONTINUOUS | {"delay": 1, "max_interval": 1000, "every": ("10=clock",)}
    web.crawl(tmp_path, HOME, stop_after=250, **options)
    assert len(set(web.urls[:120])) == 102
    assert max(intervals(web, "/clock")) < 12


def test_the_schedule_survives_a_join_a_crash_and_a_leave():
    web = SyntheticWeb.parse("pages=40,hosts=10,size=300", log=True)
    options = {"continuous": True, "min_interval": 20, "max_interval": 20, "max_time": 130}
    simulation = Simulation(web, 2, replicas=1, **options)
    simulation.at(10, simulation.join)
    simulation.at(30, simulation.crash, 0)
    simulation.at(70, simulation.restart, 0)
    simulation.at(90, simulation.leave, 1)
    visits = Counter(fetch.url for fetch in simulation.run().fetches)
    assert visits.keys() == web.reachable and set(visits.values()) <= {6, 7}
    bodies = Counter(visit.url for visit in web.log if visit.status == 200)
    assert {bodies[url] for url in web.reachable} == {1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"every": "1h=news"}, "needs continuous="),
        ({"continuous": True, "every": "news"}, "a time and a pattern"),
        ({"continuous": True, "every": "1h=("}, "no regular expression"),
        ({"continuous": True, "min_interval": "2d", "max_interval": "1d"}, "is over"),
        ({"priority": 5}, "plain function"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(UsageError, match=message):
        Site().crawl(None, **options)
