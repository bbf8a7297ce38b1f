import pytest
import trio

from swarm.agent.state.commit import GroupCommit
from tests.support.crawling import MadeUpWeb, links


@pytest.mark.parametrize(
    ("narrow", "as_before"),
    [
        ({"exclude": ("leaf",)}, {"exclude": ()}),
        ({"max_pages_per_domain": 1}, {"max_pages_per_domain": 1000}),
    ],
)
def test_a_rule_taken_back_before_its_sweep_ends_loses_no_page(
    tmp_path, monkeypatch, narrow, as_before
):
    routes = {f"/{n}": links(f"/{n + 1}", f"/leaf{n}") for n in range(10)}
    web = MadeUpWeb(routes | {"*": "The end."})
    web.crawl(tmp_path, "http://a.test/0", "http://b.test/0", stop_after=4, **as_before)
    with monkeypatch.context() as patch:  # The sweep's second step outlasts this run.
        seconds = iter([1])
        patch.setattr(GroupCommit, "pace", lambda self: trio.sleep(next(seconds, 1000)))
        stopped = web.crawl(tmp_path, stop_after=30, **narrow)
    assert not stopped.statistics.queued, "the hosts waited for the sweep"
    final = web.crawl(tmp_path, **as_before).statistics
    assert (final.ended, final.pages) == ("complete", 42)
