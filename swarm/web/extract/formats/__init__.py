"""The link extractors, one module for each format.

    page        HTML and SVG, with the tags that need a closer look in `tags`
    stylesheet  CSS
    script      JavaScript
    data        JSON
    manifest    a web application's manifest
    feed        RSS and Atom, and the style sheets of any XML
    hls, dash   the playlists of adaptive streams

Each has a function `read(source, found)`, which adds the references in a `Source` to a
`References`. It takes time in proportion to the body, and gives what it can read of a faulty one.
`swarm.web.extract.links` chooses among them.

The `Source` is defined in `source`, and `guesses` says whether a string looks like a URL.
They import the readers and tokenizers of `swarm.web.extract`, but not `links`.
"""
