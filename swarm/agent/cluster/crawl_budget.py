"""The crawl budget: the limits on pages, bytes, depth and time that hold for the whole swarm.

Pages and bytes are tokens in escrow (see `ring.escrow`), so an agent can spend them without asking
anyone. Under a depth limit the swarm opens one depth at a time, so that each page is first reached
by its shortest path. Each agent keeps the time by itself, and time in which a seed list is being
read does not count towards the limit.
"""

from collections.abc import Mapping

from swarm.agent.model.priority import level_in, needs_token
from swarm.agent.model.records import Record
from swarm.agent.state.shared import ALLOTMENTS, RECRAWL, Allotment, SharedState
from swarm.agent.state.store import Store
from swarm.exchange.messages import Report
from swarm.ring.escrow import Account, EscrowBalance, divide, holder
from swarm.ring.failure_detector import MAX_STEP_SECONDS, FailureDetector
from swarm.ring.roster import digest_of

# What may hold work back. The first two are also the units of tokens.
PAGES = "pages"
BYTES = "bytes"
LEVEL = "level"  # The work is at a depth that the swarm has not opened yet.
DEPTH = "depth"  # The work is beyond the depth limit.

# Under a time limit, the time spent is saved this often, so that kills do not stretch the limit.
MAX_UNSAVED_SECONDS = 0.2


class CrawlBudget:
    """One agent's part of the crawl budget.

    The dispatcher asks `obstacle` before a fetch, and calls `reserve` and `spend` around it. Each
    tick calls `trade` and `accounts` to move tokens between agents. At quiescence, the agent that
    runs the termination waves calls `room` and `allot` to make new ones.
    """

    def __init__(
        self, store: Store, shared: SharedState, detector: FailureDetector, now: float
    ) -> None:
        self.balances: dict[str, EscrowBalance] = {}  # By unit, for the limits that are set.
        # The time spent crawling, over all runs since the recrawl numbered `_recrawl` began.
        self.seconds = store.local.load(b"seconds", float, 0.0)
        # The part of it in which a seed list was being read.
        self.reading_seconds = store.local.load(b"reading seconds", float, 0.0)
        self._recrawl = store.local.load(b"timed recrawl", int, 0)
        self._saved_seconds = self.seconds
        self._store = store
        self._shared = shared
        self._detector = detector
        self._me = self._holder(shared.me)
        self._now = now
        self._wants: str | None = None  # As our peers were last told.
        self._follow_shared_state()
        shared.changed.subscribe(self._follow_shared_state)

    @property
    def out_of_time(self) -> bool:
        most = self._shared.settings.max_time
        return most is not None and self.seconds - self.reading_seconds >= most

    def obstacle(self, rank: int) -> str | None:
        """What holds back work of this rank: a unit of tokens, `LEVEL` for now, or `DEPTH`."""
        if self._max_depth is not None and level_in(rank) > min(self._open_depth, self._max_depth):
            return DEPTH if level_in(rank) > self._max_depth else LEVEL
        for unit, balance in self.balances.items():
            if balance.tokens <= 0 and (unit == BYTES or needs_token(rank)):
                return unit
        return None

    def units_needed(self, rank: int) -> tuple[str, ...]:
        """The units in which work of this rank needs tokens."""
        return tuple(unit for unit in self.balances if unit == BYTES or needs_token(rank))

    def reserve(self, rank: int) -> EscrowBalance | None:
        """Takes a token for what may turn out to be a page."""
        balance = self.balances.get(PAGES) if needs_token(rank) else None
        if balance:
            balance.tokens -= 1
        return balance

    def spend(self, reserved: EscrowBalance | None, capture: Record | None) -> None:
        """Returns the reserved token unless the fetch gave a page, and pays for its bytes."""
        if reserved and not (capture and capture.page):
            reserved.tokens += 1
        if capture and BYTES in self.balances:
            self.balances[BYTES].tokens -= capture.size

    def tick(self, crawling: bool, now: float, reading: bool = False) -> None:
        if crawling:
            # A longer gap means that the process was suspended, which is not time spent crawling.
            step = min(now - self._now, 10 * MAX_STEP_SECONDS)
            self.seconds += step
            if reading:
                self.reading_seconds += step
        self._now = now
        is_timed = self._shared.settings.max_time is not None
        if is_timed and abs(self.seconds - self._saved_seconds) >= MAX_UNSAVED_SECONDS:
            self.save()

    def save(self) -> None:
        self._saved_seconds = self.seconds
        self._store.local.save(b"seconds", self.seconds)
        self._store.local.save(b"reading seconds", self.reading_seconds)
        self._store.local.save(b"timed recrawl", self._recrawl)

    def trade(self, reports: Mapping[str, Report], busy: bool) -> bool:
        """Takes and makes transfers of tokens. Gives whether all of ours have arrived."""
        arrived = True
        for unit, balance in self.balances.items():
            accounts = {
                self._holder(name): report.accounts[unit]
                for name, report in reports.items()
                if unit in report.accounts
            }
            # An agent whose work only waits for tokens keeps some, or they would circle for ever.
            balance.trade(accounts, busy or self._wants in (unit, PAGES))
            arrived = arrived and balance.settled(accounts)
        return arrived

    def accounts(self, wants: str | None) -> dict[str, Account]:
        """Gives the accounts for our report, and remembers the unit that it asks for."""
        self._wants = wants
        return {unit: balance.account(unit == wants) for unit, balance in self.balances.items()}

    def room(self, spent: Mapping[str, int], all_present: bool) -> dict[str, int]:
        """How many tokens of each unit may be made, now that the swarm is quiescent.

        None may while an agent is absent, since it may yet spend those that it holds.
        """
        if self._allotment and not all_present:
            return {}
        return {unit: most - spent.get(unit, 0) for unit, most in self._limits.items()}

    def allot(self, room: Mapping[str, int], wanting: list[str]) -> None:
        """Makes new tokens for the agents that want them, which voids all the old ones."""
        holders = [self._holder(name) for name in wanting]
        tokens = {unit: divide(count, holders) for unit, count in room.items()}
        number = self._shared.roster.version(ALLOTMENTS, "") + 1
        self._shared.set(ALLOTMENTS, "", Allotment(number, self._limits, tokens))

    def _holder(self, name: str) -> str:
        beat = self._detector.beats.get(name)
        return holder(name, beat.incarnation if beat else 0)

    def _follow_shared_state(self) -> None:
        settings = self._shared.settings
        if self._recrawl < self._shared.counter(RECRAWL):
            self._recrawl = self._shared.counter(RECRAWL)
            self.seconds = 0.0
            self.reading_seconds = 0.0
        self._max_depth = settings.max_depth
        self._open_depth = self._shared.level
        # Bytes come first, so an agent that asks for pages has bytes, and can spend what it is
        # given.
        limits = {BYTES: settings.max_bytes, PAGES: settings.max_pages}
        self._limits = {unit: most for unit, most in limits.items() if most is not None}
        allotment = self._shared.roster[ALLOTMENTS].get("")
        self._allotment = allotment if allotment and allotment.limits == self._limits else None
        name = digest_of(self._allotment)
        held = {unit: balance.allotment for unit, balance in self.balances.items()}
        if held != dict.fromkeys(self._limits, name):
            tokens = self._allotment.tokens if self._allotment else {}
            self.balances = {
                unit: EscrowBalance(self._me, name, tokens.get(unit, {}).get(self._me, 0))
                for unit in self._limits
            }
