"""The map of the code says what is there."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_each_path_in_the_architecture_exists():
    text = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    paths = re.findall(r"`([\w/]+(?:/|\.py|\.md))`", text)
    assert len(paths) > 40
    places = (ROOT, ROOT / "swarm")
    missing = {path for path in paths if not any((place / path).exists() for place in places)}
    assert not missing
