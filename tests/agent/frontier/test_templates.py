from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from swarm.agent.frontier.templates import Templates
from swarm.agent.model.opic import Shares
from swarm.agent.model.records import PAGE, Record
from swarm.web.extract.references import Kind
from tests.support.pages import quick

PAGES = st.tuples(
    st.sets(st.sampled_from("abcd"), min_size=2), st.integers(0, 99), st.integers(1, 2)
)


@quick
@given(st.lists(PAGES, max_size=80))
def test_each_link_has_its_least_depth_and_between_half_and_all_of_its_cash(pages):
    due, paid, least_depth, added_at = Counter(), Counter(), {}, {}
    templates = Templates(is_known=added_at.__contains__)
    for names, share, depth in pages:
        links = dict.fromkeys(sorted(names), Kind.PAGE)
        page = Record("http://a.test/", depth, PAGE)
        for batch in templates.batches(page, links, Shares(share, frozenset())):
            for url, _ in batch.links:
                paid[url] += batch.shares.each
                added_at[url] = min(added_at.get(url, 9), batch.page.depth)
        for url in links:
            due[url] += share
            least_depth[url] = min(least_depth.get(url, 9), depth)
        assert added_at == least_depth
        assert all(due[url] / 2 <= paid[url] <= due[url] for url in due)


def test_a_menu_is_seldom_added_again_but_a_dropped_link_always():
    templates = Templates(is_known=lambda url: url == "menu")
    links = {"menu": Kind.PAGE, "style": Kind.REQUISITE, "dropped": Kind.PAGE}
    added = Counter()
    for _ in range(32):
        for batch in templates.batches(Record("http://a.test/"), links, Shares(1, frozenset())):
            added.update(url for url, _ in batch.links)
    assert added == {"menu": 5, "style": 1, "dropped": 32}
