"""The table of limits says what the code does."""

import re
from importlib import import_module
from pathlib import Path

TABLE = Path(__file__).parent.parent / "docs" / "limits.md"
UNITS = {"": 1, " KiB": 2**10, " MiB": 2**20, " GiB": 2**30}


def test_each_limit_is_stated_as_it_is_set():
    rows = re.findall(
        r"(?m)^\|.*?\|(.*?)\|.*?\| `([a-z_.]+)\.([A-Z].*) \|$", TABLE.read_text("utf-8")
    )
    assert len(rows) > 40
    for stated, module, names in rows:
        numbers = re.findall(r"(\d[\d,]*(?:\.\d+)?)( [KMG]iB)?", stated)
        values = {float(digits.replace(",", "")) * UNITS[unit] for digits, unit in numbers}
        for name in re.findall(r"[A-Z_]+", names):
            assert getattr(import_module(f"swarm.{module}"), name) in values, name
