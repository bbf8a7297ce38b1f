"""What pages need beyond their markup, through the agent: scripts, data, feeds and streams."""

import gzip
import json
import re

import pytest

from tests.support.crawling import MadeUpWeb, answer, links, moved

SEED = "http://a.test/"


def file(body, media_type):
    return answer(200, body if isinstance(body, bytes) else body.encode(), content_type=media_type)


def paths(web):
    return sorted(url.removeprefix("http://a.test") for url in web.urls)


@pytest.mark.parametrize("miss", [404, 500, links("/no") + "<img src=/no.png>"])
def test_an_application_is_archived_and_a_wrong_guess_is_no_failure(tmp_path, miss):
    routes = {
        "/": "<script type=module src=/js/main.js></script>",
        "/js/main.js": file('import("./List.js"); a.src="/gone.png"', "text/javascript"),
        "/js/List.js": file('fetch("/api/items")', "text/javascript"),
        "/api/items": file('[{"picture": "/1.png"}]', "application/json"),
        "/1.png": moved("http://cdn.test/1.png"),
        "http://cdn.test/1.png": file("PNG", "image/png"),
        "/gone.png": miss,
    }
    web = MadeUpWeb(routes)
    crawl = web.crawl(tmp_path, SEED)
    assert paths(web) == sorted(routes)
    assert (crawl.statistics.pages, crawl.statistics.failed) == (1, 0)


def test_a_guess_that_a_page_also_embeds_is_a_failure_if_it_is_missing(tmp_path):
    routes = {"/": "<script>f('/a.png')</script>" + links("/b"), "/b": "<img src=/a.png>"}
    assert MadeUpWeb(routes).crawl(tmp_path, SEED).statistics.failed == 1


def test_guesses_that_lead_to_guesses_end(tmp_path):
    def script(url):
        return file(f'import "/{url.removeprefix(SEED)}x"', "text/javascript")

    web = MadeUpWeb({"/": "<script src=/x></script>", "*": script})
    assert web.crawl(tmp_path, SEED).problems == {}
    assert len(web.urls) == 9


@pytest.mark.parametrize(("seed", "pages"), [("feed", 2), ("", 3)])
def test_a_podcast_in_a_legacy_charset(tmp_path, seed, pages):
    feed = """<?xml version="1.0" encoding="Shift_JIS"?><rss><channel><item>
    <link>http://a.test/話</link><enclosure url="http://cdn.test/1.mp3"/></item></channel></rss>"""
    routes = {"/": links("feed"), "/feed": file(feed.encode("shift_jis"), "text/xml"), "*": ""}
    web = MadeUpWeb(routes)
    assert web.crawl(tmp_path, SEED + seed).statistics.pages == pages
    assert {SEED + "%E8%A9%B1", "http://cdn.test/1.mp3"} <= set(web.urls)


def test_the_best_rendition_is_archived_and_named_for_the_players(tmp_path):
    master = "#EXTM3U\n" + "".join(
        f"#EXT-X-STREAM-INF:BANDWIDTH={height}000,RESOLUTION=10x{height}\n{height}.m3u8\n"
        for height in (36, 108, 72)
    )
    routes = {
        "/": "<video src=/all.m3u8></video>",
        "/all.m3u8": file(master, "application/x-mpegURL"),
        "/108.m3u8": file("#EXTM3U\n#EXTINF:2,\n0.ts\n", "application/x-mpegURL"),
        "/0.ts": file("G", "video/mp2t"),
    }
    web = MadeUpWeb(routes)
    web.crawl(tmp_path, SEED)
    assert paths(web) == sorted(routes)
    archive = b"".join(gzip.decompress(path.read_bytes()) for path in tmp_path.glob("*.warc.gz"))
    [field] = re.findall(rb"WARC-JSON-Metadata: (.*)\r", archive)
    assert json.loads(field) == {"adaptive_max_resolution": 1080, "adaptive_max_bandwidth": 108000}
