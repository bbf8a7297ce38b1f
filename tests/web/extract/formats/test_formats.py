"""Each extractor, through `extract`: what it finds, its limits, and what it makes of garbage."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.web.extract import references
from swarm.web.extract.formats import dash, data, hls, manifest, page, script
from swarm.web.extract.html import start_tags
from swarm.web.extract.links import Kind, Purpose, extract
from swarm.web.urls import normalise
from tests.support.pages import quick, response

SITE = "http://a.test"
USED = Purpose(guesses=True, is_used=True, referrer=SITE + "/app/")
LINKED = Purpose(guesses=True)
JS, JSON, XML = "text/javascript", "application/json", "application/xml"
M3U8, MPD = "application/vnd.apple.mpegurl", "application/dash+xml"


def read(body, media_type="text/html", path="/d/x", purpose=USED):
    return extract(response(body, url=SITE + path, media_type=media_type), purpose=purpose)


def paths(*args, **options):
    return [url.removeprefix(SITE) for url in read(*args, **options)]


@pytest.mark.parametrize(
    "html",
    [
        *(f"<img {name}=a.jpg>" for name in ["data-original", "data-lazy-src", "file", "data-x9"]),
        "<img data-lazy-srcset='a.jpg 2x' alt=no.jpg data-file-name=no.jpg data-w=/no>",
        "<div data-bg=a.jpg data-image-id=7>",
        "<section data-background-image=\"url('a.jpg')\">",
        "<meta property=og:image content=a.jpg><meta property=og:image:width content=9>",
        "<meta name=twitter:image content='/d/a.jpg'>",
        "<object><param name=Movie value=a.jpg><param name=quality value=high></object>",
        "<?xml-stylesheet href='a.jpg'?><svg/>",
        "<svg><image xlink:href=a.jpg /></svg>",
        '<script type=application/ld+json>{"image": "http:\\/\\/a.test\\/d\\/a.jpg"}</script>',
        "<img src=a.jpg data-src='{{ picture }}'>",
    ],
)
def test_a_pages_pictures(html):
    assert paths(html) == ["/d/a.jpg"]


def test_xhtml_is_read_under_an_xml_type():
    prolog = "<?xml version='1.0'?><!DOCTYPE html><!-- a > b -->"
    assert paths(prolog + "<html xmlns='x'><script src='/s'/><a href='/a'/>", XML) == ["/a", "/s"]
    assert paths(prolog + "<data><html><a href='/a'/>", XML) == []


@pytest.mark.parametrize("charset", ["hz-gb-2312", "x-user-defined", "utf-16", "iso-8859-8-i"])
def test_a_rare_charset_is_no_error(charset):
    found = paths(b"<p data-bg='a.png'><a href='?\xe9'>", f"text/html; charset={charset}")
    assert ("/d/a.png" in found) == (charset in ("x-user-defined", "iso-8859-8-i"))


def test_a_lazy_image_needs_no_extension():
    assert paths("<img data-original='/thumb?id=3'>") == ["/thumb?id=3"]


@pytest.mark.parametrize(
    "code", ['location = "/start"', "window.location.href='/start'", "location.replace('/start')"]
)
def test_a_page_that_is_only_a_script_moves(code):
    assert read(f"<script>{code}</script>").moves_to == SITE + "/start"
    beside_links = read(f"<a href=/a></a><script>{code}</script>")
    assert (beside_links.moves_to, beside_links[SITE + "/start"]) == ("", Kind.GUESSED_PAGE)


def test_a_guess_yields_to_a_real_reference():
    found = read("<img src=/a.png><a href=/b.png></a><script>f('/a.png', '/b.png')</script>")
    assert found == {SITE + "/a.png": Kind.REQUISITE, SITE + "/b.png": Kind.PAGE}


def test_the_same_reference_on_other_pages_is_resolved_anew_where_it_must_be():
    written = [
        "/a",
        "b",
        "../c",
        "?d",
        "",
        "#e",
        " f",
        "http:g",
        "//b.test/h",
        "\t?i",
        "j:k",
        "/?é",
    ]
    for url in [SITE + "/x/1", SITE + "/x/2?q", SITE + "/y/z/1", "https://a.test/x/1"]:
        for reference in written:
            expected = normalise(reference, url)
            found = extract(response(f"<meta charset=utf-8><a href='{reference}'>", url=url))
            assert list(found) == ([expected] if expected else [])
    assert paths(b"<a href='/?\xe9'>", "text/html; charset=latin1") == ["/?%E9"]


MARKUP = [
    *[
        "<a href=x>",
        "<a href='y'>",
        '<a title="<a href=no>" href=z>',
        "<p>",
        "</p>",
        "<b>" * 15,
        "<style>",
    ],
    *[
        "<!--",
        "-->",
        "<script>",
        "</script>",
        "<textarea>",
        "</textarea>",
        "</style>",
        "<i ",
        *"<>\"' ",
    ],
]


@quick
@given(st.lists(st.sampled_from(MARKUP), min_size=20, max_size=80))
def test_a_page_has_the_same_links_whole_in_parts_and_by_our_tokenizer(pieces):
    html = "".join(piece.replace("=x", f"={n}") for n, piece in enumerate(pieces))
    whole = read(html)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "MAX_TAGS_AT_ONCE", 5)
        assert read(html) == whole
    hrefs = [attributes.get("href") for _, attributes in start_tags(html, ["a"])]
    assert set(whole) == {normalise(h, SITE + "/d/x") for h in hrefs if h is not None} - {None}


def test_deep_nesting_reaches_the_scanner_in_parts(monkeypatch):
    scanner, sizes = page._SCANNER, []

    class Spy:
        def extract(self, part, **options):
            sizes.append(part.count(b"<" if isinstance(part, bytes) else "<"))
            return scanner.extract(part, **options)

    monkeypatch.setattr(page, "_SCANNER", Spy())
    assert paths("<div></p>" * 20_000 + "<a href=/end>") == ["/end"]
    assert max(sizes) <= page.MAX_TAGS_AT_ONCE + 1


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('import {go} from "./menu.js"; import React from "react"', ["/assets/menu.js"]),
        ('import"../a.mjs";export*from"/b"', ["/a.mjs", "/b"]),
        ("()=>import(`./List-C2z.js`)", ["/assets/List-C2z.js"]),
        ('m.f=["assets/List-C2z.js","assets/L.css"]', ["/assets/List-C2z.js", "/assets/L.css"]),
        ('SwaggerUIBundle({url: "./openapi.json"})', ["/app/openapi.json"]),
        ("SwaggerUIBundle({url: 'openapi.yaml'})", ["/app/openapi.yaml"]),
        ("SwaggerUIBundle({url: '/v3/api-docs'})", ["/v3/api-docs"]),
        ('new URL("logo.svg", import.meta.url)', ["/assets/logo.svg"]),
        (
            'importScripts.apply(null, ["lunr.js"]); path = "index.json"',
            ["/assets/lunr.js", "/assets/index.json"],
        ),
        ('fetch("/api/items"); fetch("/api/save", {method: "POST"})', ["/api/items"]),
        ("icon.src = '/i/a.png?v=1.2'", ["/i/a.png?v=1.2"]),
        ('"Node.js"; root + "/no.png"; `/i/${n}.png`; "/i/%s.png"; import("./" + n)', []),
        ('{"./src/no.js": function(){ require("./other.js") }}', []),
        ('define( "ui/no.js", ["./other.js"], f)', []),
        ('$.ajax({url: "/vote", type: "POST"})', []),
    ],
)
def test_scripts(code, expected):
    found = read(code, JS, "/assets/index.js")
    assert found == {SITE + path: Kind.GUESSED_REQUISITE for path in expected}


def test_a_script_that_is_only_linked_to_gives_only_its_imports():
    code = 'import "./a.js"; show("/b.png")'
    assert paths(code, JS, purpose=LINKED) == ["/d/a.js"]
    assert paths(code, "text/plain", "/d/x.js", LINKED) == []
    assert paths(code, "text/plain", "/d/x.js") == ["/d/a.js", "/b.png"]


def test_json():
    body = r'{"/key.png": ["\/i\/a.png", "text/html", "1/2", "a \"/no.png\""], "next": "/p?n=2"'
    image = {SITE + "/i/a.png": Kind.GUESSED_REQUISITE}
    assert read(body, JSON) == image | {SITE + "/p?n=2": Kind.GUESSED_PAGE}
    assert read(body, JSON, purpose=LINKED) == image


def test_a_manifest():
    members = {"icons": [{"src": "i"}, 7, {}], "shortcuts": [{"icons": [{"src": "s.png"}]}]}
    found = read(json.dumps(members), "application/octet-stream", "/d/site.webmanifest")
    assert found == {SITE + "/d/i": Kind.REQUISITE, SITE + "/d/s.png": Kind.REQUISITE}


@pytest.mark.parametrize(
    "feed",
    [
        '<rss><item><link>/no</link><enclosure url="/話.mp3?a=1&amp;b" length="1"/></item></rss>',
        '<feed><entry><link href="/no"/><link rel="enclosure" href="/話.mp3?a=1&amp;b"/></entry>',
    ],
)
def test_enclosures(feed):
    body = f'<?xml version="1.0" encoding="Shift_JIS"?><?xml-stylesheet href="s.xsl"?>{feed}'
    assert paths(body.encode("shift_jis"), XML) == ["/d/s.xsl", "/%E8%A9%B1.mp3?a=1&b"]


MASTER = """#EXTM3U
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="lo",URI="no.m3u8"
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="hi",NAME="a,b",URI="sound.m3u8"
#EXT-X-STREAM-INF:BANDWIDTH=900,RESOLUTION=640x360,AUDIO="lo"
low.m3u8
#EXT-X-STREAM-INF:AVERAGE-BANDWIDTH=1,BANDWIDTH=5000,CODECS="a,b",RESOLUTION=1920x1080,AUDIO="hi"

