"""A crawl with no `out=` keeps only the files that its program has yet to read."""

import tempfile
from itertools import islice

import pytest

import swarm
from swarm.agent.output import feed
from swarm.agent.upkeep import discard
from swarm.lab.synthetic.web import SyntheticWeb
from tests.support.commands import until

SPEC = "pages=60,hosts=6,latency=0,size=8000"


@pytest.fixture(autouse=True)
def small_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(discard, "POLL_SECONDS", 0.01)


def test_consumed_pages_are_dropped_and_unread_ones_are_kept(tmp_path):
    urls = SyntheticWeb.parse(SPEC).reachable
    with swarm.crawl(synthetic=SPEC, warc_size="20kB", stay=True) as pages:
        until(lambda: "the program" in pages.statistics().waiting)
        assert len(list(tmp_path.rglob("*.warc.gz"))) > 5
        read = list(islice(pages, len(urls)))
        until(lambda: len(list(tmp_path.rglob("*.warc.gz"))) <= 2)
    assert {page.url for page in read} == urls
    assert all(page.content for page in read)


def test_an_unchanged_page_has_its_body_though_its_first_capture_is_dropped(monkeypatch):
    monkeypatch.setattr(feed, "MAX_LAG", 5)
    bodies = {}
    with swarm.crawl(synthetic=SPEC, warc_size="20kB", continuous=True, every="1s=.") as pages:
        for page in islice(pages, 120):
            assert bodies.setdefault(page.url, page.content) == page.content != b""
