"""Escrow: a limit for the whole swarm, split into tokens that each agent spends by itself.

See O'Neil, "The Escrow Transactional Method" (1986). An agent that runs out of tokens asks for
more, and its peers transfer some of theirs.

Tokens are made only at quiescence, when the swarm knows exactly what it has spent. Each such issue
is an *allotment*. Tokens live in memory, so a crash can lose some, which the next allotment makes
anew, but nothing can double them. Transfers are gossiped as running totals, so a lost or repeated
message does no harm.
"""

from collections.abc import Mapping
from typing import NamedTuple


class Account(NamedTuple):
    """What an agent tells its peers about one of its balances."""

    allotment: int  # Tokens move only between balances of the same allotment.
    wanting: bool  # The agent has work that waits for these tokens.
    given: dict[str, int]  # All that it has ever transferred, by the `holder` that was to get it.
    taken: dict[str, int]  # All that it has ever received, by the `holder` that sent it.


def holder(agent: str, incarnation: int) -> str:
    """Names one run of an agent. Its tokens are gone after a restart, so the name changes too."""
    return f"{agent}/{incarnation}"


def divide(tokens: int, holders: list[str]) -> dict[str, int]:
    """Shares out the tokens as evenly as whole numbers allow."""
    assert holders, "tokens need someone to hold them"
    each, rest = divmod(max(tokens, 0), len(holders))
    return {name: each + 1 if index < rest else each for index, name in enumerate(holders)}


class EscrowBalance:
    """The tokens of one unit (pages or bytes) that this run of the agent holds."""

    def __init__(self, me: str, allotment: int, tokens: int) -> None:
        self.allotment = allotment
        self.tokens = tokens
        self._me = me
        self._given: dict[str, int] = {}
        self._taken: dict[str, int] = {}

    @property
    def traded(self) -> int:
        """All tokens ever sent or received. It shows a transfer between two termination waves."""
        return sum(self._given.values()) + sum(self._taken.values())

    def account(self, wanting: bool) -> Account:
        return Account(self.allotment, wanting, dict(self._given), dict(self._taken))

    def trade(self, accounts: Mapping[str, Account], busy: bool) -> None:
        """Takes what peers have sent us, and transfers tokens to those that want some.

        They share half of our tokens if we are `busy`, and otherwise all of them.
        """
        wanting = []
        for name, account in accounts.items():
            if account.allotment != self.allotment:
                continue
            if (amount := account.given.get(self._me, 0) - self._taken.get(name, 0)) > 0:
                self._taken[name] = account.given[self._me]
                self.tokens += amount
            elif account.wanting and not self._in_transit(name, account):
                wanting.append(name)
        if wanting:
            for name, amount in divide(self.tokens // 2 if busy else self.tokens, wanting).items():
                if amount:
                    self._given[name] = self._given.get(name, 0) + amount
                    self.tokens -= amount

    def settled(self, accounts: Mapping[str, Account]) -> bool:
        """Whether all our transfers to these peers have arrived."""
        return not any(self._in_transit(name, account) for name, account in accounts.items())

    def _in_transit(self, name: str, account: Account) -> bool:
        return self._given.get(name, 0) > account.taken.get(self._me, 0)
