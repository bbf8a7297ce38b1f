"""A page as a program reads it, whether it comes from a running crawl or from an archive.

page        `Page` itself, with what is parsed from the content
fetched     its base class: the head, status and content
links       the list in `page.links`
headers     the mapping in `page.headers`
markdown    a page's main content; it and `language` need the `corpus` extra
language    the language of a text

Of the archive, it may import only `warc`, `storage`, `report` and `extras`.
"""
