"""A page that has lost its last link leaves the corpus, and no other page does."""

import shutil

import pytest
import trio

import swarm.archive
from tests.support.browsing import SCRIPT, SHELL, ScriptedBrowser
from tests.support.commands import SECRET, free_address
from tests.support.crawling import MadeUpWeb, answer, links, moved

HOME = "http://a.test/"
DAY = 86400


class Nights:
    """One crawl folder, and a site that may change between its rounds."""

    def __init__(self, folder, routes, **options):
        self.folder = folder
        self.web = MadeUpWeb({"*": "A leaf", **routes})
        self.options = options
        self.count = 0
        self.crawl({})

    def crawl(self, changes, *seeds, **options):
        self.web.routes |= changes
        self.count += 1
        options = {"recrawl": True, "since": self.count * DAY} | self.options | options
        return self.web.crawl(self.folder, HOME, *seeds, **options).statistics.ended

    def unlinked(self, as_of=None):
        archive = swarm.archive.open(self.folder, workers=1).select(as_of=as_of)
        return sorted(url.removeprefix(HOME) for url in archive.unlinked())


def sitemap(*names):
    urls = "".join(f"<url><loc>{HOME}{name}</loc></url>" for name in names)
    return lambda url: answer(200, f"<urlset>{urls}</urlset>".encode(), content_type="text/xml")


def robots(text):
    return lambda url: answer(200, text.encode())


def test_what_is_left_is_what_a_fresh_crawl_fetches(tmp_path):
    hubs = ["gone", "forbidden", "barred", "steady"]
    site = {
        "/": links("ring1", "moving", "short", "tagged?utm_source=x", *hubs),
        **{f"/{hub}": links(f"under-{hub}") for hub in hubs},
        "/ring1": links("ring2"),
        "/ring2": links("ring1", "shared", "/"),
        "/under-steady": links("shared"),
        "/short": lambda url: moved("/old-target"),
        "/robots.txt": robots(f"Sitemap: {HOME}a.xml\nSitemap: {HOME}b.xml"),
        "/a.xml": sitemap("listed", "delisted"),
        "/b.xml": sitemap("in-old-sitemap"),
    }
    nights = Nights(tmp_path / "nightly", site)
    changes = {
        "/": links("new", "short", "tagged?utm_source=y", *hubs),
        "/new": links("moving"),
        "/ring2": links("ring1", "new-under-ring"),
        "/short": lambda url: moved("/new-target"),
        "/gone": 410,
        "/forbidden": 403,
        "/robots.txt": robots(f"Sitemap: {HOME}a.xml\nUser-agent: *\nDisallow: /barred"),
        "/a.xml": sitemap("listed"),
    }
    assert nights.crawl(changes) == "complete"
    fetched = set(nights.web.urls)
    nights.web.crawl(tmp_path / "fresh", HOME)
    not_in_fresh = sorted(url.removeprefix(HOME) for url in fetched - set(nights.web.urls))
    assert nights.unlinked() == not_in_fresh
    assert not_in_fresh == [
        *("b.xml", "delisted", "in-old-sitemap", "new-under-ring", "old-target", "ring1", "ring2"),
        *("under-barred", "under-forbidden", "under-gone"),
    ]


@pytest.fixture
def nights(tmp_path):
    return Nights(tmp_path / "crawl", {"/": links("hub", "page"), "/hub": links("leaf")})


def test_a_page_comes_back_with_its_link_and_each_date_has_its_own_answer(nights):
    nights.crawl({"/": links("hub")})
    nights.crawl({"/hub": links("leaf", "page")})
    dates = ["2023-11-15", "2023-11-16", None]
    assert [nights.unlinked(as_of) for as_of in dates] == [[], ["page"], []]


def test_a_hub_that_is_down_for_the_night_keeps_its_links(nights):
    assert nights.crawl({"/": links("hub"), "/hub": 503}) == "complete"
    assert nights.unlinked() == ["page"]


@pytest.mark.parametrize("cut", [{"max_pages": 1}, {"max_pages_per_domain": 1}, {"stop_after": 2}])
def test_a_round_that_is_cut_short_takes_no_link_away(nights, cut):
    nights.crawl({"/hub": "No links"})
    assert nights.crawl({"/": links("hub"), "/hub": links("page")}, **cut) != "complete"
    assert HOME in nights.web.urls and HOME + "hub" not in nights.web.urls
    assert nights.unlinked() == ["leaf"]


def test_a_depth_limit_cuts_no_round_short(tmp_path):
    nights = Nights(tmp_path, {"/": links("hub", "page"), "/hub": links("leaf")}, max_depth=1)
    assert nights.crawl({"/": links("hub")}) == "limit"
    assert nights.unlinked() == ["page"]


