"""Logs in by a form, and reads the orders: `ACCOUNT=user:password python login.py LOGIN_URL URL`.

Swarm fills in the form with its hidden fields, and logs in again after a restart or a lapse.
"""

import json
import os
import sys

import swarm

with swarm.crawl(sys.argv[2], login=sys.argv[1], auth=os.environ["ACCOUNT"], follow=False) as pages:
    for page in pages:
        for order in page.css(".order::text").getall():
            print(json.dumps({"order": order}))
        for link in page.css("a.next"):
            page.follow(link)
