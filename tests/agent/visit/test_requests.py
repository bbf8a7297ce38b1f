"""Which requests are the same to the crawl, and where their records go."""

import pytest

from swarm.agent.model import keys
from swarm.agent.model.placement import Placement
from swarm.web.http.request import Request

URL = "http://a.test/search?q=1"


@pytest.mark.parametrize("by", ["domain", "host", "ip", "url"])
def test_each_request_is_another_record_in_the_same_hosts_queue(by):
    requests = [
        Request(URL),
        Request(URL, headers=(("Accept", "text/csv"),)),
        Request(URL, "HEAD"),
        Request(URL, "POST"),
        Request(URL, "POST", b"a"),
        Request(URL, "POST", b"a").redirected(303, URL),
    ]
    placement = Placement("me", by)
    found = [placement.key(URL, request.packed()) for request in requests]
    assert found[0] == placement.key(URL)
    assert len(set(found)) == len(requests)
    assert len(set(map(keys.host_key, found))) == 1
    assert [Request.unpacked(URL, each.packed()) for each in requests] == requests
