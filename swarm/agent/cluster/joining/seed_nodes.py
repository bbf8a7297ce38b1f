"""Seed nodes: the agents that `--join` names, through which a swarm is found."""

from collections.abc import Awaitable, Callable, Sequence

import trio

LOOK_UP_SECONDS = 30.0


class SeedNodes:
    """The addresses behind those names. A name may stand for many, and they may change."""

    def __init__(
        self, names: Sequence[str], expand: Callable[[str], Awaitable[Sequence[str]]]
    ) -> None:
        self._expand = expand
        self._found: dict[str, Sequence[str]] = dict.fromkeys(names, ())

    @property
    def addresses(self) -> list[str]:
        return list(dict.fromkeys(each for found in self._found.values() for each in found))

    async def look_up(self) -> None:
        """Looks up every name. One that gets no answer keeps its last addresses."""
        for name, last in self._found.items():
            self._found[name] = await self._expand(name) or last

    async def run(self) -> None:
        while self._found:
            await self.look_up()
            await trio.sleep(LOOK_UP_SECONDS)
