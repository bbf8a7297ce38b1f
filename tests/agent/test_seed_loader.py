"""Seed lists that are crawled while they are read. Here each seed takes ten seconds to come."""

import pytest
import trio

from swarm.agent import seed_loader
from swarm.agent.cluster import seed_chunks
from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.seed_loader import SeedLoader
from swarm.api.seed_lists import SeedFile
from swarm.codec import ProtocolError, pack
from swarm.errors import UsageError
from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.web.seeds import bookmarks, rows
from swarm.web.seeds.lists import Seed
from tests.support.crawling import MadeUpWeb, answer, links, moved

A, B, C, D, E = (f"http://{name}.test/" for name in "abcde")
OUTSIDE = "http://outside.test/"
SITEMAP = f"<urlset><url><loc>{C}mapped</loc></url></urlset>".encode()


@pytest.fixture(autouse=True)
def slow_lists(monkeypatch):
    load = SeedLoader.load

    async def load_slowly(self, *parts):
        count = await load(self, *parts)
        await trio.sleep(10 * count if len(self._portions) == 0 and count else 0)
        return count

    monkeypatch.setattr(SeedLoader, "load", load_slowly)
    monkeypatch.setattr(seed_chunks, "CHUNK_SEEDS", 1)
    monkeypatch.setattr(seed_loader, "OPENING_SEEDS", 1)
    monkeypatch.setattr(bookmarks, "OPENING_SEEDS", 1)
    monkeypatch.setattr(bookmarks, "SEEDS_BETWEEN_BOOKMARKS", 1)
    monkeypatch.setattr(rows, "SAMPLE_LINES", 1)


def crawl(web, tmp_path, *urls, **options):
    path = tmp_path / "seeds.txt"
    path.write_text("\n".join(urls))
    lists = [SeedFile(path, path.name)] if urls else []
    return web.crawl(tmp_path / "out", lists=lists, **{"delay": 0, **options})


@pytest.mark.parametrize("options", [{}, {"extra_hops": 1}])
def test_what_a_later_seed_puts_in_scope_is_fetched_as_if_that_had_come_first(tmp_path, options):
    frames = f'<iframe src="{C}frame"></iframe><iframe src="{OUTSIDE}frame"></iframe>'
    web = MadeUpWeb(
        {
            A: links(f"{C}linked", f"{A}moved", OUTSIDE) + frames,
            f"{A}moved": moved(f"{C}target"),
            f"{A}sitemap.xml": answer(200, SITEMAP, content_type="application/xml"),
            f"{C}frame": links("/framed"),
            f"{C}linked": links(f"{OUTSIDE}far"),
            f"{OUTSIDE}frame": links("/unwanted"),
            "*": "a page",
        }
    )
    whole = web.crawl(tmp_path / "whole", A, B, C, delay=0, **options)
    expected = sorted(web.urls)
    assert {C + path for path in ("linked", "target", "mapped", "framed")} <= set(expected)
    streamed = crawl(web, tmp_path, A, B, C, **options)
    assert sorted(web.urls) == expected
    assert web.times(f"{A}moved")[0] < 15 < web.times(C)[0]
    assert streamed.statistics.ended == "complete"
    assert streamed.statistics.dropped == whole.statistics.dropped
    assert streamed.statistics.pages == whole.statistics.pages


def test_a_seed_that_was_fetched_as_a_link_still_takes_the_scope_along(tmp_path):
    web = MadeUpWeb({A: links("/old"), f"{A}old": moved(E), E: links("/more"), "*": "a page"})
    crawl(web, tmp_path, A, B, f"{A}old")
    assert sorted(web.urls) == [A, f"{A}old", B, E, f"{E}more"]


