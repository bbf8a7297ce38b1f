"""Runs and controls agents for a Python program or for the command line.

From the top down, each layer imports only those below it:

    dashboard/      a live page and Prometheus metrics
    keywords        `swarm.crawl()`, with its signature and its help
    crawl, swarm    the `with` block that it returns, and `swarm.Swarm`
    pages, following
                    what a program iterates over while a crawl runs, and `page.follow`
    runner/         starts and supervises the agents of one crawl folder
    client/         talks to a swarm from outside; it and `runner` do not import each other
    job, folder     what the caller asked for, and the crawl folder with its lock
    seed_lists, spool
                    files, pipes and iterables of seeds, on their way to the agent that reads them
    request, cookies
                    `swarm.Request` and `cookies=`, in the form that agents take
    options, urls, portal
                    parsing of option values, the list of outcomes, and trio for blocking callers

Of `swarm.agent`, this package imports the facade and the plain declarations in `settings`, `units`,
`launch` and `world`. It never sees an agent's records, tables or key layouts.
"""
