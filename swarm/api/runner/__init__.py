"""Starts the agents of one crawl folder, restarts those that die, and gathers their pages.

From the top down:

    engine       one run of a folder, from taking its lock to the final statistics
    supervisor   keeps an agent running in each slot
    plan         decides which slots there are, and what each agent is started with
    inbox        the pages that wait for the caller's program
    process      an agent in a child process, as the parent sees it
    worker       the main program of such a child
    local        an agent in this process, and the interface that it shares with a child
    pipe         messages between parent and child

A lone agent runs in the caller's process. If there are several, each has a child process.

It may import the agent's facade and `job`, `folder` and `urls`, but not `swarm.api.client`.
"""
