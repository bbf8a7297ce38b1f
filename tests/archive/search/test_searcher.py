import json
import time
from collections import Counter
from statistics import median

import httpx
import pytest
import trio

import swarm.archive
from swarm.archive.search.searcher import Searcher
from swarm.cli import main
from swarm.errors import UsageError
from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb
from tests.support.archives import response, warc_record, write_archive


@pytest.fixture(scope="module")
def crawl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crawl")
    web = SyntheticWeb.parse("powerlaw,pages=120,hosts=15,seed=1,pdf=0.1")
    Simulation(web, agents=3).run(out=folder)
    web.clock = time.time  # The simulation's has ended.
    archive = swarm.archive.open(folder)
    assert len({source.path.parent for source in archive.sources}) == 3
    return web, archive


def test_every_page_of_three_agents_comes_back_byte_for_byte(crawl):
    web, archive = crawl

    async def served():
        async with httpx.AsyncClient(transport=web.transport()) as client:
            return {url: (await client.get(url)).content for url in web.reachable}

    bodies = trio.run(served, clock=trio.testing.MockClock(autojump_threshold=0))
    assert len(bodies) > 100
    assert {url: archive.get(url).content for url in bodies} == bodies


def test_every_page_is_found_by_its_words_in_the_order_of_their_counts(crawl):
    web, archive = crawl
    searcher = Searcher(archive)
    pages = [url for url in sorted(web.reachable) if web.words(url)]
    assert any(url.endswith(".pdf") for url in pages)
    counts = {url: Counter(web.words(url)) for url in pages}
    for url in pages:
        title = web.words(url)[0]
        (hit,) = searcher.search(title)
        assert hit.url == url and title in hit.snippet
        assert hit.title == title or url.endswith(".pdf")
    mean = sum(map(Counter.total, counts.values())) / len(pages)
    damping, spreads = {url: 0.3 + 0.9 * counts[url].total() / mean for url in pages}, []
    for word, _ in sum(counts.values(), Counter()).most_common(40):
        ranked = [hit.url for hit in searcher.search(word, 1000)]
        assert sorted(ranked) == [url for url in pages if counts[url][word]]
        # BM25 by its formula. The index rounds a page's length, so near ties can go either way.
        scores = [1 / (1 + damping[url] / counts[url][word]) for url in ranked]
        assert all(max(scores[place:]) < 1.05 * score for place, score in enumerate(scores))
        spreads.append(max(scores) / min(scores))
    assert median(spreads) > 1.5  # Or any order would have passed.


TEXTS = {
    "cafe": "<title>Menu</title><p>The Café is open. It's 5:30, time for tea<script>hid</script>",
    "tea": "<title>Tea</title><p>green tea, open time",
    "tokyo": "<meta charset=utf-8><p>東京都の天気 हिन्दी",
}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    pages = [response(f"http://a.test/{name}", text.encode()) for name, text in TEXTS.items()]
    gone = response("http://a.test/gone", b"tea", head=b"HTTP/1.1 404 No\r\n\r\n")
    write_archive(folder, [*pages, pages[1], gone, response("http://a.test/robots.txt", b"tea")])
    return Searcher(swarm.archive.open(folder))


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("TEA", ["tea", "cafe"]),
        ("cafe tea", ["cafe"]),
        ('"open time"', ["tea"]),
        ("tea -green", ["cafe"]),
        ("title:menu", ["cafe"]),
        ("green OR hid", ["tea"]),
        ("it's 5:30", ["cafe"]),
        ('"green (', ["tea"]),
        ("tea nothing OR nowhere", []),
        ("green OR nothing open", ["tea"]),
        ("tea AND (menu OR nothing)", ["cafe"]),
        ("it's -tea", []),
        ("it's OR green", ["cafe", "tea"]),
        ("open NOT (green tea)", ["cafe"]),
        ("open -title:tea", ["cafe"]),
        ("title:(open OR menu)", ["cafe"]),
        ("tea --green", ["tea"]),
        ("“time open”", []),
        ("OR green) OR", ["tea"]),
        ("GRE*", ["tea"]),
        ("nothing*", []),
        ("東京", ["tokyo"]),
        ("京東", []),
        ("हिन्दी", ["tokyo"]),
    ],
)
def test_queries(small, query, names):
    assert [hit.url for hit in small.search(query)] == [f"http://a.test/{n}" for n in names]


@pytest.mark.parametrize("query", ["", "*", "(" * 50 + "a", "NOT " * 400, "a " * 2000, "a.b*"])
def test_an_empty_or_absurd_query_is_refused(small, query):
    with pytest.raises(UsageError):
        small.search(query)


def test_the_index_follows_the_files(tmp_path, capsys):
    def found():
        assert main(["search", "word", str(tmp_path), "--json"]) == 0
        return sorted(hit["url"] for hit in json.loads(capsys.readouterr().out))

    for name in "ab":
        (tmp_path / f"{name}.warc").write_bytes(warc_record(f"http://{name}.test/", b"word"))
    assert found() == found() == ["http://a.test/", "http://b.test/"]
    (tmp_path / "a.warc").rename(tmp_path / "a.away")
    assert found() == ["http://b.test/"]
    (tmp_path / "a.away").rename(tmp_path / "a.warc")
    (tmp_path / "b.warc").write_bytes(warc_record("http://changed.test/", b"word"))
    assert found() == ["http://a.test/", "http://changed.test/"]


def test_a_damaged_pdf_is_named_and_the_rest_is_searched(tmp_path):
    write_archive(tmp_path, [response("http://a.test/a", b"%PDF-1.4 cut"), response(body=b"cut")])
    faults = []
    hits = Searcher(swarm.archive.open(tmp_path, on_fault=faults.append)).search("cut")
    assert [hit.url for hit in hits] == ["http://a.test/"]
    assert ["'http://a.test/a' was skipped" in fault.what for fault in faults] == [True]
