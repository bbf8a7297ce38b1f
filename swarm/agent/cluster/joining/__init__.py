"""How a starting agent enters its swarm, and how the swarm decides to admit it.

- `remembered`: how a run's options combine with those that the crawl has.
- `bootstrap`: founds, joins or resumes a crawl.
- `join`, `seed_nodes`: find the swarm at the addresses of `--join`.
- `lineage`: notices a folder that comes from a backup, or is a copy of a running agent's.

Of `cluster` it imports only `router`. It may import the rooms below, such as `state` and `model`.
"""
