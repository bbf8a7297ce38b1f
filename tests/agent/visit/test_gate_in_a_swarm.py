"""The gate holds for the swarm as a whole."""

from itertools import pairwise

import httpx
import pytest
import trio

from swarm.lab import Simulation, SyntheticWeb


def simulate(agents, spec="pages=48,hosts=12", **options):
    web = SyntheticWeb.parse(f"uniform,{spec},skew=0,links=3,size=200,robots=0")
    return Simulation(web, agents, **{"delay": 1, **options})


@pytest.mark.parametrize("key", ["domain", "ip"])
def test_rules_at_a_peers_host_are_fetched_once_and_at_its_pace(key):
    simulation = simulate(3, key=key)
    simulation.at(0, simulation.set_robots, "site0.test", [], 5)
    for number in range(1, 12):
        simulation.at(0, simulation.redirect_robots, f"site{number}.test", "site0.test")
    result = simulation.run()
    asked = [each for each in result.requests if "//site0.test/" in each.url]
    assert result.coverage == 1
    assert sum(each.url.endswith("/robots.txt") for each in asked) == 1
    assert min(b.start - a.end for a, b in pairwise(asked)) > 4.99


def test_running_peers_take_up_the_options_of_one_that_resumes():
    simulation = simulate(2, "pages=120,hosts=6", replicas=0)
    agents = set()
    make_transport = simulation.web.transport

    def transport(client):
        inner = make_transport(client)
        handle = inner.handle_async_request

        def watch(request):
            if "me.test" in request.headers["user-agent"]:
                agents.add(client)
            return handle(request)

        inner.handle_async_request = watch
        return inner

    simulation.web.transport = transport
    simulation.at(2, simulation.stop, 0)
    simulation.at(5, lambda: simulation.resume(contact="https://me.test/"))
    simulation.run()
    assert agents == {"0", "1"}


def test_running_peers_take_up_a_new_timeout_and_size_limit():
    simulation = simulate(2, "pages=120,hosts=6", replicas=0)
    make_transport = simulation.web.transport
    waited, sent = {}, {}

    class Endless(httpx.AsyncByteStream):
        def __init__(self, client):
            self.client = client

        async def __aiter__(self):
            for sent[self.client] in range(1000, 10**6, 1000):
                yield bytes(1000)

    def transport(client):
        inner = make_transport(client)
        handle = inner.handle_async_request

        async def hang_and_then_flood(request):
            started = trio.current_time()
            if started < 8 or client in sent:
                return await handle(request)
            if client in waited:
                return httpx.Response(503, stream=Endless(client))
            try:
                await trio.sleep_forever()
            finally:
                waited[client] = round(trio.current_time() - started)

        inner.handle_async_request = hang_and_then_flood
        return inner

    simulation.web.transport = transport
    simulation.at(2, simulation.stop, 0)
    simulation.at(5, lambda: simulation.resume(timeout=3, max_size=50_500))
    simulation.run()
    assert (waited, sent) == ({"0": 3, "1": 3}, {"0": 51_000, "1": 51_000})


def test_a_blocked_host_is_never_dialled_while_the_others_fail():
    simulation = simulate(2, "pages=120,hosts=6", stay=True)

    def order(action, **arguments):
        simulation.machines[0].agent.perform(action, arguments)

    simulation.at(5, lambda: order("block", on=True, host="site0.test"))
    for number in range(1, 6):
        simulation.at(7, simulation.outage, f"site{number}.test", 100, "refuse")
    simulation.at(90, order, "stop")
    late = {each.url.split("/")[2] for each in simulation.run().requests if each.start > 7}
    assert late == {f"site{number}.test" for number in range(1, 6)}
