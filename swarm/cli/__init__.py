"""The `swarm` command.

Each command is a module here with `configure(parser)` and `run(args)`, which gives the exit code.
Only the module that is asked for is imported, and it imports what is slow inside `run`.

The other modules serve several commands:

    arguments, config, seeds      read the command line, a TOML file and seed lists
    reading, ordering             what archive commands share, and what steering commands share
    running, progress, watching   run a crawl, and show one live
    summary, overview, hosts      put statistics into words
    output                        does all the printing

It may import any other package, and none imports it. It sees an agent as `swarm.api` does.
"""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from swarm.cli import output
from swarm.cli.arguments import Parser
from swarm.errors import SwarmError, UsageError, nearest

COMMANDS = {
    "crawl": "Start, join or resume a crawl.",
    "status": "Show a crawl's progress, its hosts, or what became of each URL.",
    "why": "Say why a URL was fetched, is queued or was dropped, and who owns it.",
    "add": "Give a crawl more seeds.",
    "pause": "Have every agent stop fetching for now, or go on.",
    "stop": "Have every agent save and exit.",
    "block": "Have every agent leave a host alone, or lift that.",
    "exclude": "Have every agent skip the URLs that match a pattern, or lift that.",
    "delay": "Set the gap between requests for one host.",
    "leave": "Have an agent hand its work over and go.",
    "forget": "Give up an agent whose disk is gone, and fetch its pages again.",
    "bench": "Compare modes and swarm sizes on a made-up web.",
    "dashboard": "Serve a live page and Prometheus metrics.",
    "collect": "Copy every agent's WARC files into one folder.",
    "ls": "List an archive's captures.",
    "get": "Write out the body that an archive holds for a URL.",
    "search": "Find an archive's pages by their words.",
    "export": "Turn an archive into text, metadata, tables, files or WACZ.",
    "profile": "Report the formats that an archive really holds.",
    "verify": "Check archive files: records, digests and indexes.",
}

# Exit codes.
DONE = 0
FAILED = 1
WRONG_USAGE = 2
INCOMPLETE = 3
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    try:
        code = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has seen enough. Python flushes again as it exits, and must not complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return DONE
    except SwarmError as error:
        output.say(f"swarm: {error}")
        return WRONG_USAGE if isinstance(error, UsageError) else FAILED
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        output.say(f"swarm: {place}{error.strerror or error}")
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    return code


def _dispatch(words: list[str]) -> int:
    name, *rest = words or [""]
    if name == "help" and rest:
        name = rest[0]
        rest = ["--help"]
    if name in ("", "help", "-h", "--help"):
        print(_overview(), file=sys.stdout if name else sys.stderr)
        return DONE if name else WRONG_USAGE
    if name == "--version":
        from swarm.agent.settings import VERSION

        output.show(f"swarm {VERSION}")
        return DONE
    if name not in COMMANDS:
        guess = "crawl URL" if "." in name else nearest(name, COMMANDS) or "--help"
        raise UsageError(f"there is no such command: try `swarm {guess}`")
    command = import_module(f"swarm.cli.{name}")
    parser = Parser(prog=f"swarm {name}", description=COMMANDS[name])
    command.configure(parser)
    code: int = command.run(parser.read(rest))
    return code


def _overview() -> str:
    return "\n".join(
        [
            "usage: swarm COMMAND [OPTION...]\n",
            "A peer-to-peer web crawler that writes WARC.\n",
            "  swarm crawl https://example.org --out site\n",
            "commands:",
            *(f"  {name:<10} {job}" for name, job in COMMANDS.items()),
            "\n`swarm COMMAND --help` lists a command's options.",
        ]
    )
