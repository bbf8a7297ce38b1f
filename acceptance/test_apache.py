"""Apache: a directory listing without its sort views, and videos that play in both players."""

import pytest

from acceptance import checks
from acceptance.apps import apache
from acceptance.crawling import crawl, recrawl


@pytest.fixture(scope="module")
def listing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("listing")
    with apache.listing(folder / "apache") as site:
        return crawl(site, folder / "crawl")


@pytest.fixture(scope="module")
def rounds(tmp_path_factory):
    """Two crawls of the videos, which have not changed."""
    folder = tmp_path_factory.mktemp("video")
    with apache.video(folder / "apache") as site:
        first = crawl(site, folder / "first")
        return first, recrawl(first, folder / "second")


@pytest.fixture(scope="module")
def replayed(rounds):
    return rounds[1]


def test_every_folder_and_file_of_a_listing_is_archived(listing, figure):
    checks.has_all_content(listing, figure)


def test_under_a_quarter_of_a_listing_is_sort_views(listing, figure):
    checks.has_few_action_pages(listing, figure)


def test_few_guesses_miss_in_a_listing(listing, figure):
    checks.has_few_missed_guesses(listing, figure)


def test_few_guesses_miss_in_the_video_pages(rounds, figure):
    checks.has_few_missed_guesses(rounds[0], figure)


def test_the_film_and_only_the_best_rendition_of_a_stream_are_archived(rounds, figure):
    checks.has_all_content(rounds[0], figure)
    urls = [request.url for request in rounds[0].requests]
    assert [url for url in urls if "/low/" in url or "/dash/0-" in url] == []


@pytest.mark.parametrize("name", ["mp4", "hls", "dash"])
@pytest.mark.parametrize("round_number", [1, 2])
def test_the_video_plays(player, replayed, name, round_number, figure):
    url = replayed.site.url(f"/{name}.html")
    page = player.open(url, replayed.dates(url)[round_number - 1])
    outcome = f"plays: {page.video_plays}, {len(page.failed)} failed requests"
    figure(f"{player.name}: {name} of round {round_number} {outcome}")
    assert page.video_plays, page.failed
    assert page.failed == []
