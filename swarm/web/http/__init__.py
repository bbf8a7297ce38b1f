"""HTTP responses as bytes. Nothing here touches the network.

    request   `Request`, its fingerprint, and what of it is secret
    response  `Response` and `Failure`, the two results of a fetch
    failures  what went wrong, whose fault it is, and whether to try again
    head      the status line and headers
    parser    where a head and a body end
    chunked   the chunked transfer coding
    codings   gzip, deflate, brotli and zstd
    spool     a body's bytes, in memory or in a temporary file

Of `swarm.web` it may import `urls` and `domains`.
"""
