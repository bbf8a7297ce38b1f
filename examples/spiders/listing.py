"""Carries each price from a shop's listing to its product's page: `python listing.py URL`."""

import json
import sys

import swarm

with swarm.crawl(sys.argv[1], follow=False) as pages:
    for page in pages:
        if page.data:
            print(json.dumps({"name": page.css("h1::text").get(), "url": page.url, **page.data}))
        for row in page.css(".product"):
            page.follow(row.css("a")[0], data={"price": row.css(".price::text").get()})
        for link in page.css("a.next"):
            page.follow(link)
