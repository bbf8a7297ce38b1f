"""Runs and controls agents for a Python program or for the command line.

From the top down, each layer imports only those below it:

    dashboard/      a live page and Prometheus metrics
    crawl, swarm    the entry points `swarm.crawl()` and `swarm.Swarm`
    pages           what a program iterates over while a crawl runs
    runner/         starts and supervises the agents of one crawl folder
    client/         talks to a swarm from outside; it and `runner` do not import each other
    job, folder     what the caller asked for, and the crawl folder with its lock
    options, urls, portal
                    parsing of option values, the list of outcomes, and trio for blocking callers

Of `swarm.agent`, this package imports the facade and the plain declarations in `settings`, `units`,
`launch` and `world`. It never sees an agent's records, tables or key layouts.
"""
