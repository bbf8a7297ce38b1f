"""Slow checks of Swarm against real applications and players. See README.md here."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
# The script `install` fills this folder, and finds it by the same rule.
CACHE = Path(
    os.environ.get("SWARM_ACCEPTANCE_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "swarm-acceptance")
)

# The benchmarks are scripts that import each other by bare name, and we share their servers.
sys.path.append(str(ROOT / "benches"))
