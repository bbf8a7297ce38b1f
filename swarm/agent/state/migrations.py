"""The steps that bring the state of an earlier release up to this one's format.

To change what is stored, add a `Migration` to the end of `MIGRATIONS`. That raises `FORMAT`, and
`Store` takes the steps that a folder lacks as it opens it. Never edit a step that is released. One
step that rewrites nothing covers all the new fields of a release.

    Migration("Records have a request method.")
    Migration("robots.txt files are compressed.", table="robots", rewrite=_compressed)

The first rewrites nothing, since a new field has a default (see `model.stored`). It only makes
older releases refuse the folder. A step that does rewrite commits its place with each page of rows,
so after a kill it goes on from there, and no row is rewritten twice.
"""

from collections.abc import Callable
from typing import NamedTuple

FIRST_FORMAT = 1


class Migration(NamedTuple):
    """The step from one format to the next."""

    summary: str
    table: str = ""  # The stored name of the table whose rows change, if any do.
    # Takes a row's key and value. Gives its new value, or None to delete it.
    rewrite: Callable[[bytes, bytes], bytes | None] | None = None


MIGRATIONS: tuple[Migration, ...] = (
    Migration("Records, hosts, seeds and the roster have new fields, each with a default."),
    Migration("Records are indexed by host, which `HostIndex.build` does for the earlier ones."),
    Migration("The tables are in a journal and runs. `store` copies them there, out of LMDB."),
)

FORMAT = FIRST_FORMAT + len(MIGRATIONS)
