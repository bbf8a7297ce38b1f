"""The frontier: which URLs belong to the crawl, and which of them may be fetched next.

    scope           the rules that say whether a URL belongs to the crawl
    discovery       turns links, redirects and sitemap entries into records
    dropped         the count and the sample of links that are not followed
    seen            the seen cache, which makes a repeated link cheap
    queue           chooses the next host and its next URL
    host            what we know of one host: its delay, its gap and its snooze
    health          whether a failed request is the fault of the host or of the URL
    patience        how long the crawl waits for hosts that are away
    politeness      how long a host and an address rest, given the rest of the swarm
    domain_budget   the pages and bytes that one domain may use
    actions         the rule that parks links which edit, sort or log out
    traps           the defence against crawler traps

Nothing here touches the web. These modules may import `cluster`, `state` and `model`, and not
`visit`, `output`, `upkeep` or `admin`.
"""
