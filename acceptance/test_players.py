"""The players and the harness, tried on an archive that Swarm had no part in."""

import json
from io import BytesIO

import httpx
import pytest
from warcio import StatusAndHeaders, WARCWriter

from acceptance.apps import apache
from acceptance.apps.dokuwiki import dokuwiki
from acceptance.apps.site import Request
from acceptance.browser import profile, view
from acceptance.players import PLAYERS, pywb, reference_wacz, replaywebpage

# This tells a player which rendition of a stream to ask for.
ARCHIVED_RENDITION = {"adaptive_max_resolution": 1920 * 1080, "adaptive_max_bandwidth": 10**7}
PAGE = '<title>{0}</title><link rel=stylesheet href="{1}"><p>{0} text</p><img src="{2}">'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with apache.video(tmp_path_factory.mktemp("video")) as site:
        yield site


@pytest.fixture(scope="module")
def warc(site, tmp_path_factory):
    path = tmp_path_factory.mktemp("warc") / "reference.warc.gz"
    with path.open("wb") as file:
        writer = WARCWriter(file)

        def write(url, body, media_type="text/html", year=2020):
            fields = {"WARC-Date": f"{year}-01-01T00:00:00Z"}
            if url.endswith("master.m3u8"):
                fields["WARC-JSON-Metadata"] = json.dumps(ARCHIVED_RENDITION)
            head = [("Content-Type", media_type), ("Content-Length", str(len(body)))]
            record = writer.create_warc_record(
                url,
                "response",
                BytesIO(body),
                http_headers=StatusAndHeaders("200 OK", head, protocol="HTTP/1.1"),
                warc_headers_dict=fields,
            )
            writer.write_record(record)
            return record

        for url in [*site.files, *(article.url for article in site.articles)]:
            response = httpx.get(url, trust_env=False)
            write(url, response.content, response.headers["Content-Type"])
        write(site.url("/news"), PAGE.format("Old", "style.css", "poster.png").encode())
        news = site.url("/news")
        original = write(news, PAGE.format("New", "style.css", "poster.png").encode(), year=2022)
        revisit = writer.create_revisit_record(
            news,
            original.rec_headers["WARC-Payload-Digest"],
            news,
            original.rec_headers["WARC-Date"],
            http_headers=original.http_headers,
            warc_headers_dict={"WARC-Date": "2024-01-01T00:00:00Z"},
        )
        writer.write_record(revisit)
        broken = PAGE.format("Broken", "lost.css", "lost.png") + '<video src="lost.mp4"></video>'
        write(site.url("/broken"), broken.encode())
    return path


@pytest.fixture(scope="module", params=PLAYERS)
def player(request, browser, warc, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "pywb":
        opened = pywb(browser, [warc], folder)
    else:
        opened = replaywebpage(browser, reference_wacz([warc], folder / "reference.wacz"), folder)
    with opened as player:
        yield player


@pytest.mark.parametrize(
    ("title", "date"),
    [("Old", "20200101000000"), ("New", "20220101000000")],
)
def test_a_whole_page_is_seen_as_whole_at_each_date(player, site, title, date):
    page = player.open(site.url("/news"), at=date)
    assert (page.title, page.text.strip(), page.date) == (title, f"{title} text", date)
    assert page.styles_loaded and page.images_loaded
    assert page.failed == []
    assert page.video_plays is None


def test_a_revisit_has_its_own_date_in_pywb_and_its_originals_in_replaywebpage(player, site):
    page = player.open(site.url("/news"), at="20240101000000")
    dates = {"pywb": "20240101000000", "ReplayWeb.page": "20220101000000"}
    assert (page.title, page.date) == ("New", dates[player.name])


def test_what_a_page_lacks_is_seen(player, site):
    page = player.open(site.url("/broken"))
    assert not page.styles_loaded and not page.images_loaded
    assert page.video_plays is False
    assert {each.url.rpartition("/")[2] for each in page.failed} == {
        "lost.css",
        "lost.png",
        "lost.mp4",
    }


@pytest.mark.parametrize("name", ["mp4", "hls"])
def test_an_archived_video_plays(player, site, name):
    page = player.open(site.url(f"/{name}.html"))
    assert page.video_plays, page.failed


def test_the_browser_cannot_reach_a_live_site(browser, site, tmp_path):
    (tmp_path / "page.html").write_text(f'<img src="{site.url("/poster.png")}">')
    site.take_requests()
    with profile(browser) as context:
        page = view(context, (tmp_path / "page.html").as_uri())
    assert [each.reason for each in page.failed] == ["net::ERR_NAME_NOT_RESOLVED"]
    assert site.take_requests() == []


def test_a_wiki_logs_a_wrong_guess_as_a_404(tmp_path):
    with dokuwiki(tmp_path) as wiki:
        expected = [
            Request(200, wiki.url("/doku.php?id=start")),
            Request(404, wiki.url("/guess")),
            Request(404, wiki.url("/lib/exe/guess")),
            Request(404, wiki.url("/lib/exe/guess.js")),
        ]
        for request in expected:
            httpx.get(request.url, trust_env=False)
        assert wiki.take_requests() == expected
