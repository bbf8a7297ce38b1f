"""The seed URLs, which every agent holds in full so that all agree on the scope.

Seeds come in chunks, numbered by their *author*, the agent that read them. An agent that hears of a
chunk that it lacks asks for it. Until it has that chunk, it takes no partition and no link from any
peer that has it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from swarm.agent.cluster.router import Router
from swarm.agent.model.checks import is_valid_request
from swarm.agent.model.opic import seed_cash
from swarm.agent.model.placement import Placement
from swarm.agent.model.records import BARE, NO_LIMIT, NO_LINKS, OWN_DEPTH, REQUESTED, Meta, Record
from swarm.agent.model.sites import extension_of, path_of, seed_key
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.state.tables import ScopeIndex, SeedChunks
from swarm.codec import ProtocolError, pack, unpack
from swarm.exchange.messages import Report, SeedChunk, SeedsWanted
from swarm.ring.membership import NAME
from swarm.web import urls
from swarm.web.http.request import MAX_DATA_BYTES, Request
from swarm.web.seeds.lists import MAX_SEED_DEPTH, SCOPES, Seed

# With the longest URLs, a chunk still fits in a message.
CHUNK_SEEDS = 400
# A chunk ends early once its URLs, requests and data come to this.
CHUNK_BYTES = 3 * 2**20
# Chunks asked for at once.
WINDOW = 32
ASK_AGAIN_SECONDS = 1.0


def chunks_of(seeds: Iterable[Seed]) -> Iterator[list[Seed]]:
    chunk: list[Seed] = []
    size = 0
    for seed in seeds:
        chunk.append(seed)
        size += len(seed.url) + len(seed.request) + len(seed.data)
        if len(chunk) == CHUNK_SEEDS or size >= CHUNK_BYTES:
            yield chunk
            chunk = []
            size = 0
    if chunk:
        yield chunk


def is_new(store: Store, seed: Seed) -> bool:
    """Whether the seed would widen the crawl's scope or depth, which a route never does."""
    return _lacks(ScopeIndex(store), seed.without_route())


def _lacks(index: ScopeIndex, seed: Seed) -> bool:
    """Whether the crawl lacks this seed with this scope, or has it only with a smaller depth."""
    key = _key_in(index, seed)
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
    if not path_of(seed.url).endswith("/"):
        as_folder = seed_key(seed.url, seed.scope, is_folder=True)
        if as_folder in index:
            return as_folder
    return seed_key(seed.url, seed.scope)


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
        router.on(SeedsWanted, self._send)
        router.on(
            SeedChunk, lambda sender, chunk: self.take(chunk.author, chunk.number, chunk.data)
        )

    @property
    def saved(self) -> bool:
        return self.have == self._written

    def add(self, seeds: Sequence[Seed]) -> int:
        """Queues at most a chunk of seeds. Gives how many were new."""
        new = self.new_among(seeds)
        for chunk in chunks_of(self._with_pages_of_routes(new)):
            self.take(self._me, self._written.get(self._me, 0), pack(chunk))
            self.queue(chunk)
        return len({(seed.url, seed.request) for seed in new})

    def new_among(self, seeds: Sequence[Seed]) -> list[Seed]:
        """Those that the crawl lacks. Of two requests that differ only in data, the first."""
        if self._shared.settings.render_mode == "never":
            seeds = [seed.without_route() for seed in seeds]
        distinct: dict[Seed, Seed] = {}
        for seed in seeds:
            distinct.setdefault(seed._replace(data=b"any") if seed.data else seed, seed)
        return [seed for seed in distinct.values() if _lacks(self._scope, seed)]

    def _with_pages_of_routes(self, seeds: Sequence[Seed]) -> list[Seed]:
        """A route is shown by the page at its URL, so that page becomes a seed too."""
        pages = [page for seed in seeds if (page := seed.without_route()) is not seed]
        return self.new_among([*pages, *seeds]) if pages else list(seeds)

    def mark_as_folder(self, url: str, own_scope: str) -> bool:
        """Tells all agents that this seed names a folder. Gives False if we have no such seed."""
        if seed_key(url, own_scope) not in self._scope:
            return False
        seed = Seed(url, None, bare=False, scope=own_scope, is_folder=True)
        self.take(self._me, self._written.get(self._me, 0), pack([seed]))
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
        return (unpack(tuple[Seed, ...], data) for data in self._chunks)

    def covers(self, counts: Mapping[str, int]) -> bool:
        """Whether we have on disk at least these numbers of chunks, by author."""
        return all(self.have.get(author, 0) >= count for author, count in counts.items())

    def pull(self, reports: Mapping[str, Report], now: float) -> None:
        """Asks peers for the chunks that they report and we lack."""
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
        seeds = unpack(tuple[Seed, ...], data)
        if not NAME.fullmatch(author) or not all(map(is_valid, seeds)):
            raise ProtocolError("an invalid seed")
        for seed in seeds:
            self._index(seed)
        self._chunks.put(author, number, data)
        self._written[author] = number + 1
        written = dict(sorted(self._written.items()))
        self._store.local.save(b"seeds", written)
        self._commits.after(lambda: self._committed(written))

    def _index(self, seed: Seed) -> None:
        if seed.is_folder:
            plain = seed_key(seed.url, seed.scope)
            as_folder = seed_key(seed.url, seed.scope, is_folder=True)
            if as_folder not in self._scope:
                self._scope.add(as_folder, self._scope.depth_of(plain))
            self._scope.remove(plain)
        elif _lacks(self._scope, seed):
            self._scope.add(_key_in(self._scope, seed), seed.depth)

    def _committed(self, written: dict[str, int]) -> None:
        self.have = written

    def _send(self, sender: str, wanted: SeedsWanted) -> None:
        if 0 <= wanted.number < self.have.get(wanted.author, 0):
            data = self._chunks.get(wanted.author, wanted.number)
            self._router.send(sender, SeedChunk(wanted.author, wanted.number, data or b""))
