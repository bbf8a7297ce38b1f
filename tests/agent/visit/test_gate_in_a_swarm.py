"""The gate holds for the swarm as a whole."""

from itertools import pairwise

import pytest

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
