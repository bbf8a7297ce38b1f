import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import swarm.archive
from swarm.archive.export import export
from swarm.archive.export.site import relinking
from tests.support.archives import response, warc_record, write_archive

PAGE = "http://a.test/d/page"
LOCAL = {"http://a.test/d/a.png": "A", "http://a.test/b?x&y": "B"}.get


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("<A class=x HREF='/b?x&amp;y#top'>", '<A class=x HREF="B#top">'),
        ("<a href=other>", '<a href="http://a.test/d/other">'),
        ('<img srcset="a.png 1x,/b?x&y 2x">', '<img srcset="A 1x,B 2x">'),
        ("<img data-src=a.png data-v=1.5>", '<img data-src="A" data-v=1.5>'),
        ("<base href=/><img src=d/a.png>", '<base ><img src="A">'),
        ("<link href=a.png integrity=x crossorigin>", '<link href="A"  >'),
        ("<p style='background:url(a.png)'>", '<p style="background:url(&quot;A&quot;)">'),
        ("<style>@import 'a\\2e png';</style>", '<style>@import "A";</style>'),
        (
            "<meta http-equiv=Refresh content='0;URL=a.png'>",
            '<meta http-equiv=Refresh content="0;URL=A">',
        ),
        ("<a href=#top><a href=mailto:a@b><svg viewBox='0'>", None),
        ("<!-- <img src=a.png> --><script>'<img src=a.png>'</script>", None),
        ("<style>/* url(a.png) */ p { content: 'url(a.png)' }</style>", None),
    ],
)
def test_links_are_rewritten_and_nothing_else(before, after):
    assert relinking.html(before, PAGE, LOCAL) == (after or before)


PIECES = ["<a ", "<style>", "</style>", "<!--", "href=", "srcset=", "style=", "url(", "\\", " "]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from([*PIECES, '"', "'", ">", ")", ",", "x", "\0", "é"])).map("".join))
def test_any_text_is_rewritten_and_stays_the_same_if_it_has_no_link(text):
    assert isinstance(relinking.html(text, PAGE, LOCAL), str)
    # Against this base no relative reference is a web URL.
    assert relinking.html(text, "about:blank", LOCAL) == text
    assert relinking.css(text, "about:blank", LOCAL) == text


def test_a_site_links_its_own_files_through_redirects_and_in_any_charset(tmp_path):
    home = "<link rel=stylesheet href=/css.php?t=1><a href=/old#x>blå</a>".encode("latin-1")
    pages = [
        response("http://a.test/", home, "text/html; charset=latin1"),
        response("http://a.test/css.php?t=1", b"p{background:url(//b.test/i?%23)}", "text/css"),
        response("http://b.test/i?%23", b"png", "image/png"),
        response("http://a.test/old", b"", head=b"HTTP/1.1 301 Moved\r\nLocation: d/new\r\n\r\n"),
        response("http://a.test/d/new", b"<a href=/>"),
    ]
    write_archive(tmp_path / "in", pages)
    assert export("site", swarm.archive.open(tmp_path / "in", workers=1), tmp_path / "out") == 4

    def text(path):
        return (tmp_path / "out" / path).read_text("utf-8-sig")

    assert text("a.test/index.html") == (
        '<link rel=stylesheet href="css.php%40t%3D1.css"><a href="d/new.html#x">blå</a>'
    )
    assert text("a.test/css.php@t=1.css") == 'p{background:url("../b.test/i%40%23.png")}'
    assert text("b.test/i@#.png") == "png"
    assert text("a.test/d/new.html") == '<a href="../index.html">'
    assert '<a href="a.test/index.html">' in text("index.html")


def test_a_gzip_file_stays_one_whatever_its_content_coding(tmp_path):
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n"
    once = gzip.compress(b"tar")
    bodies = {"a.tar.gz": once, "b.tar.gz": gzip.compress(once), "c.tar": once}
    pages = [response(f"http://a.test/{name}", body, head=head) for name, body in bodies.items()]
    write_archive(tmp_path / "in", pages)
    export("files", swarm.archive.open(tmp_path / "in", workers=1), tmp_path / "out")
    assert [(tmp_path / "out/a.test" / name).read_bytes() for name in bodies] == [
        once,
        once,
        b"tar",
    ]


@pytest.mark.parametrize("name", ["files", "site", "wacz"])
def test_damage_is_reported_once(tmp_path, name):
    (tmp_path / "a.warc").write_bytes(warc_record("http://a.test/") + b"junk\n")
    faults = []
    archive = swarm.archive.open(tmp_path / "a.warc", workers=1, on_fault=faults.append)
    assert export(name, archive, tmp_path / "out") == 1
    assert len(faults) == 1
