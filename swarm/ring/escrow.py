"""A limit for the whole swarm, as tokens that agents spend and pass on.

Tokens are made only at a standstill, when the swarm knows exactly what it has spent. They live in
memory: a crash can lose tokens, and the next standstill makes them anew, but nothing can double
them. Gifts are running totals in the agents' reports, so a lost or repeated one does no harm.
"""

from collections.abc import Mapping
from typing import NamedTuple


class Account(NamedTuple):
    """What a purse tells its peers. Holders are named by `holder`."""

    allotment: int
    wanting: bool
    given: dict[str, int]
    taken: dict[str, int]


def holder(agent: str, incarnation: int) -> str:
    return f"{agent}/{incarnation}"


def divide(tokens: int, holders: list[str]) -> dict[str, int]:
    each, rest = divmod(max(tokens, 0), len(holders))
    return {name: each + (index < rest) for index, name in enumerate(holders)}


class EscrowBalance:
    """One run's tokens of one unit, under one allotment."""

    def __init__(self, me: str, allotment: int, tokens: int) -> None:
        self.allotment = allotment
        self.tokens = tokens
        self._me = me
        self._given: dict[str, int] = {}
        self._taken: dict[str, int] = {}

    @property
    def traded(self) -> int:
        """Rises with every gift, so a token that passes through between two waves is noticed."""
        return sum(self._given.values()) + sum(self._taken.values())

    def account(self, wanting: bool) -> Account:
        return Account(self.allotment, wanting, dict(self._given), dict(self._taken))

    def trade(self, accounts: Mapping[str, Account], busy: bool) -> None:
        """Takes what peers gave. Gives those that want half of ours, or all unless `busy`."""
        wanting = []
        for name, account in accounts.items():
            if account.allotment != self.allotment:
                continue
            if (gift := account.given.get(self._me, 0) - self._taken.get(name, 0)) > 0:
                self._taken[name] = account.given[self._me]
                self.tokens += gift
            elif account.wanting and not self._in_transit(name, account):
                wanting.append(name)
        if wanting:
            for name, gift in divide(self.tokens // 2 if busy else self.tokens, wanting).items():
                if gift:
                    self._given[name] = self._given.get(name, 0) + gift
                    self.tokens -= gift

    def settled(self, accounts: Mapping[str, Account]) -> bool:
        """Whether all our gifts to these peers have arrived."""
        return not any(self._in_transit(name, account) for name, account in accounts.items())

    def _in_transit(self, name: str, account: Account) -> bool:
        return self._given.get(name, 0) > account.taken.get(self._me, 0)
