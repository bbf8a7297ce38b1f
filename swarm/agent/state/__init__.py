"""An agent's durable state.

crawldb      the crawl database: the records of URLs, hosts and domains
tables       its smaller tables, such as the seeds, the robots.txt files and the replicas
counters     the totals that are kept with it, and `host_index` has them by host
shared       the settings and decisions that all agents share
commit       group commit, which makes the state and the archive durable together
store        the tables underneath them all, and the lock on the folder
lsm/         how tables are kept on disk: a journal, checkpoints and sorted runs
migrations   how the state of an earlier release is brought up to date

Only this package touches the store's tables. Any part may keep a single named value of its own in
`store.local`. Of the rest of `swarm.agent`, these modules import `model`, the settings and the
timers.
"""
