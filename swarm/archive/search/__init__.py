"""Ranked full-text search over an archive.

`searcher` keeps the index, `query` parses what the user typed, and `pdf` extracts text.
`folding` makes case and accents irrelevant to a match.
It may import `collection` and all below it, but not `export` or `profiling`.
"""

from swarm.archive.search.searcher import Searcher

__all__ = ["Searcher"]
