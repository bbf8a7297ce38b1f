"""A generated web to crawl, whose every page and link is known. See docs/synthetic-web.md.

    web        `SyntheticWeb`, the way in: a resolver and a transport, and the facts about the web
    spec       `WebSpec`, the parameters that a web is made from
    server     the same web over real HTTP on loopback
    responder  the response to each request
    graphs     generated link graphs; `graphfile` reads a user's own, and `farm` adds a link farm
    bodies     HTML, PDF and PNG bytes
    changes    when each page changes
    truth      the ground truth: reachable pages and PageRank
    chance     repeatable randomness

It may import `swarm.web`, but neither `lab.sim` nor `lab.bench`.
"""
