"""The twin of examples/spiders/api_cursor.py."""

import os

import scrapy


class ApiCursor(scrapy.Spider):
    name = "api_cursor"

    async def start(self):
        yield scrapy.http.JsonRequest(os.environ["ARGUMENTS"], data={"cursor": None})

    def parse(self, response):
        yield from response.json()["products"]
        if cursor := response.json()["next"]:
            yield scrapy.http.JsonRequest(response.url, data={"cursor": cursor})
