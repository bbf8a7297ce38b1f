"""Deterministic simulation: real agents in virtual time, with faults from a script.

    simulation  `Simulation`, the way in: the faults that a script can name
    chaos       random scripts, one for each seed
    runner      plays the script, in the `virtual` time of trio
    machine     one agent's computer, with its `disk` and its `crash_points`
    network     the paths between the agents
    sites       outages and changes of robots.txt, which agents meet through the `transport`
    checker     watches the invariants
    policies    checks the policies that a researcher tries, and hands them to the agents
    result      what a run did

It may import `lab.synthetic` and the agent, but not `lab.bench`.
"""
