"""A bounded cache of the latest entries. Unlike an LRU cache, it adds a whole request's in one step."""

from collections.abc import Collection, Mapping
from typing import Generic, TypeVar

_Value = TypeVar("_Value")


class Recent(Generic[_Value]):
    """Two generations. Once the weights added to the newer reach `limit`, the older is dropped."""

    def __init__(self, limit: int) -> None:
        self._limit, self._weight = limit, 0
        self._new: dict[bytes, _Value] = {}
        self._old: dict[bytes, _Value] = {}

    def add(self, entries: Mapping[bytes, _Value], weight: int) -> None:
        if self._weight >= self._limit:
            self._old, self._new, self._weight = self._new, {}, 0
        self._new.update(entries)
        self._weight += weight

    def get(self, key: bytes) -> _Value | None:
        return self._new.get(key, self._old.get(key))

    def among(self, keys: Collection[bytes]) -> set[bytes]:
        """Those of `keys` that are remembered."""
        return {*filter(self._new.__contains__, keys), *filter(self._old.__contains__, keys)}

    def entries(self) -> dict[bytes, _Value]:
        return self._old | self._new
