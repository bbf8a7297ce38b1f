"""What `swarm bench` runs: trials of modes and swarm sizes, their measures, and the report.

    sweeps     a trial for each combination of values, and running them all
    axes       what a sweep can vary
    trials     one crawl, simulated or on real processes
    scenarios  what the network does during a trial
    processes  a trial on real processes
    workers    the process pool
    measures   what is measured of a trial
    report     the HTML report, made of `tables` and `plots`

It is the top of the lab, and may import `lab.sim`, `lab.synthetic` and the agent.
"""
