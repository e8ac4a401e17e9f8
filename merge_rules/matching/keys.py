"""A record's match keys (blocking keys). Only records that share a key are compared.

A key depends on nothing but the record and the rules, so stored keys stay valid as the table
changes. Most keys join one value with one part of the name: whichever field has the typo, some
key avoids it.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from merge_rules.matching import hashing
from merge_rules.matching.hashing import Hashes

if TYPE_CHECKING:
    from merge_rules.matching.table import RecordTable

_NONE = np.uint64(0)
_ALONE = ("street", "birthdate", "website", "identifier", "text")


class Key(NamedTuple):
    """How one key is made for each record that has all its parts."""

    family: str
    #: One or two arrays of hashes, with 0 where a record lacks the part.
    parts: tuple[Hashes, ...]


def stored_keys(table: "RecordTable") -> NDArray[np.int64]:
    """A row of keys for each record, signed as databases want them. 0 fills the gaps."""
    wanted = list(chain.from_iterable(_families(table)))
    alike = ([each for each in wanted if len(each.parts) == size] for size in (1, 2))
    exact = np.array(table.exact, np.uint64).reshape(len(table.exact), len(table))
    columns = np.concatenate([*(_hashed(table, some) for some in alike if some), exact])
    keys = np.ascontiguousarray(columns.T).view(np.int64)
    keys.sort(axis=1)
    keys[:, 1:][keys[:, 1:] == keys[:, :-1]] = 0
    return keys


def keys_of(table: "RecordTable") -> Iterator[list[Hashes]]:
    """Families of keys. Each array has one key per record, or 0 where the record has none."""
    return (list(_hashed(table, family)) for family in _families(table))


def _hashed(table: "RecordTable", keys: list[Key]) -> Hashes:
    """A row for each of these keys, which have equally many parts."""
    parts = np.array([each.parts for each in keys]).swapaxes(0, 1)
    families = hashing.label(*(each.family for each in keys))[:, None]
    return np.where(reduce(np.minimum, parts), hashing.mix(families, table.scopes, *parts), _NONE)


def _families(table: "RecordTable") -> Iterator[list[Key]]:
    for name, aspect in table.aspects.items():
        columns = table.columns[name]
        if aspect.kind == "email":
            yield [key(name, c.reduced(_without_dots)) for c in columns]
        if aspect.kind in _ALONE:
            yield [key(name, column.hashes) for column in columns]
        if aspect.kind == "phone":
            yield [key(name, c.reduced(_last_digits)) for c in columns]
    yield from table.profile.keys(table)


def exact_keys_of(table: "RecordTable") -> Iterator[list[Hashes]]:
    return ([hashes] for hashes in table.exact)


def anchored(
    table: "RecordTable", anchors: tuple[str, ...], parts: list[Hashes]
) -> Iterator[list[Key]]:
    """Keys that join the value of each anchor with each part of a name."""
    for anchor in anchors:
        if columns := table.columns.get(anchor):
            values = [column.hashes for column in columns]
            yield [key(f"{anchor} and", value, part) for value in values for part in parts]


def first_letter(text: str) -> str:
    return text[:1]


def first_letters(text: str) -> str:
    return text[:3]


def _without_dots(address: str) -> str:
    return address.replace(".", "")


def _last_digits(number: str) -> str:
    return number[-7:]


def key(family: str, *parts: Hashes) -> Key:
    return Key(family, parts)
