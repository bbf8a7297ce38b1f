"""What readers of an archive make of the pages that were rendered."""

import json
import zipfile

import pytest

import swarm.archive
from swarm.cli import main
from tests.support.browsing import SCRIPT, SHELL, ScriptedBrowser
from tests.support.crawling import MadeUpWeb, answer, links

SEED = "http://a.test/"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two visits to an application with a route. Only its data changes."""

    async def app(tab):
        if "#" in tab.url:
            return "<title>Guide</title>Quinces"
        return f"<h1>{await tab.get('/data')}</h1>{links('#/guide')}"

    folder = tmp_path_factory.mktemp("crawl")
    data = [answer(200, text, content_type="text/plain") for text in (b"Apples", b"Pears")]
    web = MadeUpWeb({"/": SHELL, "/app.js": SCRIPT, "/data": data})
    options = {"with_browser": ScriptedBrowser(app), "screenshots": True, "warc_size": 2000}
    web.crawl(folder, SEED, **options)
    web.crawl(folder, SEED, recrawl=True, since=400 * 86_400, **options)
    return folder


def heading(page):
    return (page.url, page.rendered, page.css("h1::text").get()) if page.is_html else None


def test_each_capture_is_read_with_its_own_dom(folder):
    archive = swarm.archive.open(folder)
    route = (SEED + "#/guide", True, None)
    expected = [(SEED, True, "Apples"), route, (SEED, True, "Pears"), route]
    assert list(filter(None, map(heading, archive))) == expected
    assert list(archive.map(heading)) == expected
    assert not [each for each in archive if each.url.startswith("urn:")]
    latest = archive.select(SEED + "*", "now")
    assert list(filter(None, map(heading, latest))) == expected[2:]
    assert list(latest.map(heading)) == expected[2:]


def test_the_source_stays_as_it_was_fetched(folder):
    archive = swarm.archive.open(folder)
    assert (archive.get(SEED).text, archive.get(SEED).plain_text) == (SHELL, "Pears\nlink")
    assert archive.get(SEED + "#/guide").title == "Guide"
    assert archive.get(SEED + "#top").url == SEED
    assert archive.get("urn:screenshot:" + SEED).content == b"PNG"


def test_search_finds_the_latest_rendered_text(folder, capsys):
    def found(word):
        main(["search", word, str(folder), "--json"])
        return [hit["url"] for hit in json.loads(capsys.readouterr().out or "[]")]

    assert SEED in found("pears")
    assert found("apples") == []
    assert found("quinces") == [SEED + "#/guide"]


def test_a_wacz_lists_routes_as_pages(folder, tmp_path):
    assert main(["export", "wacz", str(folder), "--out", str(tmp_path / "a.wacz")]) == 0
    with zipfile.ZipFile(tmp_path / "a.wacz") as package:
        pages = list(map(json.loads, package.read("pages/extraPages.jsonl").splitlines()))[1:]
    texts = {page["url"]: page["text"] for page in pages}
    assert texts == {SEED: "Apples\nlink", SEED + "#/guide": "Guide\nQuinces"}
