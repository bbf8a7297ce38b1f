"""The twin of examples/spiders/listing.py."""

import os

import scrapy


class Listing(scrapy.Spider):
    name = "listing"
    start_urls = os.environ["ARGUMENTS"].split()

    def parse(self, response):
        for row in response.css(".product"):
            price = row.css(".price::text").get()
            yield response.follow(row.css("a")[0], self.product, cb_kwargs={"price": price})
        yield from response.follow_all(css="a.next")

    def product(self, response, price):
        yield {"name": response.css("h1::text").get(), "url": response.url, "price": price}
