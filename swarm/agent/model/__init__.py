"""The crawl's data, and the rules over it that need no I/O.

records     what we know of a URL, a host or a domain, and how two copies merge
undecided   links that wait for the rest of a seed list
history     what a URL's earlier visits found
reasons     why a URL was parked or failed
unfinished  why a crawl ended with work left
keys        the layout of every stored key
stored      the form of records on disk
wire        their form between agents
checks      what a peer's record must satisfy
placement   which partition a URL belongs to
sites       the site and the folder of a URL, by which seeds set the scope
opic        how important a page is
priority    the order of fetching
revisit     when a continuous crawl fetches a page again

Of the rest of `swarm.agent`, these modules import only the settings. They may use `swarm.ring`
and `swarm.web`.
"""
