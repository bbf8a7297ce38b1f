"""A naive crawler that shares nothing with the synthetic web's own idea of its links."""

from collections import deque
from urllib.parse import urljoin, urlsplit
from urllib.robotparser import RobotFileParser

import lxml.html


async def crawl(client, seeds):
    """The depth of each page that robots.txt allows, and the response for it."""
    depths, responses, robots = {}, {}, {}
    seen, queue = set(seeds), deque((seed, 0) for seed in seeds)
    while queue:
        url, depth = queue.popleft()
        site = urlsplit(url)[:2]
        if site not in robots:
            answer = await client.get(urljoin(url, "/robots.txt"))
            robots[site] = RobotFileParser()
            robots[site].parse(answer.text.splitlines() if answer.is_success else [])
        if not robots[site].can_fetch("swarm", url):
            continue
        response = await client.get(url)
        if not response.is_success:
            continue
        depths[url], responses[url] = depth, response
        if response.headers["content-type"].startswith("text/html"):
            for reference in lxml.html.fromstring(response.content).xpath("//a/@href"):
                if (link := urljoin(url, reference)) not in seen:
                    seen.add(link)
                    queue.append((link, depth + 1))
    return depths, responses
