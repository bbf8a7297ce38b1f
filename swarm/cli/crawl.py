"""`swarm crawl`: turns its command line into a job, which `running.py` runs."""

import argparse
import resource
import signal
from argparse import Namespace
from contextlib import ExitStack, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from swarm.agent.settings import EVERY_OPTION, TYPES, Settings, Setup, flag
from swarm.api.options import is_repeatable
from swarm.cli import output
from swarm.cli.arguments import DEFAULT_FOLDER, Parser, add_json
from swarm.cli.seeds import add_seeds, seed_files

# Each heading runs from the option that is named here to the next one that is.
_HEADINGS = {
    "out": "this machine",
    "scope": "scope",
    "order": "order and revisits",
    "max_pages": "limits, for the whole swarm (`none` lifts one)",
    "delay": "politeness",
    "expect": "the swarm",
    "weight": "this run",
}
# The limits on open files to try, in order. Each request under way needs several sockets, and
# macOS refuses much more than the second number.
_DESCRIPTOR_LIMITS = (2**16, 10_240)


def configure(parser: Parser) -> None:
    parser.usage = "swarm crawl [SEED...] [OPTION...]"
    parser.epilog = "A SIZE is like 500MB or 2GiB, and SECONDS like 0.5, 200ms, 10m or 2h."
    add_seeds(parser)
    parser.add_argument("--config", metavar="FILE", help="TOML with the same names as the options.")
    add_json(parser)
    defaults = {each.name: each.default for each in (*fields(Setup), *fields(Settings))}
    defaults |= {
        "out": DEFAULT_FOLDER,
        "max_size": "5GiB",
        "min_interval": "1h",
        "max_interval": "30d",
        "ip_delay": "a tenth of the delay",
        "replicas": "1 with --listen or --join, else 0",
    }
    for name, option in EVERY_OPTION.items():
        if name in _HEADINGS:
            group = parser.add_argument_group(_HEADINGS[name])
        default = defaults[name]
        text = option.help
        keywords: dict[str, Any] = {"metavar": "|".join(option.choices) or option.metavar}
        if TYPES[name] is bool:
            keywords = {"action": argparse.BooleanOptionalAction}
            default = "on" if default else None
        elif is_repeatable(name):
            keywords["action"] = "append"
            text += " Repeatable."
        if isinstance(default, float):
            default = f"{default:g}"
        if default:
            text += f" Default: {default}."
        group.add_argument(flag(name), default=argparse.SUPPRESS, help=text, **keywords)


def run(args: Namespace) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    from swarm.api.job import make_job
    from swarm.cli.config import Config, read_config
    from swarm.cli.running import run_job

    output.print_logs()
    config = read_config(Path(args.config)) if args.config else Config({}, [], [])
    given = config.options | {n: value for n, value in vars(args).items() if n in EVERY_OPTION}
    seeds = [seed for seed in (*config.seeds, *args.seed) if seed != "-"]
    allow_many_descriptors()
    with ExitStack() as stack:
        files = seed_files(args, config.seed_files, stack)
        job = make_job(seeds, files, {"out": DEFAULT_FOLDER} | given, may_seed="out" in given)
        return run_job(job, args.json)


def allow_many_descriptors() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _DESCRIPTOR_LIMITS:
        limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        with suppress(ValueError, OSError):
            if soft != resource.RLIM_INFINITY and soft < limit:
                resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
            return
