import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.web.extract.links import Kind, extract
from swarm.web.extract.text import plain_text_of, text_of
from swarm.web.urls import normalise
from tests.support.pages import quick, response

PAGE, REQUISITE = Kind.PAGE, Kind.REQUISITE


def links(*args, **options):
    found = extract(response(*args, **options))
    return {url.removeprefix("http://a.test"): kind for url, kind in found.followed().items()}


@pytest.mark.parametrize(
    "html",
    [
        "<a href=/x>",
        "<A\nHREF = '/x#part' href=/no>",
        '<a title="a > b" href="/x">',
        '<a href="&#47;&#x78;">',
        '<a href="tel:1\0"><a href="/x">',
        "<map><area href=x></map>",
        "<svg><title/><a xlink:href=/x></svg>",
        "<noframes><a href=/x></noframes>",
        "<link rel=next href=/x><link rel=preconnect href=//b.test>",
        "<meta http-equiv=Refresh content=\"0; URL='/x'\">",
        "<meta http-equiv=refresh content=5><meta http-equiv=refresh content='1.5,x'>",
        "<a rel=nofollow href=/x>",
        "<!-- <a href=/no> --><textarea><a href=/no></textarea><form action=/no><a href=/x>",
        "<script><!-- w('<script></script><a href=/no>') --></script><a href=/x>",
        "<img src=''><p style='fill:url(#g)'><use href=#i><a href=/x><a href='/cut",
    ],
)
def test_pages(html):
    assert links(html) == {"/x": PAGE}


@pytest.mark.parametrize(
    "html",
    [
        *(f"<{tag} src=/x>" for tag in ["img", "script", "embed", "audio"]),
        *(f"<video><{tag}=/x>" for tag in ["source src", "source srcset", "track src"]),
        *(f"<link href=/x rel='{rel}'>" for rel in ["Alternate StyleSheet", "shortcut icon"]),
        *(f"<link href=/x rel={rel}>" for rel in ["preload", "modulepreload", "manifest"]),
        "<link rel=preload imagesrcset='/x 2x'>",
        "<video poster=/x>",
        "<object data=/x>",
        "<input type=image src=/x>",
        "<td class=c BACKGROUND=/x>",
        "<img data-src=/x>",
        "<noscript><img src=/x></noscript>",
        "<svg><use href='/x#icon'/></svg>",
        "<iframe srcdoc='<img src=&quot;/x&quot;><base href=//b.test>'>",
        '<div style="background: url(&quot;/x&quot;)">',
    ],
)
def test_requisites(html):
    assert links(html) == {"/x": REQUISITE}


@pytest.mark.parametrize(
    "html",
    ["<frame src=/x>", "<iframe src=/x>", "<a href=/x><img src=/x>", "<img src=x><a href=/x#a>"],
)
def test_frames_and_linked_requisites_are_both(html):
    assert links(html) == {"/x": Kind.EMBEDDED_PAGE}


def test_the_first_real_base_governs_the_whole_page_but_not_the_headers():
    html = "<a href=early><!-- <base href=/no/> -->" + " " * 5000
    html += '<base target=t><base href="/forum/"><base href=/no/><a href="view/9">'
    found = links(html, "Link: <n>; rel=next", url="http://a.test/forum/t/7/")
    assert list(found) == ["/forum/t/7/n", "/forum/early", "/forum/view/9"]


def test_srcset():
    html = '<img srcset="/i/w=1,h=2/a.jpg 1x,/b.jpg, data:image/gif;base64,AAAA 3x">'
    assert list(links(html)) == ["/i/w=1,h=2/a.jpg", "/b.jpg"]


@pytest.mark.parametrize(
    ("wrapper", "media_type"),
    [("{}", "text/css"), ("<style>{}</style>", "text/html"), ('<p style="{}">', "text/html")],
)
def test_css(wrapper, media_type):
    css = r"@import 'a.css'; p{background:url(c\)1.png)} /* url(no.png) */"
    css += (
        "@namespace s url(no); q{content:'url(no)';b:image-set('d' type('no'),url('e'),'f') 'no'}"
    )
    found = links(wrapper.format(css), url="http://a.test/css/m.css", media_type=media_type)
    assert found == {f"/css/{name}": REQUISITE for name in ["a.css", "c)1.png", "d", "e", "f"]}


def test_a_query_is_in_the_pages_charset():
    body = '<a href="/中?q=中">'.encode("gb2312")
    for found in (
        links(body, media_type="text/html; charset=GB2312"),
        links(b"<meta charset=gb2312>" + body),
    ):
        assert list(found) == ["/%E4%B8%AD?q=%D6%D0"]
    latin = links('<a href="?q=&#20013;&eacute;">', media_type="text/html; charset=latin1")
    assert list(latin) == ["/?q=%26%2320013%3B%E9"]
    assert list(links("<a href=?é>".encode("utf-16"))) == ["/?%C3%A9"]
    assert list(links("<a href=/é>", media_type="text/html; charset=nonsense")) == ["/%C3%A9"]


