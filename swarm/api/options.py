"""Reads an option's value as people write it, on a command line, in a file or in Python."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from swarm.agent import CLEAR, FILTERS
from swarm.agent.settings import EVERY_OPTION, TYPES, check, flag
from swarm.agent.units import UNITS, quantity
from swarm.errors import UsageError, nearest

_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# These options may be given as a mapping, whose keys and values are then joined by this text.
_PAIRED_BY = {"warcinfo": "=", "header": ": ", "every": "="}


def as_keywords(text: str) -> str:
    """Rewrites the flags that a message names as keywords: `--max-pages` becomes `max_pages=`."""

    def keyword(match: re.Match[str]) -> str:
        name = match[1].replace("-", "_")
        return f"{name}=" if name in EVERY_OPTION else match[0]

    return re.sub(r"(?<![\w'/-])--([a-z]+(?:-[a-z]+)*)", keyword, text)


def is_repeatable(name: str) -> bool:
    return bool(TYPES[name] == tuple[str, ...])


def read_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns each option's value in the form that agents take, or raises `UsageError`."""
    for name in given.keys() - EVERY_OPTION.keys():
        guess = nearest(name, EVERY_OPTION)
        raise UsageError(f"there is no option {name!r}" + (f": try {guess!r}" if guess else ""))
    return {name: check(name, _read(name, value)) for name, value in given.items()}


def _read(name: str, value: Any) -> Any:
    """Converts one value. What cannot be converted is returned as it is, for `check` to refuse."""
    option = EVERY_OPTION[name]
    kind = TYPES[name]
    kinds = get_args(kind) or (kind,)
    if is_repeatable(name):
        return _read_repeatable(name, value)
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
    if option.metavar == "S3_URL":
        return None if word == "none" else value.strip()
    if option.metavar in UNITS:
        if word == "none" and type(None) in kinds:
            return None
        amount = word.removesuffix("/s" if name == "max_bandwidth" else "")
        if (number := quantity(amount, option.metavar, whole=int in kinds)) is None:
            raise UsageError(f"{flag(name)} takes {UNITS[option.metavar][1]}, not {word[:40]!r}")
        return number
    return word if option.choices else value


def _read_repeatable(name: str, value: Any) -> Any:
    """Converts the value of a repeatable option to a tuple."""
    if value is None or isinstance(value, str):
        value = [value or ""]
    elif isinstance(value, Mapping) and name in _PAIRED_BY:
        value = [f"{key}{_PAIRED_BY[name]}{text}" for key, text in value.items()]
    if not isinstance(value, list | tuple | set | frozenset):
        return value
    # An empty string clears the option of a resumed crawl, as in `--exclude ""`.
    items = [item for item in value if item != ""]
    if name in FILTERS and items and "" in value:
        return (CLEAR, *items)
    return tuple(sorted(items, key=str) if isinstance(value, set | frozenset) else items)


def absolute(path: str) -> str:
    """Makes a path absolute, since it may be stored and used again from another working folder."""
    return str(Path(path).absolute())
