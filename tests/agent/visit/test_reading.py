"""Sitemaps through the agent, and what happens to a body that is too much to read."""

import gzip
import threading

import pytest

from swarm.agent.visit import extract as reading
from swarm.web.extract import links as web_links
from swarm.web.extract import references, sitemaps
from swarm.web.extract import xml as xmlscan
from swarm.web.extract.formats import page as page_format
from tests.support.crawling import MadeUpWeb, answer, crawl_sockets, links, moved
from tests.support.pages import response
from tests.support.rawserver import RawServer, page

SEED = "http://a.test/"


def urlset(*paths):
    entries = "".join(f"<url><loc>{SEED}{path}</loc></url>" for path in paths)
    return f"<urlset>{entries}</urlset>"


def xml(body):
    return answer(200, body.encode(), content_type="application/xml")


def test_a_sitemap_as_the_seed_is_scoped_and_no_page(tmp_path):
    web = MadeUpWeb({"/docs/map": xml(urlset("docs/a", "blog/b")), "*": ""})
    crawl = web.crawl(tmp_path, SEED + "docs/map", scope="prefix")
    assert (web.urls, crawl.statistics.pages) == ([SEED + "docs/map", SEED + "docs/a"], 1)


@pytest.mark.parametrize("options", [{"sitemaps": False}, {"max_depth": 5}])
def test_sitemaps_are_not_sought(tmp_path, options):
    web = MadeUpWeb({"/robots.txt": "Sitemap: /m", "*": ""})
    web.crawl(tmp_path, SEED, **options)
    assert [hit.url for hit in web.hits] == [SEED + "robots.txt", SEED]


def test_a_sitemap_that_a_page_also_links_is_read(tmp_path):
    web = MadeUpWeb({"/": links("/sitemap.xml"), "/sitemap.xml": xml(urlset("orphan")), "*": ""})
    web.crawl(tmp_path, SEED)
    assert web.urls == [SEED, SEED + "orphan"]


@pytest.mark.parametrize(
    "routes", [{"/sitemap.xml": moved("/home")}, {"/robots.txt": "Sitemap: /home"}]
)
def test_a_page_that_was_taken_for_a_sitemap_is_still_a_page(tmp_path, routes):
    site = {"/": links("a"), "/a": links("b"), "/b": links("home"), "/home": links("c"), "*": ""}
    assert MadeUpWeb(site | routes).crawl(tmp_path, SEED).statistics.pages == 5


@pytest.mark.parametrize("guess", [404, 500, "Not found. " + links("/no")])
def test_a_wrong_guess_at_the_sitemap_is_no_page_and_no_failure(tmp_path, guess):
    web = MadeUpWeb({"/sitemap.xml": guess, "*": ""})
    crawl = web.crawl(tmp_path, SEED)
    assert (crawl.statistics.pages, crawl.statistics.failed, len(web.hits)) == (1, 0, 3)


INDEX = "<sitemapindex>" + "".join(f"<sitemap><loc>/{n}</loc></sitemap>" for n in range(9))


@pytest.mark.parametrize(
    ("module", "limit", "value", "body", "words"),
    [
        (references, "MAX_LINKS", 3, links(*"abcd"), "over 3 links"),
        (page_format, "MAX_TAGS", 3, links(*"a" * 6000), "over 3 tags"),
        (references, "MAX_BASE_CHARS_IN_ALL", 3 * len(SEED), links(*"abcd"), "over 3 links"),
        (web_links, "MAX_PARSED_BYTES", 40, links(*"abcd"), "MB of text"),
        (sitemaps, "MAX_SITEMAP_ENTRIES", 3, xml(urlset(*"abcd")), "over 3 entries"),
        (sitemaps, "MAX_SITEMAP_BYTES", 100, xml(urlset(*"abcd")), "MB of text"),
        (sitemaps, "MAX_CHILD_SITEMAPS", 3, xml(INDEX), "over 3 sitemaps"),
        (xmlscan, "MAX_TOKEN_CHARS", 50, xml(urlset("a") + "<!--" + "x" * 60), "a tag or text"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isupper() else "",
)
def test_a_parse_limit_is_reported(tmp_path, monkeypatch, module, limit, value, body, words):
    monkeypatch.setattr(module, limit, value)
    web = MadeUpWeb({"/": body, "*": ""})
    crawl = web.crawl(tmp_path, SEED)
    assert crawl.problems[SEED].startswith("read in part") and words in crawl.problems[SEED]
    assert len(web.urls) > 1


def test_what_just_fits_is_not_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(references, "MAX_LINKS", 3)
    monkeypatch.setattr(web_links, "MAX_PARSED_BYTES", len(links(*"abc")))
    assert MadeUpWeb({"/": links(*"abc"), "*": ""}).crawl(tmp_path, SEED).problems == {}


def test_a_small_body_that_expands_is_parsed_off_the_loop(tmp_path, monkeypatch):
    threads = {}

    def extract(response, *token):
        threads[response.url] = threading.current_thread()
        return web_links.extract(response, *token)

    monkeypatch.setattr(reading, "extract", extract)
    bomb = gzip.compress(b"<a>" * 2**18 + links("/in").encode())
    with RawServer({"/": page(bomb, ["Content-Encoding: gzip"]), "/in": page("")}) as server:
        crawl_sockets(tmp_path, server.url())
    assert threads[server.url()] is not threading.main_thread()
    assert threads[server.url("/in")] is threading.main_thread()


@pytest.mark.parametrize("filler", ["<>", "<a>", "\n"])
def test_a_sitemap_with_nothing_in_it_still_comes_in_steps(filler):
    start = SEED if filler == "\n" else "<urlset>"
    assert len(list(sitemaps.Listing(response(start + filler * (2**18 // len(filler)))))) > 4


@pytest.mark.parametrize("piece", ["<p>", "<script>a<b</script>", "<!-- - -->", "</p a=b>", "<"])
def test_links_are_found_after_any_amount_of_other_markup(piece):
    body = (
        f"<script>{'<' * 1000}{links('/no')}</script><p{' a' * 1000}>{piece * 1000}{links('/in')}"
    )
    assert list(web_links.extract(response(body))) == [SEED + "in"]
