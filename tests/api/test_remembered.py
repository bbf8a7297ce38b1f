"""Which options a crawl keeps from its earlier runs."""

import logging

import httpx
import pytest

import swarm

HOME = "http://a.test/"
NAMES = ["foo", "bar", "baz", "qux"]


def run(out, *seeds, **options):
    """The names of the pages that this run fetches, less the home page."""

    def site(request):
        links = "".join(f"<a href=/{name}>link</a>" for name in NAMES)
        return httpx.Response(404 if "robots" in request.url.path else 200, html=links)

    options |= {"transport": httpx.MockTransport(site), "delay": 0, "sitemaps": False}
    with swarm.crawl(seeds, out=out, **options) as pages:
        return {page.url.removeprefix(HOME) for page in pages} - {""}


def test_a_new_round_with_seeds_drops_the_limits_that_it_omits(tmp_path):
    assert len(run(tmp_path, HOME, max_pages=3)) == 2
    assert run(tmp_path, HOME) == set()  # It is the same round.
    assert len(run(tmp_path, recrawl=True)) == 2  # It names no seeds, so it only amends.
    assert len(run(tmp_path, HOME, recrawl=True, max_pages=4)) == 3
    assert run(tmp_path, HOME, recrawl=True) == set(NAMES)


@pytest.mark.parametrize(
    ("seeds", "exclude", "fetched"),
    [
        ([], ["bar"], {"baz", "qux"}),
        ([], ["none"], {"foo", "bar", "baz", "qux"}),
        ([], [], {"foo", "bar", "baz", "qux"}),
        ([], ["none", "bar"], {"foo", "baz", "qux"}),
        ([], ["", "bar"], {"foo", "baz", "qux"}),
        ([HOME], ["bar"], {"foo", "baz", "qux"}),
    ],
)
def test_a_filter_adds_unless_the_run_names_its_seeds_or_clears_it(
    tmp_path, seeds, exclude, fetched
):
    run(tmp_path, HOME, exclude="foo", max_pages=1)
    assert run(tmp_path, *seeds, exclude=exclude, max_pages=None) == fetched


def test_a_run_says_what_it_remembers_and_not_what_it_was_given(tmp_path, caplog):
    caplog.set_level(logging.INFO, "swarm")
    run(tmp_path, HOME, exclude="foo", max_pages=2, max_depth=3)
    run(tmp_path, exclude="bar", max_depth=4)
    assert [text for text in caplog.messages if "earlier" in text] == [
        "In force from earlier runs: --exclude foo, --max-pages 2. The value `none` lifts one."
    ]
