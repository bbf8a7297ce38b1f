"""Which requests are the same to the crawl, and where their records go."""

import pytest

from swarm.agent.model import keys
from swarm.agent.model.placement import Placement
from swarm.agent.visit.request import Request

URL = "http://a.test/search?q=1"


@pytest.mark.parametrize("by", ["domain", "host", "ip", "url"])
def test_a_plain_get_has_the_key_of_its_url(by):
    placement = Placement("me", by)
    request = Request(URL, headers=(("Accept", "text/csv"),), data=b"\x01")
    assert request.key(placement) == placement.key(URL)


def test_another_method_or_body_is_another_record_in_the_same_hosts_queue():
    requests = [
        Request(URL),
        Request(URL, "HEAD"),
        Request(URL, "POST"),
        Request(URL, "POST", b"a"),
    ]
    found = {request.key(Placement("me", "domain")) for request in requests}
    assert len(found) == len(requests)
    assert len(set(map(keys.host_key, found))) == 1
