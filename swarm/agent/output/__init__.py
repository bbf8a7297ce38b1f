"""The ways in which captures leave an agent.

    feed          to a Python program that embeds the crawler
    uploads       to object storage
    file_server   to `swarm collect`

It may import `cluster`, `state` and `model`, but not `frontier` or any room above.
"""
