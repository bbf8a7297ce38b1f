"""Carries a script's or a notebook's own functions to workers, and its own classes back."""

import io
import pickle
import pkgutil
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import cloudpickle

_CACHED = type(cache(len))


class FunctionPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A cloudpickle pickler that can also carry a script's functions under `functools.cache`."""

    def reducer_override(self, thing: Any) -> Any:
        # Left alone, `@cache` would go by name, and the worker has no such script.
        if type(thing) is _CACHED and thing.__module__ == "__main__":
            return _cached, (thing.__wrapped__, thing.cache_parameters())
        return super().reducer_override(thing)


class _ValuePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A cloudpickle pickler for results, which refers to a script's own classes by name."""

    def reducer_override(self, thing: Any) -> Any:
        # A result from the journal is then an instance of the class that the next run defines.
        scripts_class = isinstance(thing, type) and thing.__module__ == "__main__"
        if scripts_class and "<locals>" not in thing.__qualname__:
            return pkgutil.resolve_name, (f"__main__:{thing.__qualname__}",)
        return super().reducer_override(thing)


def pickled_function(function: object) -> bytes:
    data = io.BytesIO()
    FunctionPickler(data).dump(function)
    return data.getvalue()


def pickled_value(value: object) -> bytes:
    try:
        return pickle.dumps(value)  # This is several times quicker than cloudpickle.
    except (pickle.PicklingError, AttributeError, TypeError):
        data = io.BytesIO()
        _ValuePickler(data).dump(value)
        return data.getvalue()


def _cached(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return lru_cache(**parameters)(function)
