"""A response's headers as a program reads them."""

from copy import copy
from typing import Any


class Headers(dict[str, str]):
    """A dictionary of headers by lower-case name, in which a name is looked up in any case.

    The values of a repeated header are joined by commas, and `get_list` gives them apart.
    """

    def __init__(self, fields: dict[str, list[str]]) -> None:
        super().__init__((name, ", ".join(values)) for name, values in fields.items())
        self._fields = fields

    def __getitem__(self, name: str) -> str:
        return super().__getitem__(name.lower())

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and super().__contains__(name.lower())

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name.lower(), default)

    def copy(self) -> "Headers":
        return copy(self)

    def get_list(self, name: str, split_commas: bool = False) -> list[str]:
        values = self._fields.get(name.lower(), [])
        if split_commas:
            return [part.strip() for value in values for part in value.split(",")]
        return list(values)

    def multi_items(self) -> list[tuple[str, str]]:
        return [(name, value) for name, values in self._fields.items() for value in values]
