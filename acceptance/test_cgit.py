"""cgit, whose real pages have queries and words such as "commit" that action links have too."""

import pytest

from acceptance import checks
from acceptance.apps.reference import cgit
from acceptance.crawling import crawl


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cgit")
    with cgit(folder / "cgit") as site:
        return crawl(site, folder / "crawl", max_pages=5000)


def test_no_real_page_is_lost(crawled, figure):
    checks.has_all_content(crawled, figure)


def test_few_guesses_miss(crawled, figure):
    checks.has_few_missed_guesses(crawled, figure)
