"""How much does a crash cost, with a replica and without? Real agents, in virtual time.

python examples/experiment.py
"""

from swarm.lab import Simulation, SyntheticWeb

print("replicas  coverage  repeats  seconds to 99%")
for replicas in (0, 1):
    web = SyntheticWeb.parse("powerlaw,pages=200,hosts=20,seed=1")
    simulation = Simulation(web, agents=4, seed=7, delay=0.2, replicas=replicas, loss=0.02)
    simulation.at(3, simulation.crash, web.host(0))  # The owner of the largest host,
    simulation.at(60, simulation.restart, web.host(0))  # which is away for most of a minute.
    result = simulation.run()
    print(f"{replicas:8}  {result.coverage:8.3f}  {result.repeats:7}  {result.time_to(0.99):14.1f}")
