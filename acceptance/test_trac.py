"""Trac, an application that the rules for action links were not written from."""

import pytest

from acceptance import checks
from acceptance.apps.trac import trac
from acceptance.crawling import crawl


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trac")
    with trac(folder) as site:
        return crawl(site, folder / "crawl")


def test_every_article_ticket_and_file_is_archived(crawled, figure):
    missing = crawled.missing_articles() + crawled.missing_files()
    figure(f"{len(missing)} articles, tickets and files missing")
    assert missing == []


def test_under_a_quarter_of_the_pages_are_action_views(crawled, figure):
    # The share in a crawl that the limit has cut short says nothing.
    assert crawled.status["ended"] == "complete"
    checks.has_few_action_pages(crawled, figure)


def test_few_guesses_miss(crawled, figure):
    checks.has_few_missed_guesses(crawled, figure)
