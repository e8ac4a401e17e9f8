"""Choose the pairs worth comparing, in time that grows in step with the table.

A pair is packed into one number: the lower position in its high half, the other in its low half.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, repeat

import numpy as np

from merge_rules.matching import hashing
from merge_rules.matching.hashing import Arrays, Flags, Hashes, Indexes
from merge_rules.matching.keys import exact_keys_of, keys_of
from merge_rules.matching.table import RecordTable

#: A key held by more records than this says little, and its records are not all compared.
MAX_BLOCK = 30
_FEW_LETTERS = 5


def candidate_pairs(table: RecordTable) -> tuple[Indexes, Indexes]:
    """Each pair of positions that shares a key, once, the lower position first."""
    pairs: Indexes = np.zeros(0, np.int64)
    for holders in key_holders(table):
        pairs = distinct_pairs([pairs, pairs_in(holders)])
    return unpacked(pairs)


def key_holders(table: RecordTable) -> Iterator[Arrays]:
    """For each family of keys: every `key`, its `record`, and what `pairs_in()` needs of that."""
    whole = table.scopes
    for columns in table.columns.values():
        whole = hashing.mix(whole, *(column.hashes for column in columns))
    name = table.profile.name_hashes(table)
    about: Arrays = {
        "name": (np.where(name != 0, name, whole) >> 32).astype(np.uint32),
        "whole": (whole >> 32).astype(np.uint32),
        "initials": table.profile.initials(table),
    }
    # An exact rule pairs its records whatever else they have.
    alike: Arrays = {kind: np.zeros_like(values) for kind, values in about.items()}
    families = [(family, alike) for family in exact_keys_of(table)]
    for number, (family, known) in enumerate(chain(families, zip(keys_of(table), repeat(about)))):
        records = np.concatenate([np.flatnonzero(keys) for keys in family]).astype(np.uint32)
        keys = np.concatenate([keys[keys != 0] for keys in family]) + np.uint64(number)
        yield {"key": keys, "record": records} | {k: v[records] for k, v in known.items()}


def pairs_in(holders: Arrays) -> Indexes:
    """The pairs among the holders of some keys, packed. Every holder of those must be given."""
    order = np.argsort(holders["key"])
    keys, records, initials = (holders[name][order] for name in ("key", "record", "initials"))
    starts = np.flatnonzero(_is_first(keys))
    sizes = np.diff(starts, append=len(keys))
    letters = np.bitwise_count(np.bitwise_or.reduceat(initials, starts))
    crowded = np.repeat(sizes > MAX_BLOCK, sizes)
    # In a block of many people, such as an office, records with other initials are passed over.
    initials[np.repeat((letters <= _FEW_LETTERS) | (sizes <= _FEW_LETTERS), sizes)] = 0
    found, left = [], np.flatnonzero(~crowded)
    for gap in range(1, MAX_BLOCK):
        left = left[left + gap < len(keys)]
        if not len(left := left[keys[left] == keys[left + gap]]):
            break
        one, two = initials[left], initials[left + gap]
        fitting = left[(one == two) | (one == 0) | (two == 0)]
        found.append(packed(records[fitting], records[fitting + gap]))
    # In a crowded block, namesakes are chained: fifty copies of one person are still found.
    name, whole = (holders[kind][order[crowded]] for kind in ("name", "whole"))
    records, keys = records[crowded], hashing.mix(keys[crowded], name)
    order = np.lexsort((records, whole, keys))
    records, keys = records[order], keys[order]
    chained = np.flatnonzero(keys[1:] == keys[:-1])
    return np.concatenate([*found, packed(records[chained], records[chained + 1])])


def packed(one: Indexes, two: Indexes) -> Indexes:
    """Pack pairs, leaving out those of a record with itself."""
    pairs: Indexes = np.minimum(one, two).astype(np.int64) << 32 | np.maximum(one, two)
    return np.compress(one != two, pairs)


def unpacked(pairs: Indexes) -> tuple[Indexes, Indexes]:
    halves = np.ascontiguousarray(pairs, "<i8").view("<i4")
    return halves[1::2], halves[::2]


def distinct_pairs(pairs: Iterable[Indexes]) -> Indexes:
    """Each of these packed pairs once, in order."""
    joined = np.concatenate(list(pairs))
    joined.sort()
    return joined[_is_first(joined)]


def _is_first(ordered: Hashes | Indexes) -> Flags:
    first = np.ones(len(ordered), bool)
    first[1:] = ordered[1:] != ordered[:-1]
    return first
