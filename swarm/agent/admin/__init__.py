"""What the user can ask of an agent, and what it tells of itself.

    commands     the table of commands, which a running and a stopped agent both answer
    orders       the commands that change the crawl: pause, stop, block, exclude, delay and add
    outcomes     what became of each URL, and `why` explains one of them
    hosts        the view by host
    server       receives commands over the bus
    stopped      opens the folder of an agent that is not running
    metrics      measures this agent's rates, and its busiest and stalled hosts
    reporter     gives gossip this agent's report, part of which is defined in `report`
    statistics   adds up all the agents' reports, and `totals` their tallies
    progress     how near the crawl is to a limit
    steady_clock a wall clock that ignores brief jumps

It may import `visit` and every room below that, but not `upkeep` or the agent's top level.
"""
