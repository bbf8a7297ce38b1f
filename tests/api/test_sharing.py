"""A program does not take its pages, alone or in a swarm that it shares with another."""

import pytest
import trio

import swarm
from swarm.lab.synthetic.web import SyntheticWeb
from tests.support.commands import SECRET, free_address

SPEC = "pages=120,hosts=40,latency=0"


async def test_pages_that_stay_with_a_program_that_went_away_make_the_crawl_incomplete(tmp_path):
    address, seen, finals = free_address(), set(), []
    first = {"synthetic": SPEC, "expect": 2, "listen": address, "out": tmp_path / "first"}
    second = {"join": address, "out": tmp_path / "second"}
    urls = SyntheticWeb.parse(SPEC).reachable

    async def read_all(keywords):
        async with swarm.crawl(secret=SECRET, **keywords) as pages:
            async for batch in pages.batches(7):
                seen.update(page.url for page in batch)
        finals.append(pages.statistics())

    async def leave_with_all_unread():
        async with swarm.crawl(secret=SECRET, **second) as pages:
            while (status := pages.statistics()).pages < len(urls) and not status.ended:
                await trio.sleep(0.05)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(read_all, first)
        nursery.start_soon(leave_with_all_unread)
    (final,) = finals
    assert final.ended == "incomplete"
    assert [(each.cause, each.count) for each in final.unfinished] == [
        ("pages undelivered", len(urls - seen))
    ]

    async with trio.open_nursery() as nursery:
        nursery.start_soon(read_all, first)
        nursery.start_soon(read_all, second)
    assert seen == urls
    assert [final.ended for final in finals[1:]] == ["complete"] * 2


@pytest.mark.parametrize(("taken", "left"), [(2, [("pages undelivered", 3)]), (5, [])])
async def test_a_lone_program_that_leaves_its_loop_is_told_what_it_left(tmp_path, taken, left):
    keywords = {"synthetic": "pages=5,hosts=5,latency=0,robots=0", "delay": 0, "out": tmp_path}
    async with swarm.crawl(**keywords) as pages:
        while "the program" not in pages.statistics().waiting:
            await trio.sleep(0.02)
        for _ in range(taken):
            await anext(pages)
    final = pages.statistics()
    assert [(each.cause, each.count) for each in final.unfinished] == left
    assert final.ended == ("incomplete" if left else "stopped")

    async with swarm.crawl(**keywords) as pages:
        assert len([page async for page in pages]) == 5 - taken + 1
    assert pages.statistics().ended == "complete"
