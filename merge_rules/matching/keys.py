"""A record's match keys (blocking keys). Only records that share a key are compared.

A key depends on nothing but the record and the rules, so stored keys stay valid as the table
changes. Most keys join one value with one part of the name: whichever field has the typo, some
key avoids it.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from merge_rules.matching import hashing
from merge_rules.matching.hashing import Hashes

if TYPE_CHECKING:
    from merge_rules.matching.table import RecordTable

_NONE = np.uint64(0)
_ALONE = ("street", "birthdate", "website", "identifier", "text")


def stored_keys(table: "RecordTable") -> NDArray[np.int64]:
    """A row of keys for each record, signed as databases want them. 0 fills the gaps."""
    families = chain(keys_of(table), exact_keys_of(table))
    columns = [keys for family in families for keys in family]
    keys = np.array(columns, np.uint64).reshape(len(columns), len(table)).T.view(np.int64)
    keys.sort(axis=1)
    keys[:, 1:][keys[:, 1:] == keys[:, :-1]] = 0
    return keys


def keys_of(table: "RecordTable") -> Iterator[list[Hashes]]:
    """Families of keys. Each array has one key per record, or 0 where the record has none."""
    for name, aspect in table.aspects.items():
        columns = table.columns[name]
        if aspect.kind == "email":
            yield [key(table, name, c.reduced(_without_dots)) for c in columns]
        if aspect.kind in _ALONE:
            yield [key(table, name, column.hashes) for column in columns]
        if aspect.kind == "phone":
            yield [key(table, name, c.reduced(_last_digits)) for c in columns]
    yield from table.profile.keys(table)


def exact_keys_of(table: "RecordTable") -> Iterator[list[Hashes]]:
    return ([hashes] for hashes in table.exact)


def anchored(
    table: "RecordTable", anchors: tuple[str, ...], parts: list[Hashes]
) -> Iterator[list[Hashes]]:
    """Keys that join the value of each anchor with each part of a name."""
    for anchor in anchors:
        if columns := table.columns.get(anchor):
            yield [key(table, f"{anchor} and", c.hashes, part) for c in columns for part in parts]


def first_letter(text: str) -> str:
    return text[:1]


def first_letters(text: str) -> str:
    return text[:3]


def _without_dots(address: str) -> str:
    return address.replace(".", "")


def _last_digits(number: str) -> str:
    return number[-7:]


def key(table: "RecordTable", family: str, *parts: Hashes) -> Hashes:
    """One key of these parts for each record that has them all."""
    complete = reduce(np.minimum, parts)
    if not np.count_nonzero(complete):
        return np.zeros(len(complete), np.uint64)
    return np.where(complete, hashing.mix(hashing.label(family), table.scopes, *parts), _NONE)
