"""Takes turns among proxies, and tries again after a captcha: `python proxies.py URL PROXY...`."""

import json
import sys
from collections import deque

import httpx

import swarm
from swarm.web.transport import Transport


class Rotation(httpx.AsyncBaseTransport):
    def __init__(self, proxies):
        self.transports = deque(Transport(proxy=proxy) for proxy in proxies)

    async def handle_async_request(self, request):
        self.transports.rotate()
        return await self.transports[0].handle_async_request(request)


options = {"transport": Rotation(sys.argv[2:]), "accept": lambda page: "captcha" not in page.text}
with swarm.crawl(sys.argv[1], follow=False, **options) as pages:
    for page in pages:
        for name in page.css("h1::text").getall():
            print(json.dumps({"name": name, "url": page.url}))
        for link in page.css(".product a, a.next"):
            page.follow(link)
