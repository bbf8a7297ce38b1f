"""Apache: a directory listing without its sort views, and videos that play in both players."""

import pytest

from acceptance import checks
from acceptance.apps import apache
from acceptance.crawling import crawl


@pytest.fixture(scope="module")
def listing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("listing")
    with apache.listing(folder / "apache") as site:
        return crawl(site, folder / "crawl")


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("video")
    with apache.video(folder / "apache") as site:
        return crawl(site, folder / "crawl")


def test_every_folder_and_file_of_a_listing_is_archived(listing, figure):
    checks.has_all_content(listing, figure)


def test_under_a_quarter_of_a_listing_is_sort_views(listing, figure):
    checks.has_few_action_pages(listing, figure)


def test_few_guesses_miss_in_a_listing(listing, figure):
    checks.has_few_missed_guesses(listing, figure)


def test_few_guesses_miss_in_the_video_pages(replayed, figure):
    checks.has_few_missed_guesses(replayed, figure)


def test_the_film_and_only_the_best_rendition_of_the_stream_are_archived(replayed, figure):
    checks.has_all_content(replayed, figure)
    assert [request.url for request in replayed.requests if "/low/" in request.url] == []


@pytest.mark.parametrize("name", ["mp4", "hls"])
def test_the_video_plays(player, replayed, name, figure):
    page = player.open(replayed.site.url(f"/{name}.html"))
    figure(f"{player.name}: {name} plays: {page.video_plays}, {len(page.failed)} failed requests")
    assert page.video_plays, page.failed
    assert page.failed == []