high.m3u8
#EXT-X-I-FRAME-STREAM-INF:BANDWIDTH=9000,URI="no.m3u8"
"""
VARIANT = '#EXTM3U\r\n#EXT-X-KEY:METHOD=AES-128,URI="k"\r\n#EXT-X-MAP:URI="i"\r\n#EXTINF:2,\r\n0.ts'


@pytest.mark.parametrize("media_type", [M3U8, "audio/x-mpegurl", "text/plain", None])
def test_hls(media_type):
    assert paths(MASTER, media_type) == ["/d/high.m3u8", "/d/sound.m3u8"]
    assert read(MASTER, media_type).rendition == (1920 * 1080, 5000)
    assert paths(VARIANT, media_type) == ["/d/k", "/d/i", "/d/0.ts"]


def mpd(segments, length="PT5S"):
    return f"""<MPD xmlns="urn:mpeg:dash:schema:mpd:2011" mediaPresentationDuration="{length}">
    <BaseURL>/v/</BaseURL><Period><AdaptationSet>
    <SegmentTemplate timescale="10"/>
    <Representation id="lo" bandwidth="1" width="2" height="2"/>
    <Representation id="hi" bandwidth="9" width="4" height="3">{segments}</Representation>
    </AdaptationSet></Period></MPD>"""


NUMBERED = (
    '<SegmentTemplate duration="20" initialization="$RepresentationID$" media="$Number%02d$"/>'
)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (mpd(NUMBERED), ["hi", "01", "02", "03"]),
        (
            mpd(
                '<SegmentTemplate media="$Time$"><SegmentTimeline>'
                '<S t="5" d="10" r="1"/><S d="15" r="-1"/></SegmentTimeline></SegmentTemplate>'
            ),
            ["5", "15", "25", "40"],
        ),
        (
            mpd(
                '<SegmentList><Initialization sourceURL="i"/><SegmentURL media="a"/></SegmentList>'
            ),
            ["i", "a"],
        ),
        (mpd("<BaseURL>all.mp4</BaseURL>"), ["all.mp4"]),
    ],
)
def test_dash(body, expected):
    assert paths(body, XML) == [f"/v/{name}" for name in expected]
    assert read(body, MPD).rendition == (12, 9)


FILES = json.dumps([f"/{n}.png" for n in range(9)])


@pytest.mark.parametrize(
    ("module", "limit", "body", "media_type", "count", "cut"),
    [
        (references, "MAX_GUESSES", FILES, JSON, 3, ""),
        (data, "MAX_STRINGS", FILES, JSON, 3, ""),
        (script, "MAX_STRINGS", FILES, JS, 3, ""),
        (page, "MAX_INLINE_GUESSES", f"<script>{FILES};</script>", "text/html", 3, ""),
        (manifest, "MAX_MANIFEST_BYTES", '{"icons": [{"src": "i"}]}', JSON, 0, ""),
        (hls, "MAX_LINES", VARIANT, M3U8, 2, "over 3 lines"),
        (dash, "MAX_SEGMENTS", mpd(NUMBERED, "P999999999D"), MPD, 3, "over 3 segments"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isupper() else "",
)
def test_limits(monkeypatch, module, limit, body, media_type, count, cut):
    monkeypatch.setattr(module, limit, 3)
    found = read(body, media_type)
    assert (len(found), found.cut) == (count, cut)


SAMPLES = {
    "page": ("text/html", "<img data-a=a.png data-bg=b.png><meta property=og:image content=/c>"),
    "script": (JS, 'import("./a.js");fetch("/b");x={url:"c.json"};y="\\u002fd\\/e.png"'),
    "data": (JSON, '{"a": ["/b.png", "http://b.test/\\u00e9", {"c": "../d"}]}'),
    "manifest": (JSON, '{"icons": [{"src": "/a"}], "start_url": "."}'),
    "feed": (XML, '<?xml-stylesheet href="s"?><rss><url>/a</url><enclosure url="/b"/></rss>'),
    "hls": (M3U8, MASTER + VARIANT),
    "dash": (MPD, mpd(NUMBERED)),
}
JUNK = st.binary(max_size=4) | st.sampled_from(
    [b"\\ud800", b"9" * 5000, b"-", b"0", b'"', b"[" * 2000, b"&#0;", b"$", b"//[", b"\n", b"\0"]
)


@pytest.mark.parametrize("name", SAMPLES)
@quick
@given(st.lists(st.tuples(st.integers(0, 600), st.integers(0, 3), JUNK), max_size=4))
def test_a_damaged_body_gives_only_normalised_urls(name, edits):
    media_type, text = SAMPLES[name]
    body = bytearray(text.encode())
    for place, length, junk in edits:
        place %= len(body)
        body[place : place + length] = junk
    found = read(bytes(body), media_type)
    assert found or edits
    assert all(normalise(url) == url for url in found)
