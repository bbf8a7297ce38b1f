"""Makes one HTTP request. Politeness, robots.txt, redirects and retries are the caller's job.

    fetcher        `Fetcher`, the way in: deadlines, the size cap, cookies and bandwidth
    options        `FetchOptions`, and how users write headers, logins and cookie files
    request        the request's head, as sent and as archived
    cookies        the cookie jar
    download       hashing and spooling a body, and how long it may take
    bandwidth      the rate limit
    backend        the protocol between `Fetcher` and an HTTP client
    httpx_backend  the backend for any httpx transport
    http1          the default backend: our HTTP/1.1 client, built on the next four
    pool           idle connections
    proxies        which proxy serves a URL
    streams        TCP and TLS
    trust          which TLS servers are accepted

Of `swarm.web` it may import `net`, `http`, `urls` and `domains`.
"""
