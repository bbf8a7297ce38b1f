"""The admin client: inspects and commands a swarm from a process that is no agent.

    stop          stops a swarm, and delivers the order to agents that were away
    orders        finds out which agents have yet to hear an order
    why           explains what became of one URL
    hosts         adds up what the agents know of each host
    collect       copies every agent's WARC files into one folder
    session       connects to a running agent, or opens a stopped crawl's folder
    file_client   reads one agent's files, for `collect`
    rpc           sends requests to an agent and waits for its replies

It may import the agent's facade and `folder`, `urls` and `portal`, but not `swarm.api.runner`.
"""
