"""The swarm's distributed algorithms: who is a member, who owns what, and when the work is over.

- `roster`: the replicated map that all agents share (a CRDT).
- `membership`: which agents are on the ring, as read from the roster.
- `partitions`: which agent owns each partition (consistent hashing).
- `failure_detector`: which agents are alive (gossip failure detection).
- `balance`: when an overloaded agent gives up partitions.
- `escrow`: how agents share the crawl budget (escrow).
- `waves`: when all agents are idle at once (two-wave termination detection).

Nothing here does I/O or reads a clock: the caller passes `now`, and `swarm.agent` does the sending.
This package may import only `swarm.codec`.
"""
