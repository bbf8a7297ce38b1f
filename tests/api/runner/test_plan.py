from swarm.agent.settings import Setup
from swarm.api.folder import Folder
from swarm.api.job import make_job
from swarm.api.runner.plan import LaunchPlan
from swarm.exchange.keyring import Keyring


def test_the_agents_of_one_command_divide_its_bandwidth(tmp_path):
    job = make_job("a.test", (), {"max_bandwidth": "1MB"})
    plan = LaunchPlan(job, Setup(agents=4), Folder(tmp_path, create=True), "", Keyring())
    shares = [plan.spec_for(slot).launch.options["max_bandwidth"] for slot in plan.slots]
    assert shares == [250_000] * 4
