"""Rendering: the second step of a page that may need its scripts, after it has been archived.

    backlog     works off the pages that are owed a rendering; start here
    renderer    takes one page through the browser
    policy      which pages are owed one, under `--render`
    sampler     decides by measurement which pages are worth it
    loader      answers the requests of one page in the browser
    resources   gets what a page asks for into the archive, at whichever agent owns it
    captures    reads a capture from our own files or a peer's
    findings    adds what a rendering has found to the crawl, and tells what was new
    outcome     writes the outcome to the archive, the page's record and the feed

The browser has no network. All that a page asks for is an ordinary URL of the crawl, so robots.txt,
the gaps, the address guard and the commit order hold for it as for any other.

It may import `visit` and every room below that, but not `admin` or `upkeep`.
"""
