"""Checks the policies that a researcher tries, and turns them into what an agent is given."""

from collections.abc import Callable, Mapping
from typing import Any

from swarm.errors import UsageError
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.web.seeds.lists import Seed
from swarm.web.urls import split

# The interval is a part of each hop between agents, so a longer one only keeps a simulation idle.
MAX_BATCH_SECONDS = 600


def check_policies(batch_seconds: float | None, popular: int) -> None:
    if batch_seconds is not None and not 0 <= batch_seconds <= MAX_BATCH_SECONDS:
        raise UsageError(
            f"the batching interval is from 0 to {MAX_BATCH_SECONDS} s, not {batch_seconds:g}"
        )
    if popular < 0:
        raise UsageError(f"the number of popular URLs is 0 or more, not {popular}")


def policies_for(web: SyntheticWeb, batch_seconds: float | None, popular: int) -> dict[str, Any]:
    """Fields of each agent's `World`. The first agent must be given `seeds_for` them."""
    check_policies(batch_seconds, popular)
    return {"batch_seconds": batch_seconds, "popular_urls": web.most_linked(popular)}


def seeds_for(web: SyntheticWeb, policies: Mapping[str, Any]) -> list[Seed]:
    """The web's seeds, and then the popular URLs, which no agent sends to their owners."""
    return [Seed(url, None, False) for url in (*web.seeds, *sorted(policies["popular_urls"]))]


def key_for(partition: Callable[[str], object], web: SyntheticWeb) -> str:
    """The `--key` whose politeness suits this function.

    If it keeps each host whole, a host has one client. If not, the agents share each host's rate.
    """
    labels: dict[str, str] = {}
    for page in web.depths:
        for url in (page, *web.links(page)):
            label = str(partition(url))
            if labels.setdefault(split(url)[1], label) != label:
                return "url"
    return "host"
