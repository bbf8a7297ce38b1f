"""The ways in which captures leave an agent.

    feed          to a Python program that embeds the crawler
    uploads       to object storage
    file_server   to `swarm collect`
    provenance    what each WARC file is called, and what it says of the crawl that made it
    notes         what the archive is told beside the captures

It may import `cluster`, `state` and `model`, but not `frontier` or any room above.
"""