def test_a_resume_asks_for_the_list_and_goes_on_from_its_bookmark(tmp_path, monkeypatch, caplog):
    web = MadeUpWeb({A: links(f"{E}linked"), "*": "a page"})
    assert crawl(web, tmp_path, A, B, C, D, E, stop_after=35).statistics.ended == "stopped"
    assert "Give them again" in caplog.text
    fetched = web.urls
    with pytest.raises(UsageError, match="not read to its end"):
        crawl(web, tmp_path)

    added, add = [], SeedSet.add
    monkeypatch.setattr(SeedSet, "add", lambda self, seeds: added.extend(seeds) or add(self, seeds))
    assert crawl(web, tmp_path, A, B, C, D, E).statistics.ended == "complete"
    assert sorted(fetched + web.urls) == [A, B, C, D, E, f"{E}linked"]
    assert not {B, C} & {seed.url for seed in added}

    added.clear()
    assert crawl(web, tmp_path, A, B, C, D, E).statistics.ended == "complete"
    assert ([seed.url for seed in added], web.hits) == ([A], [])
    crawl(web, tmp_path, A, B, C, D, E, recrawl=True)
    assert sorted(web.urls) == [A, B, C, D, E, f"{E}linked"]
    crawl(web, tmp_path, A, B, OUTSIDE, D, E)
    assert web.urls == [OUTSIDE]


def test_reading_does_not_count_towards_the_time_limit(tmp_path):
    web = MadeUpWeb({"*": lambda url: links(url + "x")})
    result = crawl(web, tmp_path, A, B, C, D, max_time=5, delay=2, trap_defence=False)
    assert {A, B, C, D} <= set(web.urls)
    assert result.statistics.ended == "limit"
    assert 3 <= web.times()[-1] - web.times(D)[0] - 10 <= 6
    crawl(web, tmp_path, A, B, C, D, E)
    assert web.hits == []


def test_a_page_limit_neither_delays_the_start_nor_ends_the_reading(tmp_path):
    web = MadeUpWeb({"*": "a page"})
    result = crawl(web, tmp_path, A, B, C, D, E, max_pages=2, sitemaps=False)
    assert web.urls == [A, B]
    assert web.times(A)[0] < 15
    assert (result.statistics.ended, result.statistics.queued) == ("limit", 3)


def test_a_list_that_fails_late_stops_the_crawl_with_all_saved(tmp_path):
    class Failing:
        def read(self, positions):
            yield from (Seed(url, None, False) for url in (A, B, C))
            raise UsageError("the list broke off")

    web = MadeUpWeb({A: links(f"{D}linked"), "*": "a page"})
    with pytest.raises(UsageError, match="broke off"):
        web.crawl(tmp_path / "out", lists=[Failing()], delay=0)
    fetched = web.urls
    assert A in fetched
    crawl(web, tmp_path, A, B, C, D)
    assert sorted(fetched + web.urls) == [A, B, C, D, f"{D}linked"]


@pytest.mark.parametrize("victim", [0, 1])
def test_no_link_is_lost_with_an_agent_that_dies_while_the_list_is_read(victim):
    web = SyntheticWeb.parse("uniform,pages=60,hosts=6,starts=6,skew=0,links=3,foreign=.6,size=200")
    simulation = Simulation(web, 3, scope="site", delay=0.1, replicas=1)
    simulation.at(25, simulation.crash, victim)
    simulation.at(70, simulation.restart, victim)
    result = simulation.run()
    assert result.fetches[0].time < 15
    assert (result.statistics.ended, result.coverage) == ("complete", 1)


def test_a_chunk_is_small_and_one_of_the_first_release_is_still_read():
    seeds = tuple(Seed(f"https://www.site{n}.example/", n, True) for n in range(400))
    data = seed_chunks.packed(seeds, more_follow=True)
    assert len(data) < 10 * len(seeds)
    assert (seed_chunks.seeds_in(data), seed_chunks.more_follow(data)) == (seeds, True)
    old = pack([seed[:3] for seed in seeds])
    assert (seed_chunks.seeds_in(old), seed_chunks.more_follow(old)) == (seeds, False)
    with pytest.raises(ProtocolError):
        seed_chunks.seeds_in(data[:-200])