def test_a_shallower_round_takes_no_link_away(nights):
    changes = {"/": links("hub"), "/leaf": links("page")}
    assert nights.crawl(changes, max_depth=1) == "limit"
    assert nights.unlinked() == []


def test_a_page_that_is_made_a_seed_is_kept_at_once(nights):
    nights.crawl({"/": "No links"})
    assert nights.unlinked() == ["hub", "leaf", "page"]
    nights.crawl({}, HOME + "hub", recrawl=False)
    assert nights.web.urls == []
    assert nights.unlinked() == ["page"]


def test_without_the_earlier_files_no_page_counts_as_unlinked(tmp_path, caplog):
    nights = Nights(tmp_path / "crawl", {"/": links("hub"), "/hub": links("page")})
    nights.crawl({"/": links("hub", "page", "other")})
    nights.crawl({"/": links("hub"), "/hub": links("page")})
    nights.crawl({"/": links("hub", "late")})
    nights.crawl({"/": links("hub")})
    assert nights.unlinked() == ["late", "other"]
    nights.folder = shutil.copytree(
        nights.folder, tmp_path / "part", ignore=shutil.ignore_patterns("*-00000.*")
    )
    assert nights.unlinked() == []
    assert "none counts as unlinked" in caplog.text


def test_the_links_that_scripts_make_count_too(tmp_path):
    shown = {"/": links("kept", "lost", "app"), "/app": links("#/route"), "/app#/route": "Text"}

    async def app(tab):
        return shown[tab.url.replace(HOME, "/")]

    site = {"/": SHELL, "/app": SHELL, "/app.js": SCRIPT}
    nights = Nights(tmp_path, site, with_browser=ScriptedBrowser(app))
    shown["/"] = links("kept")
    nights.crawl({})
    assert nights.unlinked() == ["app", "app#/route", "lost"]


def test_an_old_dom_keeps_only_the_links_that_its_scripts_made(tmp_path):
    async def app(tab):
        return links("scripted")

    site = {"/": SHELL + links("static"), "/app.js": SCRIPT}
    nights = Nights(tmp_path, site, with_browser=ScriptedBrowser(app))
    nights.crawl({"/": SHELL}, render="never")
    assert HOME + "scripted" in nights.web.urls
    assert nights.unlinked() == ["static"]


async def test_a_round_counts_only_with_the_files_of_every_agent(tmp_path):
    hosts = [f"http://site{n}.test/" for n in range(16)]
    web, address = MadeUpWeb({"/": links(*hosts, "page"), "/page": "Text"}), free_address()
    options = {"transport": web, "secret": SECRET, "recrawl": True, "delay": 0, "sitemaps": False}

    async def run(seeds, name, keywords):
        async with swarm.crawl(seeds, out=tmp_path / name, **options, **keywords) as pages:
            async for _ in pages:
                pass

    for _ in range(2):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(run, hosts, "a", {"listen": address, "expect": 2})
            nursery.start_soon(run, (), "b", {"join": address})
        web.routes["/"] = links(hosts[0] + "page")
    both = swarm.archive.open([tmp_path / "a", tmp_path / "b"], workers=1)
    assert sorted(both.unlinked()) == sorted(host + "page" for host in hosts[1:])
    assert swarm.archive.open(tmp_path / "a", workers=1).unlinked() == []


def test_a_redirect_between_two_spellings_takes_no_link_away(tmp_path):
    site = {
        "/": links("hub", "short"),
        "/hub": links("leaf"),
        "/short": lambda url: moved("/hub?utm_source=x"),
        "/hub?utm_source=x": lambda url: moved("/hub"),
    }
    nights = Nights(tmp_path, site)
    nights.crawl({})
    assert nights.unlinked() == []
    nights.crawl({"/hub?utm_source=x": 403})
    assert nights.unlinked() == []


def test_a_redirect_to_itself_takes_no_link_away(nights):
    nights.crawl({"/hub": [answer(302, location="/hub", set_cookie="a=b"), 503]})
    assert nights.unlinked() == []


def test_one_crawl_takes_no_link_from_another(nights, tmp_path):
    changes = {"/": links("hub"), "/hub": links("leaf", "page")}
    watch = Nights(tmp_path / "watch", changes, scope="page", random=2, since=2 * DAY)
    assert watch.crawl({}, since=3 * DAY) == "complete"
    assert swarm.archive.open([nights.folder, watch.folder], workers=1).unlinked() == []


def test_a_round_that_follows_a_limit_does_not_count_before_its_end(nights):
    assert nights.crawl({"/": links("hub"), "/hub": links("page")}, max_pages=1) == "limit"
    assert nights.crawl({}, stop_after=2) != "complete"
    assert nights.unlinked() == []
