"""The map of the code says what is there."""

import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_each_path_in_the_architecture_exists():
    text = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    paths = re.findall(r"`([\w/]+(?:/|\.py|\.md))`", text)
    assert len(paths) > 40
    places = (ROOT, ROOT / "swarm")
    missing = {path for path in paths if not any((place / path).exists() for place in places)}
    assert not missing


def test_no_folder_has_more_modules_than_a_reader_can_take_in():
    """`cli/` is a flat list by design, with one module for each sub-command."""
    modules = Counter(path.parent.relative_to(ROOT) for path in (ROOT / "swarm").rglob("*.py"))
    assert {str(folder) for folder, count in modules.items() if count > 15} <= {"swarm/cli"}
