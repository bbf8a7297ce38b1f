"""The seed URLs, which every agent holds in full so that all agree on the scope.

Seeds come in chunks, numbered by their *author*, the agent that read them. An agent that hears of a
chunk that it lacks asks for it. Until it has that chunk, it takes no partition and no link from any
peer that has it.

A long list is crawled while it is read, so no agent could keep to that rule. Each chunk therefore
says whether more of its list follow. An agent whose last chunk from some author says so knows that
its seeds are not *whole*. It takes what its peers send, and drops no link until it has the chunk
that ends the list. See `model.undecided`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

from swarm.agent.cluster import seed_chunks
from swarm.agent.cluster.router import Router
from swarm.agent.cluster.seed_chunks import chunks_of
from swarm.agent.model.checks import is_valid_request
from swarm.agent.model.opic import seed_cash
from swarm.agent.model.placement import Placement
from swarm.agent.model.records import BARE, NO_LIMIT, NO_LINKS, OWN_DEPTH, REQUESTED, Meta, Record
from swarm.agent.model.sites import extension_of, seed_key, seed_keys
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.state.tables import ScopeIndex, SeedChunks
from swarm.codec import ProtocolError
from swarm.exchange.messages import Report, SeedChunk, SeedsWanted
from swarm.ring.membership import NAME
from swarm.signals import Event
from swarm.web import urls
from swarm.web.http.request import MAX_DATA_BYTES, Request
from swarm.web.seeds.lists import MAX_SEED_DEPTH, SCOPES, Seed

# Chunks asked for at once.
WINDOW = 32
ASK_AGAIN_SECONDS = 1.0


def is_new(store: Store, seed: Seed) -> bool:
    """Whether the seed would widen the crawl's scope or depth, which a route never does."""
    index = ScopeIndex(store)
    page = seed.without_route()
    return _lacks(index, _key_in(index, page), page)


def _lacks(index: ScopeIndex, key: bytes, seed: Seed) -> bool:
    """Whether the crawl lacks the seed with this key, or has it only with a smaller depth."""
    if key not in index:
        return True
    depth = index.depth_of(key)
    return depth is not None and (seed.depth is None or seed.depth > depth)


def is_valid(seed: Seed) -> bool:
    """Whether a seed that a peer or a client sent could have come from a list."""
    return (
        urls.normalise(seed.url) == seed.url
        and seed.scope in ("", *SCOPES)
        and 0 <= (seed.depth or 0) <= MAX_SEED_DEPTH
        and (not seed.request or is_valid_request(seed.request))
        and len(seed.data) <= MAX_DATA_BYTES
    )


def _key_in(index: ScopeIndex, seed: Seed) -> bytes:
    """The seed's key in the scope index, which changes once it is known to be a folder."""
    if not seed.is_plain:
        name = f"{Request.unpacked(seed.url, seed.request).fingerprint} {bool(seed.data)}"
        return seed_key(seed.url, seed.scope, name=name)
    key, as_folder = seed_keys(seed.url, seed.scope)
    return as_folder if as_folder and as_folder in index else key


