"""Counts, sizes and times as people write them."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from swarm.errors import UsageError

_NUMBER = r"(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(?:e[+-]?\d{1,2})?"
_AMOUNT = re.compile(rf"\+?({_NUMBER}) *([a-z]*)[ ]*")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[, '\xa0\u202f]\d{3})+")
# One in English and a thousand in German.
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}\.\d{3}")

_COUNTS = {"": 1, "k": 10**3, "m": 10**6}
_SIZES = {"": 1, "b": 1, "bytes": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in [("", 1000), ("b", 1000), ("ib", 1024)]
}
_TIMES = {"": 1, "ms": Fraction(1, 1000)} | {
    name: seconds
    for names, seconds in [
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86_400),
        ("w week weeks", 604_800),
    ]
    for name in names.split()
}
# By an option's metavar: its units, and what to ask for.
UNITS: dict[str, tuple[Mapping[str, Any], str]] = {
    "N": (_COUNTS, "a whole number such as 5000 or 1e6"),
    "SIZE": (_SIZES, "a size such as 500MB or 1.5GiB"),
    "SECONDS": (_TIMES, "a time such as 0.5, 200ms, 10m or 1h30m"),
    "W": ({"": 1}, "a number such as 2 or 0.5"),
}


def quantity(text: str, metavar: str, whole: bool) -> int | float | None:
    """`text` is in lower case. None if it is no such quantity, or could be either of two."""
    units, plain = UNITS[metavar][0], text.replace("_", "")
    if whole and _GROUPED.fullmatch(plain):
        plain = re.sub(r"\D", "", plain)
    parts, end = [], 0
    while (part := _AMOUNT.match(plain, end)) and part[2] in units:
        parts.append(part)
        end = part.end()
    single = len(parts) == 1 or (metavar == "SECONDS" and all(part[2] for part in parts))
    if parts and end == len(plain) and single and not (whole and _AMBIGUOUS.fullmatch(plain)):
        total = sum(Fraction(part[1]) * units[part[2]] for part in parts)
        if not whole:
            return float(total)
        if metavar == "SIZE" or total == int(total):
            return int(total)
    return None


def seconds_in(value: float | str, name: str) -> float:
    """A time such as `90` or `2m`. The error for anything else calls it `name`."""
    seconds = quantity(str(value).strip().lower(), "SECONDS", whole=False)
    if seconds is None:
        raise UsageError(f"{name} takes {UNITS['SECONDS'][1]}, not {value!r}")
    return seconds
