"""Some records of a table as plain arrays, which another process can join into a table again.

This is several times quicker than reading and normalising the records a second time.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from merge_rules.matching.columns import ValueColumn, Vocabulary
from merge_rules.matching.company_names import Registration
from merge_rules.matching.hashing import Arrays, Indexes
from merge_rules.matching.person_names import Spelling
from merge_rules.matching.rules import MatchRules
from merge_rules.matching.table import RecordTable

#: How to make each kind of collection that a reader may give as a value's detail.
_COLLECTIONS: dict[str, Any] = {
    "tuple": tuple,
    "frozenset": frozenset,
    "Spelling": Spelling._make,
    "Registration": Registration._make,
}


def to_arrays(table: RecordTable, positions: Indexes) -> Arrays:
    """Return these records as arrays of numbers, and of objects that JSON can hold."""
    arrays: Arrays = {"scopes": table.scopes[positions]}
    arrays |= {f"exact {n}": hashes[positions] for n, hashes in enumerate(table.exact)}
    for pool, columns in enumerate(_pools(table)):
        vocabulary = columns[0].vocabulary
        used, codes = _renumbered(np.stack([column.codes[positions] for column in columns]))
        arrays[f"texts {pool}"] = vocabulary.texts[used]
        arrays[f"hashes {pool}"] = vocabulary.hashes[used]
        arrays[f"codes {pool}"] = codes
        for number, column in enumerate(columns):
            if len(column.details) > 1:
                used, codes = _renumbered(column.detail_codes[positions])
                details = map(_as_json, column.details[used])
                arrays[f"details {pool} {number}"] = np.fromiter(details, object, len(used))
                arrays[f"detail codes {pool} {number}"] = codes
    return arrays


def from_arrays(rules: MatchRules, parts: Sequence[Arrays]) -> RecordTable:
    """Join what `to_arrays()` gave for tables with these rules, in order."""
    empty = RecordTable(rules, [])
    if not parts:
        return empty
    joined: dict[int, ValueColumn] = {}
    for pool, columns in enumerate(_pools(empty)):
        vocabulary, codes = _join_values(parts, pool)
        for number, column in enumerate(columns):
            details, detail_codes = _join_details(parts, f"{pool} {number}")
            joined[id(column)] = replace(
                column,
                vocabulary=vocabulary,
                codes=codes[number],
                details=details,
                detail_codes=detail_codes,
            )
    table = copy(empty)
    table.columns = {name: [joined[id(c)] for c in own] for name, own in empty.columns.items()}
    table.scopes = np.concatenate([part["scopes"] for part in parts])
    table.exact = [
        np.concatenate([part[f"exact {n}"] for part in parts]) for n in range(len(empty.exact))
    ]
    return table


def _pools(table: RecordTable) -> Iterator[list[ValueColumn]]:
    """The table's columns, grouped by the vocabulary that they share."""
    pools = defaultdict(list)
    for columns in table.columns.values():
        for column in columns:
            pools[id(column.vocabulary)].append(column)
    return iter(pools.values())


def _renumbered(codes: Indexes) -> tuple[Indexes, Indexes]:
    """Return the codes that are in use, always with 0, and `codes` as positions among those."""
    in_use = np.zeros(int(codes.max(initial=0)) + 1, bool)
    in_use[codes] = in_use[0] = True
    (used,) = in_use.nonzero()
    places = np.zeros(len(in_use), np.min_scalar_type(len(used)))
    places[used] = np.arange(len(used))
    return used, places[codes]


def _join_values(parts: Sequence[Arrays], pool: int) -> tuple[Vocabulary, Indexes]:
    texts, hashes, codes = (
        [part[f"{name} {pool}"] for part in parts] for name in ("texts", "hashes", "codes")
    )
    if len(parts) == 1:
        return Vocabulary(texts[0], hashes[0]), codes[0].astype(np.int32)
    # The empty text has the hash 0, so it keeps the code 0.
    distinct, places = np.unique(np.concatenate(hashes), return_inverse=True)
    joined = np.empty(len(distinct), object)
    joined[places] = np.concatenate(texts)
    own = np.split(places.astype(np.int32), np.cumsum([len(each) for each in hashes[:-1]]))
    renumbered = [new[old] for new, old in zip(own, codes, strict=True)]
    return Vocabulary(joined, distinct), np.concatenate(renumbered, axis=1)


def _join_details(parts: Sequence[Arrays], name: str) -> tuple[Any, Indexes]:
    known: dict[Any, int] = {None: 0}
    codes = []
    for part in parts:
        if (details := part.get(f"details {name}")) is None:
            codes.append(np.zeros(len(part["scopes"]), np.int32))
        else:
            places = [known.setdefault(_from_json(detail), len(known)) for detail in details]
            codes.append(np.array(places, np.int32)[part[f"detail codes {name}"]])
    return np.fromiter(known, object, len(known)), np.concatenate(codes)


def _as_json(detail: Any) -> Any:
    if isinstance(detail, tuple | frozenset):
        return [type(detail).__name__, *map(_as_json, detail)]
    return detail


def _from_json(stored: Any) -> Any:
    if isinstance(stored, list):
        return _COLLECTIONS[stored[0]](map(_from_json, stored[1:]))
    return stored
