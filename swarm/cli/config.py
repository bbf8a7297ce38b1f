"""Reads `--config`: a TOML file whose keys are the options' names."""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import webencodings  # type: ignore[import-untyped,unused-ignore]

from swarm.agent.settings import EVERY_OPTION, TYPES
from swarm.api.options import read_options
from swarm.errors import UsageError, nearest
from swarm.userfiles import read_small

# Thousands of seeds and patterns fit. Anything longer is some other file.
MAX_CONFIG_BYTES = 2**20

_SECTIONS = ("crawl", "swarm", "tool")
_SEED_KEYS = ("seeds", "seed")
_SYNTAX = (
    'write each key = value once, with text in straight quotes, as in max-time = "2h", '
    "and a pattern or a path in 'single quotes'"
)


class Config(NamedTuple):
    """The contents of a configuration file."""

    options: dict[str, Any]
    seeds: list[str]
    seed_files: list[str]


def read_config(path: Path) -> Config:
    """Reads and checks the file. Relative paths in it start from its own folder."""
    config = Config({}, [], [])
    table = _load(path)
    try:
        for key, value in _entries(table):
            _add_entry(config, key, value, path.parent)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return config


def _load(path: Path) -> dict[str, Any]:
    remedy = "keep a long list of seeds in a file of its own"
    data = read_small(path, "the configuration", MAX_CONFIG_BYTES, remedy)
    text = re.sub(r"\r\n?", "\n", webencodings.decode(data, "utf-8")[0]).rstrip("\x1a")
    # Bytes that are not UTF-8 have become U+FFFD. In a comment they do no harm.
    if "\ufffd" in re.sub(r"(?m)^\s*#.*", "", text) or "\0" in text:
        raise UsageError(f"{path} is not UTF-8: save it so")
    try:
        # Floats are kept as text, so that 1e5 and 1.000 are read as they are on the command line.
        return tomllib.loads(text, parse_float=str)
    except (ValueError, RecursionError) as error:
        # The line itself is not shown, since it may hold a password.
        raise UsageError(f"{path} is not TOML ({error}): {_SYNTAX}") from None


def _entries(table: dict[str, Any], levels: int = 3) -> Iterator[tuple[str, Any]]:
    """Yields the keys and values, including those under a heading like [crawl] or [tool.swarm]."""
    for key, value in table.items():
        if levels and key.lower() in _SECTIONS and isinstance(value, dict):
            yield from _entries(value, levels - 1)
        else:
            yield key, value


def _add_entry(config: Config, key: str, value: Any, folder: Path) -> None:
    name = re.sub(r"[- ]", "_", key.strip(" -").lower())
    if name in _SEED_KEYS:
        return _add_seeds(config, value, folder)
    if name == "secret":
        raise UsageError("keep the secret in a file of its own, and name it with secret-file")
    # As on the command line, `no-requisites = true` means `requisites = false`.
    if TYPES.get(name.removeprefix("no_")) is bool and name not in TYPES and type(value) is bool:
        name = name.removeprefix("no_")
        value = not value
    if name not in EVERY_OPTION:
        guess = nearest(name, [*EVERY_OPTION, "seeds"])
        remedy = f"did you mean {guess.replace('_', '-')}?" if guess else "see `swarm crawl --help`"
        raise UsageError(f"there is no option {key!r}: {remedy}")
    if name in config.options:
        raise UsageError(f"{key} is given twice: keep one")
    value = read_options({name: value})[name]
    if EVERY_OPTION[name].metavar in ("FILE", "DIR"):
        value = str(folder / value)
    config.options[name] = value


def _add_seeds(config: Config, value: Any, folder: Path) -> None:
    for text in value if isinstance(value, list) else [value]:
        if not isinstance(text, str) or "\0" in text:
            raise UsageError("seeds is a list of URLs, or the name of a file of them")
        file = folder / os.path.expanduser(text)  # noqa: PTH111
        if "://" not in text and (file.suffix in (".txt", ".csv", ".tsv") or file.is_file()):
            config.seed_files.append(str(file))
        else:
            config.seeds.append(text)
