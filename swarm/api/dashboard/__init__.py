"""A read-only page and Prometheus metrics, from a process that is no member of the swarm.

`server` polls the swarm and runs the HTTP server, `site` answers its requests, `board` keeps the
last status, the worst hosts and the charts' history, and `metrics` writes for Prometheus.

It may import the rest of `swarm.api`, none of which imports it: its libraries are optional.
"""