class SeedSet:
    """This agent's copy of all the seeds, and its end of the exchange of their chunks."""

    def __init__(
        self,
        shared: SharedState,
        store: Store,
        commits: GroupCommit,
        crawldb: CrawlDb,
        placement: Placement,
        router: Router,
    ) -> None:
        # By author, how many chunks are on our disk. `_written` also counts those not yet
        # committed.
        self.have = store.local.load(b"seeds", dict[str, int], {})
        self._written = dict(self.have)
        self._me = shared.me
        self._shared = shared
        self._store = store
        self._commits = commits
        self._crawldb = crawldb
        self._placement = placement
        self._router = router
        self._chunks = SeedChunks(store)
        self._scope = ScopeIndex(store)
        self._asked: dict[str, tuple[int, float]] = {}  # By author: up to which chunk, and when.
        # The authors whose last chunk says that more follow, as for `_written` and for `have`.
        self._unfinished = self._unfinished_on_disk = frozenset(
            author
            for author, count in self.have.items()
            if seed_chunks.more_follow(self._chunks.get(author, count - 1) or b"")
        )
        self._is_in_list = self._me in self._unfinished
        self.is_whole = True  # No list that we have begun on has seeds still to come.
        self.became_whole = Event[()]()
        self._check_whole()
        shared.changed.subscribe(self._check_whole)
        router.on(SeedsWanted, self._send)
        router.on(
            SeedChunk, lambda sender, chunk: self.take(chunk.author, chunk.number, chunk.data)
        )

    @property
    def saved(self) -> bool:
        return self.have == self._written

    def begin_list(self, at_once: bool) -> None:
        """Says that more seeds follow until `end_list`: now, or else with the first that is new."""
        self._is_in_list = True
        if at_once and self._me not in self._unfinished:
            self._append([])

    def end_list(self) -> None:
        self._is_in_list = False
        if self._me in self._unfinished:
            self._append([])

    def add(self, seeds: Sequence[Seed]) -> int:
        """Queues at most a chunk of seeds. Gives how many were new."""
        new = self._new_with_keys(seeds)
        count = len({(seed.url, seed.request) for _, seed in new})
        # A route is shown by the page at its URL, so that page becomes a seed too.
        if pages := [page for _, seed in new if (page := seed.without_route()) is not seed]:
            new = self._new_with_keys([*pages, *(seed for _, seed in new)])
        for key, seed in new:
            self._index(key, seed)
        for chunk in chunks_of(seed for _, seed in new):
            self._append(chunk)
            self.queue(chunk)
        return count

    def new_among(self, seeds: Sequence[Seed]) -> list[Seed]:
        """Those that the crawl lacks. Of two requests that differ only in data, the first."""
        return [seed for _, seed in self._new_with_keys(seeds)]

    def _new_with_keys(self, seeds: Sequence[Seed]) -> list[tuple[bytes, Seed]]:
        if self._shared.settings.render_mode == "never":
            seeds = [seed.without_route() for seed in seeds]
        distinct: dict[Seed, Seed] = {}
        for seed in seeds:
            distinct.setdefault(seed._replace(data=b"any") if seed.data else seed, seed)
        keyed = [(_key_in(self._scope, seed), seed) for seed in distinct.values()]
        return [(key, seed) for key, seed in keyed if _lacks(self._scope, key, seed)]

    def mark_as_folder(self, url: str, own_scope: str) -> bool:
        """Tells all agents that this seed names a folder. Gives False if we have no such seed."""
        if seed_key(url, own_scope) not in self._scope:
            return False
        seed = Seed(url, None, bare=False, scope=own_scope, is_folder=True)
        self._index_as_folder(seed)
        self._append([seed])
        return True

    def queue(self, seeds: Iterable[Seed]) -> None:
        for seed in seeds:
            if seed.is_folder:  # It only corrects an earlier entry.
                continue
            record = Record(
                seed.url,
                scope_extension=extension_of(seed.scope, ""),
                flags=(BARE if seed.bare else 0) | (0 if seed.depth is None else OWN_DEPTH),
                cash=seed_cash(seed.rank),
                links_left=NO_LIMIT if seed.depth is None else seed.depth,
            )
            if seed.without_route() is not seed:
                record = record._replace(cash=b"")  # It comes after the page that shows it.
            if not seed.is_plain:
                record = record._replace(
                    flags=record.flags | REQUESTED | (0 if seed.links else NO_LINKS),
                    request=seed.request,
                    meta=Meta(seed.url, data=seed.data, at=1.0).packed(),
                )
            self._crawldb.add(self._placement.key(seed.url, seed.request), record)

    def chunks(self) -> Iterator[tuple[Seed, ...]]:
        return map(seed_chunks.seeds_in, self._chunks)

    def covers(self, counts: Mapping[str, int]) -> bool:
        """Whether we can judge links as a peer does that has these numbers of chunks, by author.

        We can if we have as many on disk, or know that we are in the middle of that author's list.
        """
        return all(
            self.have.get(author, 0) >= count or author in self._unfinished_on_disk
            for author, count in counts.items()
        )

    def pull(self, reports: Mapping[str, Report], now: float) -> None:
        """Asks peers for the chunks that they report and we lack."""
        if not self._is_in_list:
            self.end_list()  # A folder from a backup gets its own chunks back from its peers.
        if self._commits.backpressure:
            return
        for peer, report in reports.items():
            if report.seeds == self.have:
                continue
            for author, count in report.seeds.items():
                start = self._written.get(author, 0)
                end, at = self._asked.get(author, (0, 0.0))
                if start < count and (start >= end or now - at > ASK_AGAIN_SECONDS):
                    end = min(count, start + WINDOW)
                    self._asked[author] = end, now
                    for number in range(start, end):
                        self._router.send(peer, SeedsWanted(author, number))

    def take(self, author: str, number: int, data: bytes) -> None:
        """Stores a chunk, if it is the author's next."""
        if number != self._written.get(author, 0):
            return
        seeds = seed_chunks.seeds_in(data)
        if not NAME.fullmatch(author) or not all(map(is_valid, seeds)):
            raise ProtocolError("an invalid seed")
        for seed in seeds:
            if seed.is_folder:
                self._index_as_folder(seed)
            else:
                self._index(_key_in(self._scope, seed), seed)
        self._put(author, data)

    def _append(self, seeds: Sequence[Seed]) -> None:
        """Stores our own next chunk, whose seeds are in the scope index."""
        self._put(self._me, seed_chunks.packed(seeds, more_follow=self._is_in_list))

    def _put(self, author: str, data: bytes) -> None:
        number = self._written.get(author, 0)
        self._chunks.put(author, number, data)
        self._written[author] = number + 1
        if seed_chunks.more_follow(data):
            self._unfinished |= {author}
        else:
            self._unfinished -= {author}
        written = dict(sorted(self._written.items()))
        self._store.local.save(b"seeds", written)
        self._commits.after(partial(self._committed, written, self._unfinished))

    def _index(self, key: bytes, seed: Seed) -> None:
        if seed.depth is None or _lacks(self._scope, key, seed):  # No depth is the greatest.
            self._scope.add(key, seed.depth)

    def _index_as_folder(self, seed: Seed) -> None:
        plain = seed_key(seed.url, seed.scope)
        as_folder = seed_key(seed.url, seed.scope, is_folder=True)
        if as_folder not in self._scope:
            self._scope.add(as_folder, self._scope.depth_of(plain))
        self._scope.remove(plain)

    def _committed(self, written: dict[str, int], unfinished: frozenset[str]) -> None:
        self.have = written
        self._unfinished_on_disk = unfinished
        self._check_whole()

    def _check_whole(self) -> None:
        """Nobody waits for the rest of a list whose author has left or been forgotten."""
        view = self._shared.view
        was_whole = self.is_whole
        self.is_whole = not self._unfinished_on_disk - view.forgotten - view.left
        if self.is_whole and not was_whole:
            self.became_whole.emit()

    def _send(self, sender: str, wanted: SeedsWanted) -> None:
        if 0 <= wanted.number < self.have.get(wanted.author, 0):
            data = self._chunks.get(wanted.author, wanted.number)
            self._router.send(sender, SeedChunk(wanted.author, wanted.number, data or b""))
