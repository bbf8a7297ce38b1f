"""The twin of examples/spiders/proxies.py."""

import os
from itertools import cycle

import scrapy
from scrapy.downloadermiddlewares.retry import get_retry_request

URL, *PROXIES = os.environ["ARGUMENTS"].split()


class Rotation:
    proxies = cycle(PROXIES)

    def process_request(self, request):
        request.meta["proxy"] = next(self.proxies)


class Proxies(scrapy.Spider):
    name = "proxies"
    start_urls = (URL,)
    custom_settings = {"DOWNLOADER_MIDDLEWARES": {Rotation: 100}}  # noqa: RUF012

    def parse(self, response):
        if "captcha" in response.text:
            yield get_retry_request(response.request, spider=self)
        for name in response.css("h1::text").getall():
            yield {"name": name, "url": response.url}
        yield from response.follow_all(css=".product a, a.next")
