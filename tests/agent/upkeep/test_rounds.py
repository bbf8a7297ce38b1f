"""Later visits, where they meet limits and the ways of real servers."""

import gzip
from itertools import count

import httpx
import pytest

from swarm.agent.state.shared import RECRAWL
from swarm.lab import Simulation, SyntheticWeb
from tests.support.crawling import MadeUpWeb, answer, links

HOME = "http://a.test/"


def test_content_that_is_only_compressed_anew_has_not_changed(tmp_path):
    stamps, text = count(1), [b"one"]

    def page(url):
        body = gzip.compress(text[0], mtime=next(stamps))
        headers = {"content-type": "text/html", "content-encoding": "gzip"}
        return httpx.Response(200, headers=headers, stream=httpx.ByteStream(body))

    web = MadeUpWeb({"/": page})

    def change():
        changes = web.crawl(tmp_path, recrawl=True).statistics.changes
        return {name: pages for name, pages in changes.items() if pages}

    web.crawl(tmp_path, HOME)
    assert change() == {"unchanged": 1}
    text[0] = b"two"
    assert [change(), change()] == [{"changed": 1}, {"unchanged": 1}]
    web.routes["/"] = "two"
    assert change() == {"unchanged": 1}
    assert len(web.crawl(tmp_path).records(HOME)) == 2


@pytest.mark.parametrize("delay", [0, 1])
def test_a_round_goes_as_deep_as_a_first_crawl_would(tmp_path, delay):
    far = "http://b.test/"
    routes = {HOME: links("/a"), "/a": links(far), far: links("/c"), "/c": links("/d")}
    web, options = MadeUpWeb(routes), {"max_depth": 2, "scope": "all", "delay": delay}
    web.crawl(tmp_path, HOME, **options)
    assert web.urls == [HOME, HOME + "a", far]
    routes[HOME] = links("/a", far)
    web.crawl(tmp_path, recrawl=True, since=1e5)
    assert sorted(web.urls) == [HOME, HOME + "a", far, far + "c"]


def test_the_requisites_of_earlier_rounds_do_not_take_all_of_a_round(tmp_path):
    nights = count()

    def front(url):
        night = next(nights)
        return "".join(f'<img src="/{night}-{n}.png">' for n in range(4))

    web = MadeUpWeb({"/": front, "*": lambda url: answer(200, b"image")})
    for night in range(5):
        web.crawl(tmp_path, HOME, recrawl=True, since=night * 1e5, max_time=8, sitemaps=False)
        assert sorted(web.urls[:5]) == [HOME, *(f"{HOME}{night}-{n}.png" for n in range(4))]


def test_a_round_of_so_many_pages_has_their_requisites(tmp_path):
    web = MadeUpWeb({"/": '<img src="/logo.png">' + links("/a"), "*": "page"})
    for night in range(2):
        web.crawl(tmp_path, HOME, recrawl=True, since=night * 1e5, max_pages=1)
        assert sorted(web.urls) == [HOME, HOME + "logo.png"]


def test_revisits_do_not_keep_a_continuous_crawl_from_its_depth(tmp_path):
    versions = count()
    web = MadeUpWeb(
        {
            "/": links(*(f"/{n}/" for n in range(40))),
            "*": lambda url: f"{next(versions)}" + links("leaf"),
        }
    )
    options = {"continuous": True, "min_interval": 10, "max_interval": 1000, "max_depth": 2}
    web.crawl(tmp_path, HOME, stop_after=120, **options)
    assert len(set(web.urls[:81])) == 81 and len(web.urls) > 100


def test_no_continuous_ends_a_crawl_whose_file_still_has_a_schedule(tmp_path):
    web, schedule = MadeUpWeb({"*": "page"}), {"min_interval": 10, "every": ("5=news",)}
    web.crawl(tmp_path, HOME, continuous=True, stop_after=30, **schedule)
    assert web.crawl(tmp_path, continuous=False, **schedule).statistics.ended == "complete"


def test_a_round_after_a_takeover_has_no_repeats():
    web = SyntheticWeb.parse("pages=20,hosts=10,size=300,latency=0")
    simulation = Simulation(web, 2, replicas=1, stay=True)

    def recrawl():
        simulation.machines[0].agent._parts.shared.raise_counter(RECRAWL)

    simulation.at(5, simulation.crash, 1)
    simulation.at(8, recrawl)
    simulation.at(30, simulation.stop, 0)
    simulation.checker.repeats = True
    result = simulation.run(60)
    assert len(result.fetches) == 2 * len(web.reachable)
    assert result.statistics.repeats == 0
