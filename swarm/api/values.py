"""Reads an option's value as people write it, on a command line, in a file or in Python."""

import os
import re
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any, get_args

from swarm.agent.settings import EVERY_OPTION, TYPES, check, flag
from swarm.errors import UsageError, nearest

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
    ]
    for name in names.split()
}
_UNITS: dict[str, tuple[Mapping[str, Any], str]] = {
    "N": (_COUNTS, "a whole number such as 5000 or 1e6"),
    "SIZE": (_SIZES, "a size such as 500MB or 1.5GiB"),
    "SECONDS": (_TIMES, "a time such as 0.5, 200ms, 10m or 1h30m"),
    "W": ({"": 1}, "a number such as 2 or 0.5"),
}
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_PAIRED_BY = {"warcinfo": "=", "header": ": "}


def is_repeatable(name: str) -> bool:
    return bool(TYPES[name] == tuple[str, ...])


def read_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Each option's value in the form that agents take. Raises `UsageError`."""
    for name in given.keys() - EVERY_OPTION.keys():
        guess = nearest(name, EVERY_OPTION)
        raise UsageError(f"there is no option {name!r}" + (f": try {guess!r}" if guess else ""))
    return {name: check(name, _read(name, value)) for name, value in given.items()}


def _read(name: str, value: Any) -> Any:
    option, kind = EVERY_OPTION[name], TYPES[name]
    kinds = get_args(kind) or (kind,)
    if is_repeatable(name):
        return _several(name, value)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, float) and int in kinds and value.is_integer():
        return int(value)
    if not isinstance(value, str):
        return value
    word = value.strip().lower()
    if option.metavar in ("FILE", "DIR"):
        return os.path.expanduser(value)  # noqa: PTH111 (Path's raises for an unknown user.)
    if kind is bool:
        return _TRUTHS.get(word, value)
    if option.metavar in _UNITS:
        if word == "none" and type(None) in kinds:
            return None
        return _quantity(name, word, whole=int in kinds)
    return word if option.choices else value


def _several(name: str, value: Any) -> Any:
    if value is None or isinstance(value, str):
        value = [value or ""]
    elif isinstance(value, Mapping) and name in _PAIRED_BY:
        value = [f"{key}{_PAIRED_BY[name]}{text}" for key, text in value.items()]
    if not isinstance(value, list | tuple | set | frozenset):
        return value
    # An empty one is how a resumed crawl is rid of a filter.
    items = [item for item in value if item != ""]
    return tuple(sorted(items, key=str) if isinstance(value, set | frozenset) else items)


def _quantity(name: str, text: str, whole: bool) -> int | float:
    metavar = EVERY_OPTION[name].metavar
    units, wanted = _UNITS[metavar]
    plain = text.replace("_", "").removesuffix("/s" if name == "max_bandwidth" else "")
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
    raise UsageError(f"{flag(name)} takes {wanted}, not {text[:40]!r}")


def absolute(path: str) -> str:
    """For a path that outlasts the working folder."""
    return str(Path(path).absolute())
