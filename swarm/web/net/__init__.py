"""Which address to dial for a host.

    dns    the resolver and its cache
    guard  the address guard, which keeps a crawl out of private networks

Of `swarm.web` it may import `http`, `urls` and `domains`.
"""
