"""Sites that need JavaScript are captured whole with default options, and work in a player."""

import json
from collections import Counter

import pytest
from playwright.sync_api import expect

from acceptance.apps import scripted
from acceptance.apps.guide_api import TOPICS
from acceptance.browser import PATIENCE_SECONDS
from acceptance.crawling import crawl, replay_check, run_swarm
from acceptance.players import replay

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture(scope="module", params=scripted.APPS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def crawled(name, tmp_path_factory):
    folder = tmp_path_factory.mktemp(name)
    with scripted.APPS[name](folder / "site") as site:
        return crawl(site, folder / "crawl")


def test_every_article_and_file_is_archived(name, crawled, figure):
    site = crawled.site
    run_swarm("export", "jsonl", crawled.folder, "--out", crawled.folder.parent / "pages.jsonl")
    with (crawled.folder.parent / "pages.jsonl").open(encoding="utf-8") as lines:
        texts = {row["url"]: row["text"] for row in map(json.loads, lines)}
    lost = [each.url for each in site.articles if each.sentence not in texts.get(each.url, "")]
    lost += crawled.missing_files()
    wanted = len(site.articles) + len(site.files)
    figure(f"{name}: {wanted - len(lost)} of {wanted} articles and files")
    assert lost == []
    assert crawled.status["ended"] == "complete"


def test_nothing_is_asked_for_twice_or_in_breach_of_the_rules(crawled):
    paths = Counter(request.url.removeprefix(crawled.site.origin) for request in crawled.requests)
    # The list and each topic are different POSTs to this URL.
    assert paths.pop("/api/query", None) in (None, len(TOPICS) + 1)
    assert [path for path, count in paths.items() if count > 1] == []
    assert [path for path in paths if path.startswith(("/private/", "/api/beacon"))] == []


def test_verify_finds_nothing_missing(name, crawled, figure):
    result = replay_check(crawled.folder)
    figure(f"{name}: {result['whole_pages']} of {result['pages']} pages whole, {result['gaps']}")
    assert result["clean"], result["listed"]
    assert result["pages"] >= len(crawled.site.articles)


def test_it_works_in_replaywebpage(name, crawled, browser, tmp_path):
    use = {"endless-list": _scroll, "swagger-ui": _expand, "mkdocs": _search}.get(name, _browse)
    with replay("replaywebpage", browser, crawled.folder, tmp_path) as player:
        use(player, crawled.site)


def _browse(player, site):
    """Goes to an article by a click from the front page, and to another by its address."""
    first, *_, last = site.articles
    with player.frame(site.url()) as frame:
        frame.get_by_role("link", name=first.name, exact=True).click()
        _shows(frame, first)
    with player.frame(last.url) as frame:
        _shows(frame, last)


def _shows(frame, article):
    expect(frame.get_by_text(article.sentence)).to_be_visible()
    picture = frame.locator(f"img[src*='{article.picture}']")
    expect(picture).to_have_js_property("naturalWidth", 640)


def _scroll(player, site):
    with player.frame(site.url()) as frame:
        for number in range(scripted.FAR_REPORT + 1):
            frame.locator("article").nth(number).scroll_into_view_if_needed()
            if number % 10 == 9:
                frame.locator("footer").scroll_into_view_if_needed()
        report = frame.locator("article", has_text=site.articles[0].sentence)
        expect(report.locator("img")).to_have_js_property("naturalWidth", 640)


def _expand(player, site):
    with player.frame(site.url()) as frame:
        frame.get_by_text(site.articles[0].sentence).click()
        expect(frame.get_by_text("The topics.", exact=True)).to_be_visible()


def _search(player, site):
    article = site.articles[2]
    with player.frame(site.url()) as frame:
        expect(frame.locator(".md-search-result__meta")).to_have_text("Type to start searching")
        frame.locator(".md-search__input").press_sequentially(article.name)
        frame.locator(".md-search-result__link", has_text=article.name).first.click()
        _shows(frame, article)


def test_verify_names_what_a_crawl_without_a_browser_lacks(tmp_path):
    with scripted.docsify(tmp_path / "site") as site:
        crawl(site, tmp_path / "crawl", "--render", "never")
    [page] = replay_check(tmp_path / "crawl")["listed"]
    assert site.url("/README.md") in [gap["url"] for gap in page["missing"]]
