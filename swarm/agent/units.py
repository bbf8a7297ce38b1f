"""Reads counts, sizes and times as people write them: `5,000`, `1.5GiB`, `1h30m`."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from swarm.errors import UsageError

_NUMBER = r"(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(?:e[+-]?\d{1,2})?"
_AMOUNT = re.compile(rf"\+?({_NUMBER}) *([a-z]*)[ ]*")
# Digits in groups of three, such as 1,000,000.
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[, '\xa0\u202f]\d{3})+")
# `1.000` is one in English and a thousand in German.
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
# By an option's metavar: its units, and the words with which an error asks for it.
UNITS: dict[str, tuple[Mapping[str, Any], str]] = {
    "N": (_COUNTS, "a whole number such as 5000 or 1e6"),
    "SIZE": (_SIZES, "a size such as 500MB or 1.5GiB"),
    "SECONDS": (_TIMES, "a time such as 0.5, 200ms, 10m or 1h30m"),
    "W": ({"": 1}, "a number such as 2 or 0.5"),
}


def quantity(text: str, metavar: str, whole: bool) -> int | float | None:
    """Reads lower-case text such as `1.5gib` or `1h30m`, in the units of that metavar.

    Returns None if the text is no such quantity, or could mean either of two. If `whole` is true
    the result is an integer: a size is rounded down, and any other fraction is refused.
    """
    units, _ = UNITS[metavar]
    text = text.replace("_", "")
    if whole and _AMBIGUOUS.fullmatch(text):
        return None
    if whole and _GROUPED.fullmatch(text):
        text = re.sub(r"\D", "", text)

    terms: list[tuple[str, str]] = []  # Each is a number and its unit.
    end = 0
    while (term := _AMOUNT.match(text, end)) and term[2] in units:
        terms.append((term[1], term[2]))
        end = term.end()
    if not terms or end != len(text):
        return None
    # Only a time may have several terms, and then each needs its unit.
    if len(terms) > 1 and not (metavar == "SECONDS" and all(unit for _, unit in terms)):
        return None

    total = sum(Fraction(number) * units[unit] for number, unit in terms)
    if not whole:
        return float(total)
    if metavar == "SIZE" or total == int(total):
        return int(total)
    return None


def seconds_in(value: float | str, name: str) -> float:
    """Reads a time such as `90` or `2m`. The error for anything else calls it `name`."""
    seconds = quantity(str(value).strip().lower(), "SECONDS", whole=False)
    if seconds is None:
        raise UsageError(f"{name} takes {UNITS['SECONDS'][1]}, not {value!r}")
    return seconds
