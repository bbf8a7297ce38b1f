"""The twin of examples/spiders/login.py."""

import os

import scrapy


class Login(scrapy.Spider):
    name = "login"
    start_urls = os.environ["ARGUMENTS"].split()[:1]

    def parse(self, response):
        user, password = os.environ["ACCOUNT"].split(":")
        fields = {"user": user, "password": password}
        yield scrapy.FormRequest.from_response(response, formdata=fields, callback=self.orders)

    def orders(self, response):
        for order in response.css(".order::text").getall():
            yield {"order": order}
        yield from response.follow_all(css="a.next", callback=self.orders)
