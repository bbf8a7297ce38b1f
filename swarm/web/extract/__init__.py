"""Reads what a response says: its links, its text, or its rules for crawlers.

    links     every URL that a response leads to, found by the extractors in `formats`
    references  collects what they find and resolves it; `memo` spares them what they have read
    anchors   a link as a program sees it, with its text, `rel` and fragment
    html      the HTML tokenizer, for a page's text and for every attribute of a tag
    css       URLs in style sheets
    scripted  signs that a page needs its scripts, and the routes that they serve
    headers   URLs and robots directives in headers and attributes
    text      a body as decoded source, or as the text that a reader sees
    robots    the robots.txt parser and matcher
    sitemaps  sitemaps and feeds, read with the tokenizer in `xml`
    actions   signs that a link edits, sorts or logs out, and leads to no content
    traps     signs of a crawler trap, and the fingerprint that finds near-duplicates

Of `swarm.web` it may import `net`, `http`, `urls` and `domains`.
"""
