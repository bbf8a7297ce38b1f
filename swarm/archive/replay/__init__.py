"""Opens archived pages in the browser, from the archive alone, and finds what each lacks.

views     the result as lines, as JSON and as an HTML report
check     opens the pages, and gathers their gaps; start here
lookup    answers a page's request as a replay tool would, or says why it cannot
busters   tells a URL that differs from an archived one only by a cache-busting number

It may import `collection` and all below it, but not `export`, `profiling` or `search`.
"""
