"""What is fetched first."""

from fractions import Fraction
from random import Random

import pytest

from swarm.agent.frontier.seen import SeenCache
from swarm.agent.model.opic import Shares, shares_of
from swarm.agent.model.priority import priority_of
from swarm.errors import UsageError
from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.web.extract.links import Kind
from tests.support.crawling import MadeUpWeb, links

ONE_BY_ONE = {"concurrency": 1, "delay": 0, "sitemaps": False, "scope": "all"}


def paths(web):
    return [url.removeprefix("http://a.test") for url in web.urls]


def test_seed_ranks_start_the_order(tmp_path):
    ranks = [4000, 1, 300, 20]
    web = MadeUpWeb({"*": "page"})
    web.crawl(tmp_path, listed=[f"{rank},site{rank}.test" for rank in ranks], **ONE_BY_ONE)
    assert web.urls == [f"https://site{rank}.test/" for rank in sorted(ranks)]


@pytest.mark.parametrize("order", ["importance", "breadth"])
def test_a_page_that_many_link_overtakes_nearer_ones_unless_by_breadth(tmp_path, order):
    near = [f"/{n}" for n in range(30)]
    web = MadeUpWeb({"/": links(*near), "/star": "end", "*": links("/star")})
    web.crawl(tmp_path, "http://a.test/", order=order, **ONE_BY_ONE | {"delay": 1})
    assert sorted(paths(web)) == sorted(["/", "/star", *near])
    place = paths(web).index("/star")
    assert place < 10 if order == "importance" else place == 31


def test_a_link_to_another_domain_counts_for_more(tmp_path):
    home = links(*(f"/{n}" for n in range(9)), "http://www.a.test/x", "http://b.test/x")
    web = MadeUpWeb({"http://a.test/": home, "*": "page"})
    web.crawl(tmp_path, "http://a.test/", **ONE_BY_ONE)
    assert web.urls[1] == "http://b.test/x"


@pytest.mark.parametrize("local", [0, 1, 50])
def test_a_page_gives_no_more_than_it_has_and_two_thirds_at_most_off_domain(local):
    urls = [f"http://a.test/{n}" for n in range(local)] + [f"http://b{n}.test/" for n in range(5)]
    share, off_domain = shares_of("http://a.test/", 3 * 10**9, dict.fromkeys(urls, Kind.PAGE))
    away = 4 * share * len(off_domain)
    assert len(off_domain) == 5 and away <= 2 * 10**9
    assert 1.9 * 10**9 < away + share * local <= 3 * 10**9


def test_requisites_follow_their_page_at_once(tmp_path):
    def page(url):
        return "image" if url.endswith(".png") else f'<img src="{url}.png">'

    web = MadeUpWeb({"/": links("/a", "/b", "/c"), "*": page})
    web.crawl(tmp_path, "http://a.test/", **ONE_BY_ONE | {"delay": 1})
    assert [path + ".png" for path in paths(web)[1::2]] == paths(web)[2::2]


def test_a_large_site_gives_way_to_an_equal_one(tmp_path):
    home = links(*(f"/{n}" for n in range(700)))
    web = MadeUpWeb({"/": home, "*": "page"})
    web.crawl(tmp_path, listed=["1,http://a.test/", "2,http://b.test/"], **ONE_BY_ONE)
    first = [url for url in web.urls[:700] if "a.test" in url]
    assert 256 < len(first) <= 513  # By its cash alone, it would have had them all.


def test_the_callers_priority_comes_before_the_order(tmp_path):
    numbers = [7, -3, 1000, 0.5, 0, 999, -0.25]
    web = MadeUpWeb({"/": links(*(f"/{n}" for n in numbers)), "*": "page"})
    priority = lambda link: float(link.url.rpartition("/")[2])  # noqa: E731
    web.crawl(tmp_path, "http://a.test/", priority=priority, **ONE_BY_ONE)
    assert paths(web)[1:] == [f"/{n}" for n in sorted(numbers, reverse=True)]


def test_a_later_link_can_raise_a_priority(tmp_path):
    def priority(link):
        return 2 if link.url.endswith("/hub") or link.source.endswith("/hub") else -1

    rest = [f"/{n}" for n in range(20)]
    web = MadeUpWeb({"/": links("/hub", *rest), "/hub": links("/13"), "*": "page"})
    web.crawl(tmp_path, "http://a.test/", priority=priority, **ONE_BY_ONE | {"delay": 1})
    assert paths(web)[:3] == ["/", "/hub", "/13"]


def test_priorities_keep_their_order_and_must_be_numbers():
    numbers = [-float("inf"), -1e9, -1, -1e-9, False, Fraction(1, 3), True, 9999, 10_000, 10**400]
    assert sorted(set(map(priority_of, numbers))) == [*map(priority_of, numbers)]
    for wrong in (None, "1", float("nan")):
        with pytest.raises(UsageError, match="must give a number"):
            priority_of(wrong)


@pytest.mark.parametrize("seed", range(5))
def test_a_repeat_is_absorbed_unless_it_is_nearer_or_doubles_the_cash(seed):
    chance, seen, truth = Random(seed), SeenCache(100), {}
    offered = []

    def take_if_ours(url, total):
        offered.append(total)
        return url < "3"

    for _ in range(2000):
        url, near = str(chance.randrange(50)), chance.randrange(1, 30)
        shares = Shares(chance.getrandbits(chance.randrange(100)), frozenset({"1", "4"}))
        cash = shares.each * (4 if url in shares.off_domain else 1)
        best, had = truth.get(url, (2**32 - 1, 0))
        doubles = near >= best and (had + cash).bit_length() > had.bit_length()
        is_left = near < best or (doubles and url >= "3")
        offered.clear()
        assert seen.absorb([url], near, shares, take_if_ours) == ([(url, cash)] if is_left else [])
        assert offered == ([had + cash] if doubles else [])
        truth[url] = min(near, best), had + cash
        if is_left:
            seen.put(hash(url), *truth[url])
        assert seen.get(hash(url)) == truth[url]


def test_importance_finds_more_pagerank_and_less_of_a_farm_in_a_swarm():
    web = SyntheticWeb.parse("pages=2000,farm_pages=2000,farm_hosts=100,farm_links=3,size=300")
    best, plain = (
        Simulation(web, 2, order=order, concurrency=1, max_pages=400).run()
        for order in ("importance", "breadth")
    )
    assert best.quality(web, 0.1) > 1.05 * plain.quality(web, 0.1)
    assert sum(map(web.in_farm, best.fetched)) < 0.05 * 400
