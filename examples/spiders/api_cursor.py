"""Pages through a JSON API that takes a cursor by POST: `python api_cursor.py URL`."""

import json
import sys

import swarm

with swarm.crawl(swarm.Request(sys.argv[1], json={"cursor": None}), follow=False) as pages:
    for page in pages:
        for product in page.json()["products"]:
            print(json.dumps(product))
        if cursor := page.json()["next"]:
            page.follow(page.url, json={"cursor": cursor})
