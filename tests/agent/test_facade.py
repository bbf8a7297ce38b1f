import pytest

import swarm.agent


def test_every_name_in_the_facade_loads():
    assert [name for name in swarm.agent.__all__ if not hasattr(swarm.agent, name)] == []


def test_the_facade_has_no_other_names():
    with pytest.raises(AttributeError, match="CrawlDb"):
        _ = swarm.agent.CrawlDb
