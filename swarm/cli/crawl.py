"""`swarm crawl`: turns its command line into a job, which `running.py` runs."""

import argparse
import gc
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

# The groups of `--help`, in order. Each option is in exactly one.
_COMMON = "out scope exclude max_pages max_depth max_time delay contact agents recrawl"
_GROUPS = {
    "scope": "extra_hops domain include requisites sitemaps nofollow actions trap_defence",
    "limits (`none` lifts one)": (
        "max_bytes max_pages_per_domain max_bytes_per_domain max_size timeout"
    ),
    "politeness": "ip_delay connections concurrency max_bandwidth robots user_agent",
    "access": "login auth cookies header proxy ca_file insecure allow_private",
    "rendering": "render browser screenshots browser_sandbox",
    "order and revisits": "order continuous min_interval max_interval every",
    "resuming": "retry_failed refetch_lost unattended",
    "WARC files": "name warc_size warcinfo upload delete_uploaded",
    "several machines": (
        "listen advertise join secret_file expect stay replicas key weight balance mode"
    ),
    "made-up webs": "synthetic graph",
}
_SHOWN_DEFAULTS = {each.name: each.default for each in (*fields(Setup), *fields(Settings))} | {
    "out": DEFAULT_FOLDER,
    "max_size": "5GiB",
    "min_interval": "1h",
    "max_interval": "30d",
    "ip_delay": "a tenth of the delay",
    "replicas": "1 with --listen or --join, else 0",
}
# The limits on open files to try, in order. Each request under way needs several sockets, and
# macOS refuses much more than the second number.
_DESCRIPTOR_LIMITS = (2**16, 10_240)


def configure(parser: Parser) -> None:
    parser.usage = "swarm crawl [SEED...] [OPTION...]"
    parser.epilog = "A SIZE is like 500MB or 2GiB, and SECONDS like 0.5, 200ms, 10m or 2h."
    add_seeds(parser)
    for name in _COMMON.split():
        _add_option(parser, name)
    parser.add_argument("--config", metavar="FILE", help="TOML with the same names as the options.")
    add_json(parser)
    for heading, names in _GROUPS.items():
        group = parser.add_argument_group(heading)
        for name in names.split():
            _add_option(group, name)


def _add_option(group: "Parser | argparse._ArgumentGroup", name: str) -> None:
    option = EVERY_OPTION[name]
    default = _SHOWN_DEFAULTS[name]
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
    gc.disable()  # Importing makes many objects, and no garbage.
    from swarm.api.job import make_job
    from swarm.cli.config import Config, read_config
    from swarm.cli.running import run_job

    gc.freeze()
    gc.enable()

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