def test_entities_in_a_query():
    assert list(links('<a href="/p?a=1&amp;b=2&copy=3&region=4">')) == [
        "/p?a=1&b=2&copy=3&region=4"
    ]


@pytest.mark.parametrize(
    "filler", ["<div>", "<b><p></i>", "<", "<a ", "<!x", "&#1", "<p style=url(>", "<script><!--"]
)
def test_a_flood_of_markup_loses_no_link(filler):
    html = f"<a href=/a>{filler * 30_000}--></script><a href=/b>"
    assert list(links(html)) == ["/a", "/b"]


def test_limits(monkeypatch):
    html = "".join(f"<a href={n}>" for n in range(5000))
    assert len(links(html)) == 5000
    assert len(links(html, url=f"http://a.test/{'x' * 8000}/")) < 4200
    monkeypatch.setattr("swarm.web.extract.formats.page.MAX_TAGS_AT_ONCE", 1000)
    monkeypatch.setattr("swarm.web.extract.formats.page.MAX_TAGS", 2000)
    assert 2000 <= len(links(html)) <= 3100
    monkeypatch.setattr("swarm.web.extract.references.MAX_LINKS", 10)
    assert len(links(html)) == 10
    monkeypatch.setattr("swarm.web.extract.links.MAX_PARSED_BYTES", 30)
    assert len(links(gzip.compress(html.encode()), "Content-Encoding: gzip")) == 3


@pytest.mark.parametrize(
    ("meta", "header", "followed"),
    [
        ("<meta name=ROBOTS content='noindex, NOFOLLOW'>", "", False),
        ("<meta name=swarm content=none>", "", False),
        ("<meta name=otherbot content=nofollow>", "", True),
        ("<meta name=robots content='max-image-preview: none'>", "", True),
        ("", "nofollow", False),
        ("", "swarm: noindex, nofollow", False),
        ("", "unavailable_after: 25 Jun 2030 15:00:00 PST, nofollow", False),
        ("", "otherbot: noindex, nofollow", True),
    ],
)
def test_nofollow_leaves_the_requisites(meta, header, followed):
    found = links(f"<a href=/p><img src=/i>{meta}", f"X-Robots-Tag: {header}")
    assert list(found) == ["/p"] * followed + ["/i"]


def test_link_and_refresh_headers():
    found = links(
        b"%PDF <a href=/no>",
        'Link: </a,b>; title="x, <no>; rel=icon"; rel=next, </s.css>; REL="preload"',
        "Link: </map>; rel=sitemap",
        "Refresh: 3;url=/caf\xe9",
        media_type="application/pdf",
    )
    assert found == {"/a,b": PAGE, "/s.css": REQUISITE, "/map": Kind.SITEMAP, "/caf%E9": PAGE}


@pytest.mark.parametrize(
    ("location", "url"),
    [
        ("///b.test/p", "http://b.test/p"),
        ("q/", "/q/"),
        ("/caf\xc3\xa9", "/caf%C3%A9"),
        ("/caf\xe9", "/caf%E9"),
        ("/voil\xc3\xa0", "/voil%C3%A0"),
        ("//fa\xc3\x9f.test", "http://xn--fa-hia.test/"),
    ],
)
def test_location(location, url):
    assert links("<a href=/no>", f"Location: {location}", status=302) == {url: Kind.REDIRECT}


def test_errors_and_redirects_to_nowhere_have_no_links():
    assert links("<a href=/no>", status=302) == {}
    assert links("<a href=/no>", "Location: app:open", status=302) == {}
    assert links("<a href=/no>", "Location: /no", status=404) == {}


def test_only_an_untyped_body_is_sniffed():
    assert links("\n<html><a href=/x>", media_type=None) == {"/x": PAGE}
    assert links("\x89PNG<a href=/x>", media_type=None) == {}
    assert links("<html><a href=/x>", media_type="text/plain") == {}


@quick
@given(st.binary(), st.sampled_from(["utf-8", "shift_jis", "iso-2022-jp", "x-user-defined", "hz"]))
def test_garbage_gives_only_normalised_urls(junk, charset):
    body = b"<base href=%b><a href='?%b'><img srcset='%b' style='url(%b)'>" % ((junk,) * 4)
    for url in extract(response(body, media_type=f"text/html; charset={charset}")):
        assert normalise(url) == url


def test_text():
    html = "<title>A &amp; B</title><style>p{}</style><h1>Caf\xe9</h1>one\n<b>t</b>wo &lt; 3<br>"
    html += "<script>no</script><!-- no --><template><p>no</template><td>x<td>y &#" + "1" * 5000
    page = response(html.encode("latin-1"), media_type="text/html; charset=latin1")
    assert text_of(page) == html
    assert plain_text_of(page) == "A & B\nCafé\none two < 3\nx\ty \ufffd"
    assert plain_text_of(response("a <b>\n", media_type="text/plain")) == "a <b>\n"
    assert plain_text_of(response(b"GIF89a", media_type="image/gif")) == ""
