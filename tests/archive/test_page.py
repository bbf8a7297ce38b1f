"""One page type serves a running crawl and an archive."""

import gzip
import json
import pickle

import httpx
import pytest

import swarm
import swarm.archive
from swarm.archive.page.headers import Headers

HOME = """<html><head><title> The  shop </title><base href="/shop/">
<meta name=robots content=nofollow></head><body>
<a href="tea#green"><img src=tea.png></a> <a href="tea#green">Green <b>tea</b></a>
<a href="tea#caf%C3%A9" rel="NoFollow  ugc"><img src=tea.png alt="Coffee"></a>
<my-card><template shadowrootmode=open><p>In the shadow</p></template></my-card>
<template><p>Unused</p></template>"""
FEED = """<?xml version="1.0" encoding="ISO-8859-1"?><feed xmlns="urn:f">
<link>http://a.test/1</link><pubDate><![CDATA[Mär <b>]]></pubDate></feed>"""
LEGACY = '<a href="/find?q=é#é">Café</a>'
LARGE = "<p>" + "word " * 100_000
ANSWERS = {
    "/": ("text/html", HOME.encode()),
    "/feed": ("application/atom+xml", FEED.encode("latin-1")),
    "/data": ("application/json", '{"name": "Zoë"}'.encode()),
    "/legacy": ("text/html; charset=windows-1252", LEGACY.encode("cp1252")),
    "/large": ("text/html", LARGE.encode()),
    "/zipped": ("text/html", gzip.compress(LARGE.encode())),
}


def answer(request):
    if request.url.path not in ANSWERS:
        return httpx.Response(404)
    media_type, body = ANSWERS[request.url.path]
    headers = [("Content-Type", media_type), ("Vary", "a"), ("Vary", "b")]
    if request.url.path == "/zipped":
        headers.append(("Content-Encoding", "gzip"))
    return httpx.Response(200, headers=headers, stream=httpx.ByteStream(body))


def crawl(paths, **options):
    seeds = [f"http://a.test{path}" for path in paths]
    transport = httpx.MockTransport(answer)
    with swarm.crawl(seeds, transport=transport, delay=0, sitemaps=False, **options) as pages:
        return list(pages)


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    out = tmp_path_factory.mktemp("page") / "crawl"
    return {"live": crawl(ANSWERS, out=out), "archived": list(swarm.archive.open(out))}


@pytest.fixture(params=["live", "archived"])
def pages(both, request):
    return {page.url.removeprefix("http://a.test"): page for page in both[request.param]}


def test_a_page_is_read_the_same_way_from_both(pages):
    home = pages["/"]
    assert isinstance(home, swarm.Page)
    assert (home.title, home.is_page, home.role) == ("The shop", True, "seed")
    assert home.xpath("//a[@rel=$rel]/img/@alt", rel="NoFollow  ugc").get() == "Coffee"
    assert home.urljoin("tea?a=1#b") == "http://a.test/shop/tea?a=1#b"
    assert pages["/data"].json() == {"name": "Zoë"}
    assert "In the shadow" in home.plain_text and "Unused" not in home.plain_text
    with pytest.raises(ValueError):
        home.json()


def test_links_are_listed_despite_nofollow_with_what_their_anchors_say(pages):
    links = pages["/"].links
    assert [(each.url, each.kind, each.text, each.rel, each.fragment) for each in links] == [
        ("http://a.test/shop/tea", "page", "Green tea", "", "green"),
        ("http://a.test/shop/tea", "page", "Coffee", "nofollow ugc", "café"),
        ("http://a.test/shop/tea.png", "requisite", "", "", ""),
    ]
    assert dict(links) == {links[0].url: "page", links[-1].url: "requisite"}
    assert links[0].url in links and links[0] in links
    [legacy] = pages["/legacy"].links
    assert (legacy.url, legacy.text, legacy.fragment) == ("http://a.test/find?q=%E9", "Café", "é")


def test_in_on_a_link_is_never_silently_false(both):
    live, archived = ({page.url: page for page in both[kind]}["http://a.test/"] for kind in both)
    with pytest.raises(TypeError, match=r"'tea' in link\.url"):
        _ = "tea" in live.links[0]
    assert "tea" in archived.links[0]
    assert archived.links[0] == "http://a.test/shop/tea"


def test_headers_are_a_dictionary_in_any_case(pages):
    headers = pages["/"].headers
    assert headers["Content-Type"] == json.loads(json.dumps(headers))["content-type"] == "text/html"
    assert (headers.get("VARY"), headers.get_list("Vary")) == ("a, b", ["a", "b"])
    assert headers.copy()["Vary"] == "a, b"
    assert Headers({"allow": ["a, b", "c"]}).get_list("Allow", split_commas=True) == ["a", "b", "c"]


def test_xml_is_parsed_as_xml(pages):
    feed = pages["/feed"]
    assert feed.css("link::text").get() == "http://a.test/1"
    assert feed.xpath("//pubDate/text()").get() == "Mär <b>"
    assert feed.xpath("//f:link/text()", {"f": "urn:f"}).get() == "http://a.test/1"


def test_the_digest_is_that_of_the_content(pages):
    assert pages["/large"].digest == pages["/zipped"].digest != pages["/"].digest
    assert pages["/large"].digest == pages["/large"].record.headers["warc-payload-digest"]


@pytest.mark.parametrize("path", ["/", "/large", "/zipped"])
def test_a_page_pickles_after_use(pages, path):
    page = pages[path]
    page.css("a")
    copy, links, headers = pickle.loads(pickle.dumps((page, page.links, page.headers)))
    assert (copy.url, copy.content, copy.headers) == (page.url, page.content, headers)
    assert [vars(link) for link in links] == [vars(link) for link in copy.links]
