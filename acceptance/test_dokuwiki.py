"""DokuWiki: nofollow, the content without the machinery, logins, recrawls and replay."""

import re
import time
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest
from parsel import Selector

import swarm
from acceptance import checks
from acceptance.apps.dokuwiki import dokuwiki
from acceptance.browser import profile, view
from acceptance.crawling import crawl, recrawl, refusing_proxy, run_swarm


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with dokuwiki(tmp_path_factory.mktemp("dokuwiki"), freshly_edited=False) as site:
        yield site


@pytest.fixture(scope="module")
def crawled(site, tmp_path_factory):
    return crawl(site, tmp_path_factory.mktemp("first") / "crawl")


@pytest.fixture(scope="module")
def replayed(site, crawled, tmp_path_factory):
    """Two rounds, with one edit between them."""
    site.edit(site.articles[0], checks.EDIT)
    return recrawl(crawled, tmp_path_factory.mktemp("second") / "crawl")


def test_every_article_and_file_is_archived(crawled, figure):
    checks.has_all_content(crawled, figure)


def test_under_a_quarter_of_the_pages_are_action_views(crawled, figure):
    checks.has_few_action_pages(crawled, figure)


def test_few_guesses_miss(crawled, figure):
    checks.has_few_missed_guesses(crawled, figure)


def test_every_article_replays_with_its_styles_and_images(player, site, figure):
    checks.replays_every_article(player, site, figure)


def test_each_round_replays_at_its_own_date(player, replayed):
    checks.replays_each_date(player, replayed)


def test_a_fresh_wiki_says_what_nofollow_held_back(tmp_path, figure):
    with dokuwiki(tmp_path / "wiki") as site:
        crawled = crawl(site, tmp_path / "crawl")
    figure(f"freshly edited: {len(crawled.pages)} pages")
    assert crawled.missing_articles() == [article.url for article in site.articles]
    assert re.search(r"\b[1-9]\d* .*--nofollow ignore", crawled.summary), crawled.summary


def test_a_fresh_wiki_gives_everything_when_nofollow_is_ignored(tmp_path, figure):
    with dokuwiki(tmp_path / "wiki") as site:
        crawled = crawl(site, tmp_path / "crawl", "--nofollow", "ignore")
    checks.has_all_content(crawled, figure)
    checks.has_few_action_pages(crawled, figure)


@pytest.mark.parametrize("option", ["--cookies", "--login"])
def test_a_login_gets_the_private_pages_and_does_no_harm(option, tmp_path, figure):
    with dokuwiki(tmp_path / "wiki", freshly_edited=False) as site:
        cookies = site.cookie_file()
        values = [cookies] if option == "--cookies" else [site.login_url, "--auth", site.auth]
        crawled = crawl(site, tmp_path / "crawl", option, *values)
        missing = crawled.missing_articles(site.private)
        logouts = [request.url for request in crawled.requests if "do=logout" in request.url]
        figure(
            f"{option}: {len(site.private) - len(missing)} of {len(site.private)} private pages, "
            f"{len(logouts)} logouts, {site.edit_locks()} edit locks"
        )
        assert missing == []
        assert logouts == []
        assert site.edit_locks() == 0
        # Opening the editor takes a lock, which a later view of the page may have released.
        assert [request.url for request in crawled.requests if "do=edit" in request.url] == []
        if option == "--cookies":
            assert site.is_logged_in(cookies)


def end_sessions(site):
    """Voids every session, and the cookies from which DokuWiki would begin one again."""
    for path in site.folder.glob("data/meta/_htcookiesalt*"):
        path.write_text("another salt")
    for path in site.folder.rglob("sess_*"):
        path.unlink()


