"""What agents say to each other, and the message bus that carries it.

The protocol, which does no I/O and is driven by `swarm.agent.cluster`:

- `messages`: every message, and its form on the wire.
- `outbox`: which records to send a peer next, and when to send them again.
- `answers`: the acknowledgements that wait to ride on a batch.
- `streams`: what `outbox` does, for commits on their way to a replica.
- `modes`: when to fetch a slow peer's URLs in place of sending them (cross-over).
- `leases`: the permission to do so, which keeps the swarm polite.

The message bus:

- `bus`: its interface, which the simulator implements too.
- `zeromq`, `dialling`: the real one's listening and sending halves.
- `endpoints`, `secret`: addresses, and the keys that keep strangers out.
- `keyring`: the keys under which the credentials in a program's requests are stored and sent.

This package may import `swarm.ring`, `swarm.codec`, `swarm.userfiles` and `swarm.errors`. It knows
nothing of the web or the archive.
"""
