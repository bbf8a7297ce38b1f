"""Deterministic simulation: real agents in virtual time, with faults from a script.

Start at `simulation`. It runs each agent on a `machine`, with a simulated `disk` and `network`,
while the `checker` watches the invariants. `chaos` draws random scripts of faults.
It may import `lab.synthetic` and the agent, but not `lab.bench`.
"""
