import gzip
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.web.extract import sitemaps, xml
from swarm.web.extract.links import Kind
from swarm.web.extract.sitemaps import Listing, SitemapEntry, is_sitemap
from tests.support.pages import conformance_folder, quick, response

XML = b"""<?xml version="1.0"?><!-- <url><loc>/no</loc></url> -->
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
<url><image:image><image:loc>/no</image:loc></image:image><loc>http://a.test/1</loc></url>
<url><loc>http://a.test/2?a=1&amp;b=2&copy=3</loc><xhtml:link href="/no"/></url>
</urlset>"""
URLS = ["http://a.test/1", "http://a.test/2?a=1&b=2&copy=3"]
PACKED = gzip.compress(XML, mtime=0)
FORMS = {
    "xml": [XML],
    "gzip": [PACKED],
    "encoded": [PACKED, "Content-Encoding: gzip"],
    "gzip and encoded": [gzip.compress(PACKED), "Content-Encoding: gzip"],
    "comment after gzip": [PACKED + b"\n<!-- cached -->"],
    "two members": [gzip.compress(XML[:150]) + gzip.compress(XML[150:])],
    "no trailer": [PACKED[:-8]],
    "wrong checksum": [PACKED[:-8] + bytes(8)],
    "bom and blank lines": [b"\xef\xbb\xbf\r\n\n" + XML],
    "after a warning": [b"<br />\n<b>Warning</b>: no such key in <b>a.php</b><br />\n" + XML],
    "after a plain warning": [b"\nDeprecated: this\n" + XML[XML.index(b"<urlset") :]],
    "utf-16": [XML.decode().encode("utf-16")],
    "unclosed": [XML.replace(b"1</loc></url>", b"1</loc>")],
    "text": ["\r\n\n".join(URLS)],
    "rss": [
        f"<rss><channel><link>/no</link><image><url>http://a.test/no</url></image>"
        f"<item><link>/1</link></item><item><guid>{URLS[1]}</guid></item>"
    ],
    "atom": [
        f'<feed><entry><link rel="edit" href="/no"/><link href="/1"/></entry>'
        f'<entry><link rel="alternate" href="{URLS[1]}"></link></entry></feed>'
    ],
}


def entries(response):
    return [entry for batch in Listing(response) for entry in batch]


def urls(*args, **options):
    return [entry.url for entry in entries(response(*args, **options))]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_urls(form):
    assert urls(*FORMS[form]) == URLS
    assert is_sitemap(response(*FORMS[form]))


@pytest.mark.parametrize(
    "body", ["", "<!DOCTYPE html><p>\nhttp://a.test/x\n", "Not found", b"\x1f\x8bjunk"]
)
def test_other_bodies_are_not_sitemaps(body):
    assert urls(body) == urls(XML, status=404) == []
    assert not is_sitemap(response(body))


def test_a_page_that_shows_a_sitemap_is_not_one():
    assert not is_sitemap(response(b"<h1>An example</h1><xmp>" + XML))


def test_an_index_gives_each_child_once():
    locs = ["/a?x&#38;y", "<![CDATA[/a?x&y]]>", "\n  /b\n ", "/index.xml", ""]
    body = "<sitemapindex>" + "".join(f"<sitemap><loc>{loc}</loc></sitemap>" for loc in locs)
    assert list(entries(response(body, url="http://a.test/index.xml"))) == [
        SitemapEntry("http://a.test/a?x&y", Kind.SITEMAP, None),
        SitemapEntry("http://a.test/b", Kind.SITEMAP, None),
    ]


@pytest.mark.parametrize(
    ("date", "modified"),
    [
        ("1971", 365 * 86400),
        ("1970-02", 31 * 86400),
        (" 1970-01-02 ", 86400),
        ("1970-01-01T02:00+01:00", 3600),
        ("Thu, 01 Jan 1970 00:01:00 GMT", 60),
        ("0000-00-00", None),
        ("soon", None),
    ],
)
def test_dates(date, modified):
    (entry,) = entries(response(f"<url><loc>/</loc><lastmod>{date}</lastmod></url>"))
    assert entry.modified == modified


