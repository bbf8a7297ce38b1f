"""Only `state` knows the tables, and only `keys` knows the layout of a key."""

import ast
import re
from pathlib import Path

import pytest

import swarm.agent
from swarm.agent.state.store import Store, Table

AGENT = Path(swarm.agent.__file__).parent
# How a variable that holds a key or a record is named.
HOLDS_A_LAYOUT = re.compile(r"(^|[._])(key|entry|host_id|reminder|record)$")


def breaches(source, tables):
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            if node.attr in tables and ast.unparse(node.value).endswith("store"):
                found.append(ast.unparse(node))
        elif isinstance(node, ast.Subscript) and HOLDS_A_LAYOUT.search(ast.unparse(node.value)):
            found.append(ast.unparse(node))
    return found


@pytest.fixture
def tables(tmp_path):
    with Store(tmp_path, durable=False) as store:
        return {name for name, value in vars(store).items() if isinstance(value, Table)} - {"local"}


def test_no_other_module_touches_a_table_or_slices_a_key_or_a_record(tables):
    found = {}
    for path in AGENT.rglob("*.py"):
        name = str(path.relative_to(AGENT))
        if name not in ("model/keys.py", "state/lsm/table.py"):
            found[name] = breaches(path.read_text(), () if name.startswith("state/") else tables)
    assert {name: each for name, each in found.items() if each} == {}


@pytest.mark.parametrize("code", ["self._store.records", "lease.key[:8]", "key[0]", "record[1:7]"])
def test_a_breach_is_noticed(code, tables):
    assert breaches(code, tables) == [code]
