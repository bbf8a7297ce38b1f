"""The example spiders beside their twins in `scrapy_twins/`, which real Scrapy runs."""

import ast
import json
from pathlib import Path

import pytest

import swarm
from acceptance import CACHE
from acceptance.processes import installed, run
from tests.support.shop import PRODUCTS, SPIDERS, distinct, environment, open_shop, run_spider

TWINS = Path(__file__).parent / "scrapy_twins"
HOSTS = 16  # Enough that each of two agents owns some.


@pytest.fixture(scope="module", params=["listing", "api_cursor", "login", "proxies"])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def shop(name):
    with open_shop(HOSTS) as shop:
        yield shop


@pytest.fixture(scope="module")
def scrapys_items(name, shop):
    output = run(
        *(installed(CACHE / "scrapy/bin/scrapy"), "runspider", TWINS / f"{name}.py"),
        *("-o", "-:jsonl", "-s", "TELNETCONSOLE_ENABLED=0", "-s", "REMOTE_CONTROL_ENABLED=0"),
        env=environment(ARGUMENTS=" ".join(shop.arguments(name))),
    )
    items = [json.loads(line) for line in output.splitlines()]
    assert len(items) == PRODUCTS
    return distinct(items)


@pytest.mark.parametrize("agents", [1, 2])
@pytest.mark.parametrize("is_killed", [False, True], ids=["whole", "killed"])
def test_a_spider_gives_the_items_of_its_twin(
    name, shop, scrapys_items, agents, is_killed, tmp_path, figure
):
    shop.challenged.clear()
    options = {"out": tmp_path, "agents": agents}
    items = []
    if is_killed:
        items += run_spider(name, shop.arguments(name), kill_after=PRODUCTS // 2, **options)
    items += run_spider(name, shop.arguments(name), **options)
    assert distinct(items) == scrapys_items
    if is_killed:
        figure(f"{name}, {agents} agents, killed: {len(items) - PRODUCTS} items came twice")
    else:
        assert len(items) == PRODUCTS
    status = swarm.Swarm(tmp_path).status()
    assert (status.ended, status.failed, len(status.agents)) == ("complete", 0, agents)
    if name in ("listing", "proxies"):
        assert all(agent.captures for agent in status.agents)


def test_a_spider_is_no_longer_than_its_twin(name, figure):
    ours, theirs = (lines_of_code(folder / f"{name}.py") for folder in (SPIDERS, TWINS))
    figure(f"{name}: {ours} lines, and {theirs} with Scrapy")
    assert ours <= theirs


def lines_of_code(path):
    text = path.read_text()
    docstring = ast.parse(text).body[0]
    return len([line for line in text.splitlines()[docstring.end_lineno :] if line.strip()])
