"""Has the ledger look at each record again when its schedule says so.

An entry is only a reminder: one that is out of date costs a look, and changes nothing.
"""

from collections.abc import Callable

import trio

from swarm.agent.charter import Charter
from swarm.agent.commits import Commits
from swarm.agent.ledger import Ledger
from swarm.agent.ranks import REMINDER_BYTES, reminder_of
from swarm.agent.signals import Signal
from swarm.agent.store import Store

LOOK_SECONDS = 0.5


class Calendar:
    def __init__(
        self,
        clock: Callable[[], float],
        store: Store,
        commits: Commits,
        charter: Charter,
        ledger: Ledger,
    ) -> None:
        self._clock, self._table, self._commits = clock, store.calendar, commits
        self._charter, self._ledger = charter, ledger
        self._changed = Signal()
        charter.on_change.append(self._changed.set)

    async def run(self) -> None:
        while True:
            while not self._charter.settings.continuous:
                await self._changed.wait()
            await self._remind(reminder_of(b"", self._clock() - 0.001))
            await trio.sleep(LOOK_SECONDS)

    async def _remind(self, end: bytes) -> None:
        for rows in self._table.pages():
            for entry, _ in rows:
                if entry >= end:
                    return
                if self._table.get(entry) is not None:
                    self._table.put(entry, None)
                    self._ledger.review(entry[REMINDER_BYTES:])
            await self._commits.breathe()
