"""Lists a site's dead links and dead fragments, with the pages that hold each.

    python check_links.py URL

A link to another site is checked with HEAD, and nothing is followed from it.
"""

import json
import sys
from collections import defaultdict
from urllib.parse import urlsplit

import swarm

site = urlsplit(sys.argv[1]).netloc
holders = defaultdict(set)  # By URL and fragment, the pages that have that link.
moved = {}  # Where each redirect leads.
anchors = {}  # For each of the site's HTML pages, the fragments that it has.
alive = set()


def is_inside(url):
    return urlsplit(url).netloc == site


def destination(url):
    passed = set()
    while url in moved and url not in passed:
        passed.add(url)
        url = moved[url]
    return url


with swarm.crawl(
    sys.argv[1], follow=lambda link: is_inside(link.url), requisites=True, responses="all"
) as pages:
    for page in pages:
        if page.succeeded:
            alive.add(page.url)
        elif page.status in (403, 405, 501) and page.data == "HEAD":
            # The server refuses HEAD, so ask for one byte.
            page.follow(page.url, headers={"Range": "bytes=0-0"}, links=False)
        if page.succeeded and page.is_html and is_inside(page.url):
            anchors[page.url] = {"", "top", *page.xpath("//@id | //a/@name").getall()}
        for link in page.links:
            if link.kind == "redirect":
                moved[page.url] = link.url
            elif page.url in anchors:
                holders[link.url, link.fragment].add(page.url)
            if is_inside(page.url) and page.status < 400 and not is_inside(link.url):
                page.follow(link, method="HEAD", data="HEAD", links=False)

dead = {each.url: each.reason for each in pages.failures() if each.url not in alive}
for (url, fragment), held_by in sorted(holders.items()):
    end = destination(url)
    link = f"{url}#{fragment}" if fragment else url
    # A loop of redirects has no end, and any of its URLs may be the one that is listed.
    why = "redirect loop" if end in moved and end not in alive else dead.get(end)
    if not why and end in anchors and fragment not in anchors[end]:
        why = "no such fragment"
    if why:
        print(json.dumps({"link": link, "why": why, "pages": sorted(held_by)}))
