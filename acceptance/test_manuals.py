"""The manuals of Python and PostgreSQL, whose pages have names such as sql-delete.html."""

import pytest

from acceptance import checks
from acceptance.apps.reference import postgresql_manual, python_manual
from acceptance.crawling import crawl


@pytest.fixture(scope="module", params=[python_manual, postgresql_manual])
def crawled(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    with request.param(folder / "nginx") as site:
        return crawl(site, folder / "crawl", max_pages=5000)


def test_no_real_page_is_lost(crawled, figure):
    assert len(crawled.site.files) > 500
    checks.has_all_content(crawled, figure)


def test_few_guesses_miss(crawled, figure):
    checks.has_few_missed_guesses(crawled, figure)
