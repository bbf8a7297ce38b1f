"""A read-only page and Prometheus metrics, from a process that is no member of the swarm."""
