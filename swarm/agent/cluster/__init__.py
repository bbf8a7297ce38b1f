"""How one agent works with its peers. It drives the algorithms of `swarm.ring` and
`swarm.exchange`.

- `joining`: founding, joining or resuming a crawl.
- `router`: sends messages to agents by name, and dispatches those that arrive.
- `gossip`: spreads the roster, heartbeats and each agent's report.
- `seeds`: gives every agent all the seed URLs, in the form that `seed_chunks` gives.
- `delivery`: sends each record to the agent that owns its partition.
- `handover`: says which partitions we may fetch in while the ring changes.
- `crossover`: fetches a slow peer's URLs here, under a lease.
- `replication`, `replica`: copy our state to peers, hold theirs, and take over from a dead one.
- `crawl_budget`: the limits on pages, bytes, depth and time for the whole swarm.
- `idle`: the rule by which one agent may say that it has nothing left to do.
- `termination`: the end of the crawl, once all agents are idle at the same time.

Within `swarm.agent`, this package may import `state`, `model` and the base modules such as
`settings` and `world`. It knows nothing of how a URL is queued or fetched.
"""
