"""What one run of an agent is asked to do: its folder, options, seeds and callbacks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from swarm.archive.page.page import Page
from swarm.exchange.keyring import Keyring
from swarm.web.extract.anchors import Link
from swarm.web.seeds.bookmarks import SeedList
from swarm.web.seeds.lists import Seed


class Hyperlink(Link):
    """A link as the caller's `follow` and `priority` functions see it, without its anchor."""

    def __init__(self, url: str, source: str, kind: str, depth: int) -> None:
        vars(self).update(url=url, source=source, kind=kind, depth=depth)

    def __repr__(self) -> str:
        return f"<Link to {self.url} from {self.source}>"

    def _not_kept(self) -> str:
        raise AttributeError("only the links in `page.links` have `text` and `rel`")

    # An empty string would make a filter on the text refuse every link, and say nothing.
    text = rel = property(_not_kept)


class NeededLink(Hyperlink):
    """A requisite that a page in the browser is waiting for. `follow=False` lets it through."""


@dataclass(frozen=True, kw_only=True)
class Launch:
    """The request for one run of one agent. What outlasts the run is in the agent's state."""

    folder: Path  # The agent's own folder, for its WARC files and `state/`.
    temporary: bool = False  # The folder ends with the run, so consumed pages need not be kept.
    # The folders beside it of agents that have left. This agent watches over their WARC files.
    departed: Sequence[Path] = ()
    name: str = ""  # Eight hex digits for a new agent, which picks its own if this is empty.
    options: Mapping[str, Any] = field(default_factory=dict)  # The options that the user gave.
    defaults: Mapping[str, Any] = field(default_factory=dict)  # Used if the crawl starts here.

    named: Sequence[Seed] = ()  # Seeds given as arguments, which the user vouches for.
    listed: Sequence[Seed] = ()  # Seeds in memory that nobody vouches for, as in a simulation.
    lists: Sequence[SeedList] = ()  # Lists of any length, which are read off the event loop.
    added: Sequence[Seed] = ()  # Seeds given to this crawl while it was not running.
    may_seed: bool = True  # If false, a seed that the folder's crawl lacks is refused as a mistake.
    amends: bool = False  # The run names no seeds, so it adds to the filters. See `remembered`.

    join: Sequence[str] = ()  # The addresses of seed nodes.
    join_seconds: float = 15.0  # How long to wait for one of them to answer.
    company: int = 0  # The agent starts no work until the swarm has had this many members.
    # Agents that had left, and are started with pages to deliver. It waits to hear from them.
    returning: Sequence[str] = ()
    leave: bool = False  # Hand everything over and go. If false, an agent that had left returns.
    revived: bool = False  # It is restarted after a crash, which unlike a resume lifts no stop.
    unattended: bool = False  # A service manager has started it, which lifts no stop either.

    retry_failed: bool = False  # Queue the URLs that failed again.
    refetch_lost: bool = False  # Give up the WARC files that are missing, and queue their URLs.
    recrawl: bool = False  # Begin a new round, if the last one has ended.

    follow: Callable[[Hyperlink], bool] | None = None
    priority: Callable[[Hyperlink], float] | None = None
    accept: Callable[[Page], object] | None = None
    keyring: Keyring = field(default_factory=Keyring)  # For the credentials in requests.
    # How many agents feed the same program. Any more in the swarm belong to other programs.
    program_agents: int = 1
    feed: Literal["pages", "all"] | None = None  # Which captures `Agent.feed` is to deliver.
