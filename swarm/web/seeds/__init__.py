"""Reads the seeds that users give, singly or as a list or spreadsheet.

    lists  what a seed is, and which cell of a row holds it
    rows   splitting a file into rows and cells

Of `swarm.web` it may import `net`, `http`, `urls` and `domains`.
"""
