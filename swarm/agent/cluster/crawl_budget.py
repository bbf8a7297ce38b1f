"""The limits of the whole crawl, as one agent keeps them: tokens, levels and time."""

from collections.abc import Mapping

from swarm.agent.model.priority import level_in, needs_token
from swarm.agent.model.records import Record
from swarm.agent.state.shared import ALLOTMENTS, RECRAWL, Allotment, SharedState
from swarm.agent.state.store import Store
from swarm.exchange.messages import Report
from swarm.ring.escrow import Account, EscrowBalance, divide, holder
from swarm.ring.failure_detector import MAX_STEP_SECONDS, FailureDetector
from swarm.ring.roster import digest_of

PAGES, BYTES, LEVEL, DEPTH = "pages", "bytes", "level", "depth"


class CrawlBudget:
    def __init__(
        self, store: Store, shared: SharedState, detector: FailureDetector, now: float
    ) -> None:
        self.balances: dict[str, EscrowBalance] = {}  # By unit, for the limits that are set.
        # Spent crawling, over all runs since that recrawl began.
        self.seconds = store.local.load(b"seconds", float, 0.0)
        self._recrawl = store.local.load(b"timed recrawl", int, 0)
        self._store, self._shared, self._detector = store, shared, detector
        self._me = self._holder(shared.me)
        self._now = now
        self._wants: str | None = None  # As our peers were last told.
        self._follow_shared_state()
        shared.on_change.append(self._follow_shared_state)

    @property
    def out_of_time(self) -> bool:
        most = self._shared.settings.max_time
        return most is not None and self.seconds >= most

    def obstacle(self, rank: int) -> str | None:
        """What holds back work of this rank: a unit of tokens, `LEVEL` for now, or `DEPTH`."""
        if self._max_depth is not None and level_in(rank) > min(self._level, self._max_depth):
            return DEPTH if level_in(rank) > self._max_depth else LEVEL
        for unit, balance in self.balances.items():
            if balance.tokens <= 0 and (unit == BYTES or needs_token(rank)):
                return unit
        return None

    def reserve(self, rank: int) -> EscrowBalance | None:
        """Takes a token for what may turn out to be a page."""
        balance = self.balances.get(PAGES) if needs_token(rank) else None
        if balance:
            balance.tokens -= 1
        return balance

    def spend(self, reserved: EscrowBalance | None, capture: Record | None) -> None:
        if reserved and not (capture and capture.page):
            reserved.tokens += 1
        if capture and BYTES in self.balances:
            self.balances[BYTES].tokens -= capture.size

    def tick(self, crawling: bool, now: float) -> None:
        self.seconds += min(now - self._now, 10 * MAX_STEP_SECONDS) if crawling else 0.0
        self._now = now

    def save(self) -> None:
        self._store.local.save(b"seconds", self.seconds)
        self._store.local.save(b"timed recrawl", self._recrawl)

    def trade(self, reports: Mapping[str, Report], busy: bool) -> bool:
        """Gives whether all our gifts have arrived."""
        settled = True
        for unit, balance in self.balances.items():
            accounts = {
                self._holder(name): report.accounts[unit]
                for name, report in reports.items()
                if unit in report.accounts
            }
            # Work that only waits for tokens keeps some, or they would go round and round.
            balance.trade(accounts, busy or self._wants in (unit, PAGES))
            settled &= balance.settled(accounts)
        return settled

    def accounts(self, wants: str | None) -> dict[str, Account]:
        self._wants = wants
        return {unit: balance.account(unit == wants) for unit, balance in self.balances.items()}

    def room(self, spent: Mapping[str, int], all_present: bool) -> dict[str, int]:
        """How many tokens a standstill may make. An absent agent may yet spend its own."""
        if self._allotment and not all_present:
            return {}
        return {unit: most - spent.get(unit, 0) for unit, most in self._limits.items()}

    def allot(self, room: Mapping[str, int], wanting: list[str]) -> None:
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
            self._recrawl, self.seconds = self._shared.counter(RECRAWL), 0.0
        self._max_depth, self._level = settings.max_depth, self._shared.level
        # Bytes first: so whoever wants pages has bytes, and can spend a page that it is given.
        limits = {BYTES: settings.max_bytes, PAGES: settings.max_pages}
        self._limits = {unit: most for unit, most in limits.items() if most is not None}
        allotment = self._shared.roster[ALLOTMENTS].get("")
        self._allotment = allotment if allotment and allotment.limits == self._limits else None
        name = digest_of(self._allotment)
        if [(u, p.allotment) for u, p in self.balances.items()] != [
            (u, name) for u in self._limits
        ]:
            tokens = self._allotment.tokens if self._allotment else {}
            self.balances = {
                unit: EscrowBalance(self._me, name, tokens.get(unit, {}).get(self._me, 0))
                for unit in self._limits
            }
