"""Sealed WARC files are deleted, or moved to other storage."""

import logging
import shutil

import pytest

import swarm
from swarm.archive.storage.layout import find_archives
from swarm.archive.warc.reader import records
from swarm.archive.warc.verify import verify
from tests.support.commands import archived
from tests.support.crawling import MadeUpWeb, links

HOME = "http://a.test/"
SPEC = "pages=40,hosts=10,latency=0"


def move(warc, storage):
    storage.mkdir(exist_ok=True)
    for path in warc.parent.glob(warc.name.replace(".warc.gz", ".*")):
        shutil.move(path, storage)
    return warc.name


def kinds(folder):
    found = (each for path in find_archives([folder]) for each in records(path))
    return {each.kind for each in found if each.is_capture}


@pytest.fixture
def web(tmp_path):
    """It has been crawled in two runs, and so into two files."""
    web = MadeUpWeb({"/": links("/1", "/2", "/3"), "*": "text"})
    web.crawl(tmp_path / "a", HOME, max_pages=2, sitemaps=False)
    web.crawl(tmp_path / "a", max_pages=None)
    return web


@pytest.mark.parametrize("which", [0, 1])
def test_a_file_that_is_elsewhere_is_named_and_not_fetched_again(tmp_path, web, caplog, which):
    folder, storage = tmp_path / "a", tmp_path / "storage"
    name = move(find_archives([folder])[which], storage)
    assert [fault.file.name for fault in verify([folder]).faults] == [name]
    assert verify([folder, storage]).clean
    assert web.crawl(folder).statistics.ended == "complete"
    assert web.urls == []
    (warning,) = [each.message for each in caplog.records if each.levelno == logging.WARNING]
    assert name in warning and "--refetch-lost" in warning


def test_no_revisit_refers_to_a_file_that_is_missing(tmp_path, web):
    for warc in find_archives([tmp_path / "a"]):
        move(warc, tmp_path / "storage")
    web.crawl(tmp_path / "a", recrawl=True)
    assert kinds(tmp_path / "a") == {"response"}


def test_a_file_that_comes_back_is_relied_on_again(tmp_path, web):
    folder, storage = tmp_path / "a", tmp_path / "storage"
    for warc in find_archives([folder]):
        move(warc, storage)
    web.crawl(folder)
    for warc in find_archives([storage]):
        move(warc, folder)
    web.crawl(folder, recrawl=True)
    assert "revisit" in kinds(folder)


def test_refetch_lost_fetches_the_lost_pages_once_and_no_others(tmp_path, web):
    folder = tmp_path / "a"
    whole = archived(folder)
    move(find_archives([folder])[1], tmp_path / "bin")
    statistics = web.crawl(folder, refetch_lost=True).statistics
    assert (statistics.pages, statistics.repeats) == (4, 0)
    assert sorted(web.urls) == sorted(archived(tmp_path / "bin"))
    assert archived(folder) == whole
    assert verify([folder]).clean
    web.crawl(folder, refetch_lost=True)
    assert web.urls == []


def test_refetch_lost_leaves_no_index_of_a_file_that_is_gone(tmp_path, web):
    folder = tmp_path / "a"
    find_archives([folder])[1].unlink()
    assert not verify([folder]).clean
    web.crawl(folder, refetch_lost=True)
    assert verify([folder]).clean


@pytest.mark.slow
def test_refetch_lost_covers_an_agent_that_has_left_and_pages_not_yet_delivered(tmp_path):
    out = tmp_path / "out"
    with swarm.crawl(synthetic=SPEC, agents=2, out=out) as pages:
        urls = {page.url for page in pages}
    with swarm.crawl(agents=1, out=out, recrawl=True) as pages:
        next(pages)
    for warc in find_archives([out]):
        move(warc, tmp_path / "bin")
    with swarm.crawl(out=out, refetch_lost=True) as pages:
        assert {page.url for page in pages} == urls
    assert verify([out]).clean
