"""The rule that keeps a crawl to a site's content, and out of the machinery around it.

    a link that             is followed
    logs out                never
    edits or deletes        with --actions, and never by a crawl that is logged in
    shows another view      with --actions

`web.extract.actions` tells which is which from the URL.
"""

from collections.abc import Callable

from swarm.agent.model import keys
from swarm.agent.model.reasons import Reason
from swarm.agent.model.records import PAGE, Record
from swarm.agent.state.shared import SharedState
from swarm.lru import LruCache
from swarm.web.extract.actions import (
    Action,
    action_in,
    added_command,
    arranged_list,
    has_numbered_version,
    plain_list,
)

# Once this many pages of a host have each linked their own path with one verb added, that verb is
# a command there. A manual may have a chapter named "diff" under two or three tools.
PAGES_TO_LEARN_COMMAND = 4
# Forgetting a host's verbs only lets a few more of its action links through.
MAX_LEARNING_HOSTS = 10_000
# Forgetting a list lets it be fetched in one more order.
MAX_SORTED_LISTS = 20_000
# Every place in a travel guide has these, so they are commands only on a host that has others.
_ALSO_TOPICS = frozenset({"history", "links", "changes", "versions", "export"})


class ActionRule:
    """The judge of action links, with the verbs that it has met in each host's paths."""

    def __init__(self, shared: SharedState, is_known: Callable[[str], bool]) -> None:
        self._shared = shared
        self._is_known = is_known
        # By host id and then by verb, the keys of the first URLs that had it.
        self._verbs = LruCache[bytes, dict[str, set[bytes]]](MAX_LEARNING_HOSTS)
        self._hosts_with_revisions = LruCache[bytes, None](MAX_LEARNING_HOSTS)
        # By the hash of a list's name, the key of the one order in which it is fetched.
        self._orders = LruCache[int, bytes](MAX_SORTED_LISTS)

    def screen(self, key: bytes, record: Record) -> Reason | None:
        """Returns the reason to park a URL, if any. A verb in its path is counted."""
        if not record.source:  # The user gave it as a seed.
            return None
        settings = self._shared.settings
        logged_in = bool(settings.cookies or settings.auth or settings.header)
        action = action_in(record.url, record.source, logged_in)
        if action is Action.LOGOUT:
            return Reason.LOGOUT
        if action is Action.CHANGE and logged_in:
            return Reason.CHANGE_WHILE_LOGGED_IN
        # What a page embeds or redirects to is needed to show it, whatever its URL looks like.
        if settings.actions or record.role != PAGE or record.hops:
            return None
        is_earlier_text = self._learn_revisions(key, record, action)
        if action or is_earlier_text or self._learn_command(key, record):
            return Reason.ACTION
        if (start := plain_list(record.url, record.source)) and self._is_known(start):
            return Reason.ACTION
        return None if self._claim_order(key, record) else Reason.ACTION

    def _learn_revisions(self, key: bytes, record: Record, action: Action | None) -> bool:
        """Whether the URL has a version's number, on a host that is known to number revisions.

        A host shows that by an action link with such a number, as in ?action=diff&version=3.
        """
        if not has_numbered_version(record.url):
            return False
        host_id = keys.host_id_in(key)
        if action:
            self._hosts_with_revisions[host_id] = None
        return host_id in self._hosts_with_revisions

    def _claim_order(self, key: bytes, record: Record) -> bool:
        """Lets the first link to a sorted list through. False for the list in any other order."""
        name = arranged_list(record.url)
        if not name:
            return True
        first = self._orders[hash(name)] = self._orders.get(hash(name)) or key
        return key == first

    def _learn_command(self, key: bytes, record: Record) -> bool:
        """Counts the verb that the URL adds to its source, if any. True if it is a command."""
        verb = added_command(record.url, record.source)
        if not verb:
            return False
        host_id = keys.host_id_in(key)
        verbs = self._verbs[host_id] = self._verbs.get(host_id) or {}
        first_urls = verbs.setdefault(verb, set())
        if len(first_urls) < PAGES_TO_LEARN_COMMAND:
            first_urls.add(key)
        if key in first_urls:
            return False
        return any(
            len(urls) == PAGES_TO_LEARN_COMMAND and other not in _ALSO_TOPICS
            for other, urls in verbs.items()
        )