def test_a_lapsed_cookie_file_archives_no_refusal(tmp_path):
    with dokuwiki(tmp_path / "wiki", freshly_edited=False) as site:
        cookies = site.cookie_file()
        end_sessions(site)
        assert not site.is_logged_in(cookies)
        crawled = crawl(site, tmp_path / "crawl", "--cookies", cookies)
    assert crawled.missing_articles() == []
    assert [page.url for page in site.private if crawled.dates(page.url)] == []
    assert crawled.status["failures"]["logged out"] >= len(site.private)


def test_a_login_is_made_again_when_its_session_ends(tmp_path):
    with dokuwiki(tmp_path / "wiki", freshly_edited=False) as site:
        seeds = [page.url for page in site.private]
        options = {"login": site.login_url, "auth": [site.auth], "max_depth": 0, "delay": 0}
        texts = []
        # The other seeds come after the sessions end, so that the crawl cannot run ahead to them.
        with swarm.crawl(seeds[:2], **options) as pages:
            for page in pages:
                texts.append(page.text)
                if len(texts) == 2:
                    end_sessions(site)
                    pages.add(seeds[2:])
        assert all(any(page.sentence in text for text in texts) for page in site.private)
        assert site.php.log.read_text().count("POST /") == 2


def test_a_recrawl_counts_only_changes_of_text_or_links(replayed, figure):
    # More than the edited article can differ: each page lists the session's last ten pages.
    by_byte = 0
    by_content = 0
    for url in {capture.url for capture in replayed.captures if capture.status == 200}:
        dates = replayed.dates(url)
        before, after = (replayed.archive.get(url, at=date) for date in (dates[0], dates[-1]))
        if before.content != after.content:
            by_byte += 1
            if not before.is_html or text_and_links(before) != text_and_links(after):
                by_content += 1
    changed = replayed.status["changes"]["changed"]
    figure(f"after one edit: {changed} changed; {by_content} differ in content, {by_byte} by byte")
    assert by_content < by_byte
    assert 1 <= changed <= by_content
    assert f"{changed} changed" in replayed.summary


def text_and_links(capture):
    return capture.plain_text, set(Selector(capture.text).css("a::attr(href)").getall())


def test_a_page_still_changes_by_the_byte_in_python(tmp_path, monkeypatch):
    with dokuwiki(tmp_path / "wiki", freshly_edited=False) as site, refusing_proxy() as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        url = site.articles[0].url
        options = {"out": tmp_path / "crawl", "delay": 0, "max_depth": 0, "recrawl": True}
        with swarm.crawl(url, **options) as pages:
            assert [page.change for page in pages] == ["new"]
        # The URL of a pixel in every page holds the time, in seconds.
        time.sleep(1)
        with swarm.crawl(url, **options) as pages:
            assert [page.change for page in pages] == ["changed"]


def test_the_exported_site_opens_from_disk(crawled, site, browser, tmp_path, figure):
    run_swarm("export", "site", crawled.folder, "--out", tmp_path / "site")
    texts = {path: path.read_text(errors="replace") for path in (tmp_path / "site").rglob("*.html")}
    with profile(browser) as context:
        pages = {}
        for article in site.articles:
            # An action view can quote the article too, but its name is longer.
            paths = [p for p, text in texts.items() if article.sentence in text]
            assert paths, f"no file holds {article.url}"
            path = min(paths, key=lambda path: len(str(path)))
            pages[article] = view(context, path.as_uri())
    failed = [failure for page in pages.values() for failure in page.failed]
    figure(f"export site: {len(failed)} failed requests in {len(pages)} articles")
    assert failed == []
    for article, page in pages.items():
        assert checks.shows_whole(article, page), article.name
        links = [urlsplit(link) for link in page.links]
        local = {Path(url2pathname(link.path)) for link in links if link.scheme == "file"}
        assert [path for path in local if not path.is_file()] == []
        # Each article links two others, and those links must stay on disk.
        linked = [
            other
            for other in site.articles
            if other != article and any(other.sentence in texts.get(path, "") for path in local)
        ]
        assert len(linked) >= 2, article.name
