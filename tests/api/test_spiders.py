"""The example spiders, against a shop on loopback. `acceptance/` compares them with Scrapy's."""

import pytest

from tests.support.shop import PRODUCTS, distinct, open_shop, run_spider, serving


@pytest.mark.parametrize("name", ["listing", "api_cursor", "login", "proxies"])
def test_a_spider_finds_each_item_once(name):
    with open_shop() as shop:
        items = run_spider(name, shop.arguments(name))
    assert distinct(items) == shop.items(name)
    assert len(items) == PRODUCTS
    assert not [url for _, url, _ in shop.requests if url.endswith(("/unwanted", "/sitemap.xml"))]
    if name == "proxies":
        assert {server for _, _, server in shop.requests} == set(shop.proxies)
        assert len(shop.challenged) == 2


def test_data_survives_a_kill_and_a_hand_over_to_a_second_agent(tmp_path):
    with open_shop(hosts=8) as shop:
        arguments = shop.arguments("listing")
        items = run_spider("listing", arguments, kill_after=PRODUCTS // 4, out=tmp_path)
        items += run_spider("listing", arguments, out=tmp_path, agents=2)
    assert distinct(items) == shop.items("listing")


def test_the_link_checker_finds_each_dead_link_with_all_its_pages():
    def site(pages, moves):
        def answer(method, path, headers, body, is_proxied):
            if path == "/no-head" and (method == "HEAD" or headers["Range"] != "bytes=0-0"):
                return 405, {}, ""
            if path in moves:
                return 302, {"Location": moves[path]}, ""
            return (200, {}, pages[path]) if path in pages else (404, {}, "<a href=/lost>x</a>")

        return answer

    def links(*targets):
        return "".join(f'<a href="{target}">x</a>' for target in targets)

    outside_requests, pages, moves = [], {}, {}
    other = site({"/ok": links("/beyond"), "/no-head": "x"}, {"/moved": "/gone-too"})
    with (
        serving("127.0.0.1", site(pages, moves), []) as home,
        serving("127.0.0.2", other, outside_requests) as away,
    ):
        outside = [f"{away}/{name}" for name in ("ok#any", "gone", "no-head", "moved")]
        pages["/"] = links("a", "a#here", "a#nowhere", "gone", "old#café", "loop", *outside)
        pages["/a"] = "<p id=here><a name=café></a><img src=lost.png>" + links(
            "gone", "#nowhere", "old#nope", "old-gone", "out", f"{away}/gone"
        )
        moves |= {"/old": "/a", "/old-gone": "/gone", "/loop": "/loop", "/out": f"{away}/gone"}
        found = run_spider("check_links", [home + "/"])
    both, first, second = [home + "/", home + "/a"], [home + "/"], [home + "/a"]
    assert {each["link"]: (each["why"], each["pages"]) for each in found} == {
        home + "/a#nowhere": ("no such fragment", both),
        home + "/old#nope": ("no such fragment", second),
        home + "/gone": ("HTTP 404", both),
        home + "/old-gone": ("HTTP 404", second),
        home + "/lost.png": ("HTTP 404", second),
        home + "/loop": ("redirect loop", first),
        home + "/out": ("HTTP 404", second),
        away + "/gone": ("HTTP 404", both),
        away + "/moved": ("HTTP 404", first),
    }
    by_get = [url for method, url, _ in outside_requests if method != "HEAD"]
    assert by_get == [away + "/robots.txt", away + "/no-head"]
    assert len(outside_requests) == 7