def test_declared_entities_are_not_expanded(tmp_path):
    (tmp_path / "file").write_text("text")
    body = f'<!DOCTYPE u [<!ENTITY a "x"><!ENTITY b SYSTEM "{(tmp_path / "file").as_uri()}">]>'
    body += "<urlset>" + "".join(f"<url><loc>/{loc}</loc></url>" for loc in ["&a;", "&b;", "ok"])
    assert urls(body) == ["http://a.test/ok"]


def test_memory_is_flat():
    record = f"<url><loc>/p</loc><note>{'x' * 20_000}</note></url>".encode()
    page = response(gzip.compress(b"<urlset>" + record * 500, 1))
    tracemalloc.start()
    try:
        assert sum(1 for _ in entries(page)) == 500
        assert tracemalloc.get_traced_memory()[1] < 3 * 2**20
    finally:
        tracemalloc.stop()


def test_limits(monkeypatch):
    record = "<sitemap><loc>/{:02}</loc></sitemap>"
    body = "".join(map(record.format, range(20))).encode()
    assert len(urls(body + b"<!--" + bytes(2 * xml.MAX_TOKEN_CHARS) + b"--><url><loc>/")) == 20
    for name, value, count in [
        ("MAX_CHILD_SITEMAPS", 9, 9),
        ("MAX_SITEMAP_ENTRIES", 8, 8),
        ("MAX_SITEMAP_BYTES", 7 * len(record.format(0)) + 20, 7),
    ]:
        monkeypatch.setattr(sitemaps, name, value)
        assert len(urls(gzip.compress(body))) == count


def test_a_flood_of_tags_comes_in_small_steps_and_is_cut(monkeypatch):
    monkeypatch.setattr(xml, "MAX_TOKENS", 10_000)
    listing = sitemaps.Listing(response("<urlset>" + "<>" * 20_000 + "<url><loc>/</loc></url>"))
    assert list(listing) == [[]] * (10_000 // xml.TOKENS_AT_ONCE + 1)
    assert listing.cut == "over 10,000 tags and texts"


@quick
@given(st.lists(st.sampled_from(["<a>", "<![CDATA[", "]]>", "<!--", "-->", "&amp;", *"<>/'x"])))
def test_any_split_scans_the_same(pieces):
    text = "".join(pieces)
    split, whole = ([e for e in xml.scan(t) if e[0] != xml.PAUSE] for t in (text, [text]))
    assert split == whole


CATALOG = ["http://www.example.com/"] + [
    f"http://www.example.com/catalog?item={item}&desc=vacation_{place}"
    for item, place in [(12, "hawaii"), (73, "new_zealand"), (74, "newfoundland"), (83, "usa")]
]
PORTALS = [10260, 2] + [
    10000 + n for n in [80, 140, 340, 400, 430, 440, 450, 460, 470, 480, 490, 550, 570]
]
CRAWLER_COMMONS = {
    # The entry also has an "edit" link and a second alternate, which names the same article.
    "atom.xml": ["http://example.org/2003/12/13/atom03"],
    "sitemap.badns.xml": ["http://www.example.com/1", "http://www.example.com/2"],
    "sitemap.ns.xml": ["http://www.example.com/1", "http://www.example.com/2"],
    "sitemap.index.xml": [
        f"https://example.com/sitemap.jss?portalCode={n}&lang=en" for n in PORTALS
    ],
    "sitemap.txt": [f"http://www.domain.com/page{n}.html" for n in (1, 2)],
    "sitemap-with-bom.txt": [f"http://www.domain.com/page{n}.html" for n in (1, 2)],
    "sitemap.txt.gz": CATALOG,
    "xmlSitemap.gz": CATALOG,
}


def test_crawler_commons_files():
    """There are no exceptions."""
    paths = [path for path in conformance_folder("sitemaps").iterdir() if path.name != "LICENSE"]
    assert {path.name: urls(path.read_bytes()) for path in paths} == CRAWLER_COMMONS
