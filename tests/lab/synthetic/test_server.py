import http.client
import pickle
import socket
from ipaddress import ip_address

import httpx
import pytest

from swarm.lab.synthetic.web import SyntheticWeb
from swarm.web.urls import split
from tests.support.webs import crawl


async def test_a_real_client_gets_the_true_set():
    web = SyntheticWeb.parse("pages=80,hosts=6,latency=0,robots=0.5,disallowed=0.2,farm_pages=5")
    with web.serve() as served:
        options = {"headers": {"user-agent": "me"}, "trust_env": False, "verify": False}
        async with httpx.AsyncClient(**options) as client:
            depths, _ = await crawl(client, served.seeds)
    assert depths == served.depths
    assert len(served.reachable) == len(web.reachable) < 85
    hosts = {ip_address(split(url)[1]) for url in depths}
    assert len(hosts) == 7
    assert all(host.is_loopback for host in hosts)
    pages = [visit for visit in served.log if not visit.url.endswith("robots.txt")]
    assert [(visit.url, visit.client, visit.status) for visit in pages] == [
        (url, "me", 200) for url in depths
    ]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((str(min(hosts)), served.port))


async def test_names_resolve_differently_for_each_agent_and_connections_are_kept():
    web = SyntheticWeb.parse("pages=50,hosts=3,latency=0.01,spread=0")
    with web.serve(names=True) as served:
        resolvers = [pickle.loads(pickle.dumps(served.resolver(view))) for view in range(8)]
        addresses = {(await resolve("site1.test"))[0] for resolve in resolvers}
        assert len(addresses) == 8
        host = {"Host": f"site1.test:{served.port}"}
        connection = http.client.HTTPConnection(max(addresses), served.port)

        def ask(method, headers):
            connection.request(method, "/", headers=headers)
            answer = connection.getresponse()
            return answer.status, answer.getheader("etag"), len(answer.read())

        _, tag, size = ask("GET", host)
        kept = connection.sock
        assert size > 1000
        assert ask("HEAD", host) == (200, tag, 0)
        assert ask("GET", host | {"If-None-Match": tag}) == (304, tag, 0)
        assert connection.sock is kept
        assert ask("GET", {"Host": "other.test"})[0] == 400
    assert {visit.url for visit in served.log} == {served.seeds[1]}
    assert all(visit.end - visit.start >= 0.01 for visit in served.log)


def test_a_dropped_request_closes_its_connection_and_a_retry_succeeds():
    web = SyntheticWeb.parse("pages=20,hosts=1,latency=0,errors=1")
    with web.serve() as served, httpx.Client(trust_env=False, verify=False) as client:
        for url in served.depths:
            with pytest.raises(httpx.HTTPError):
                client.get(url).raise_for_status()
            assert client.get(url).status_code == 200
    assert {visit.status for visit in served.log} == {0, 200, 500, 503}
