"""Visits: all that happens to a URL between leaving the frontier and being marked as done.

Start with `visit`, the object that carries a fetch, and `chain`, which lists its steps.

    dispatcher      starts a visit for each host lease that the limits allow
    preconditions   the steps that decide whether a URL may be asked for now
    pinning         under the `ip` key, settles which partition a domain lives in
    robots_cache    fetches and keeps each origin's robots.txt
    gate            the one way to the web, with requests to other hosts and logins
    canary          asks a failing host for a page that it has served, before a URL is given up
    silence         keeps an outage of our own network from failing hosts that we have not reached
    cohort          has the visits whose responses have arrived take their steps together
    changes         tells a page that says something new from one whose bytes alone have changed
    extract         reads a response for its links
    capture         writes a response into the archive
    outcome         writes what became of the URL into the crawl database
    redirects       tells a redirect loop from a site that sets a cookie

These modules may import `frontier`, `output`, `cluster`, `state` and `model`, and not `upkeep` or
`admin`.
"""
