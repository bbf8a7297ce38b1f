"""Recognises cache busters: numbers that a script adds to a query only to make the URL new.

A replayed page makes up another number than the crawl saw. Replay tools allow for that by "fuzzy
matching", which may also give page 2 for page 3. This is stricter, since it must not hide a gap.
"""

import re

# These arguments are cache busters whatever their number is. jQuery's is `_`.
_NAMES = {"_", "cb", "cachebust", "cachebuster", "nocache", "rand", "random", "rnd"}
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_MATH_RANDOM = re.compile(r"0\.[0-9]{10,}")
# A script may round the time down to the day.
_CLOCK_SECONDS = 2 * 86400


def without_busters(key: str, now: float) -> str:
    """An index key less its cache busters. `now` is when the page made the request.

    A long number counts only if it is that time, so the id of an article never does.
    """
    path, _, query = key.partition("?")
    kept = [each for each in query.split("&") if not _is_buster(each, now)]
    return f"{path}?{'&'.join(kept)}".removesuffix("?")


def _is_buster(argument: str, now: float) -> bool:
    name, _, value = argument.rpartition("=")
    if not _NUMBER.fullmatch(value):
        return False
    if name in _NAMES or _MATH_RANDOM.fullmatch(value):
        return True
    return any(abs(float(value) / unit - now) < _CLOCK_SECONDS for unit in (1, 1000))
