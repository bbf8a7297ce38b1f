from swarm.agent.settings import Setup
from swarm.api.folder import Folder
from swarm.api.job import plan
from swarm.api.runner.plan import Seating


def test_the_agents_of_one_command_divide_its_bandwidth(tmp_path):
    job = plan("a.test", (), {"max_bandwidth": "1MB"})
    seating = Seating(job, Setup(agents=4), Folder(tmp_path, create=True), "")
    shares = [seating.order(seat).launch.options["max_bandwidth"] for seat in seating.seats]
    assert shares == [250_000] * 4
