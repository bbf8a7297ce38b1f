"""How long `import swarm` and the help take, with the interpreter's own start.

python benches/startup.py [--rounds N]
"""

import subprocess
import sys
import time
from statistics import median

from usage import parser_for, python, verdict

TARGET_SECONDS = 0.3
COMMANDS = {
    "import swarm": ["-c", "import swarm"],
    "swarm --help": ["-m", "swarm", "--help"],
    "swarm crawl --help": ["-m", "swarm", "crawl", "--help"],
}


def seconds(words: list[str]) -> float:
    command, started = [python(), *words], time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds, met = parser.parse_args().rounds, True
    for name, words in COMMANDS.items():
        took = median(seconds(words) for _ in range(rounds))
        met &= verdict(f"{name} under {TARGET_SECONDS} s", f"{took:.3f}", took < TARGET_SECONDS)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
