"""MediaWiki: the content without the machinery, and its replay."""

import pytest

from acceptance import checks
from acceptance.apps.mediawiki import mediawiki
from acceptance.crawling import crawl, recrawl


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with mediawiki(tmp_path_factory.mktemp("mediawiki")) as site:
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
