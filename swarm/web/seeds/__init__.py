"""Reads the seeds that users give, singly or as a list or spreadsheet.

    lists      what a seed is, and which cell of a row holds it
    rows       splitting a file into rows and cells
    bookmarks  going on in a list from where an earlier run got to
    bare       a seed typed with no scheme, which is tried over https and then over http

Of `swarm.web` it may import `net`, `http`, `urls` and `domains`.
"""
