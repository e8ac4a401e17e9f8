"""Choose the pairs worth comparing, in time that grows in step with the table."""

import numpy as np

from merge_rules.matching import hashing
from merge_rules.matching.hashing import Hashes, Indexes
from merge_rules.matching.keys import exact_keys_of, keys_of
from merge_rules.matching.table import RecordTable

#: A key held by more records than this says little, and its records are not all compared.
MAX_BLOCK = 30
_FEW_LETTERS = 5


def candidate_pairs(table: RecordTable) -> tuple[Indexes, Indexes]:
    """Each pair of positions that shares a key, once, the lower position first."""
    pairs: Indexes = np.zeros(0, np.int64)
    likeness, initials = _likeness(table), table.profile.initials(table)
    for family in keys_of(table):
        pairs = _union(pairs, _pairs_in(family, *likeness, initials))
    alike = np.zeros(len(table), np.uint64)
    for family in exact_keys_of(table):
        pairs = _union(pairs, _pairs_in(family, alike, alike, alike))
    halves = pairs.astype("<i8", copy=False).view("<i4")
    return halves[1::2], halves[::2]


def _likeness(table: RecordTable) -> tuple[Hashes, Hashes]:
    """Hashes of each record's name, and of the whole record."""
    whole = table.scopes
    for columns in table.columns.values():
        whole = hashing.mix(whole, *(column.hashes for column in columns))
    name = table.profile.name_hashes(table)
    return np.where(name != 0, name, whole), whole


def _pairs_in(family: list[Hashes], name: Hashes, whole: Hashes, initials: Hashes) -> list[Indexes]:
    records = np.concatenate([np.flatnonzero(keys) for keys in family])
    keys = np.concatenate([keys[keys != 0] for keys in family])
    order = np.argsort(keys)
    records, keys = records[order], keys[order]
    _, starts, sizes = np.unique(keys, return_index=True, return_counts=True)
    letters = np.bitwise_count(np.bitwise_or.reduceat(initials[records], starts))
    crowded = np.repeat(sizes > MAX_BLOCK, sizes)
    small = np.repeat((letters <= _FEW_LETTERS) | (sizes <= _FEW_LETTERS), sizes) & ~crowded
    found = _all_pairs(records[small], keys[small])
    # In a block of many people, such as an office, records with other initials are passed over.
    for pairs in _all_pairs(records[~small & ~crowded], keys[~small & ~crowded]):
        one, two = initials[pairs >> 32], initials[pairs & 0xFFFFFFFF]
        found.append(pairs[(one == two) | (one == 0) | (two == 0)])
    # In a crowded block, namesakes are chained: fifty copies of one person are still found.
    records, keys = records[crowded], hashing.mix(keys[crowded], name[records[crowded]])
    order = np.lexsort((records, whole[records], keys))
    records, keys = records[order], keys[order]
    chained = np.flatnonzero(keys[1:] == keys[:-1])
    return [*found, _packed(records[chained], records[chained + 1])]


def _all_pairs(records: Indexes, keys: Hashes) -> list[Indexes]:
    found = []
    starts = np.arange(len(keys))
    for gap in range(1, MAX_BLOCK):
        starts = starts[starts + gap < len(keys)]
        starts = starts[keys[starts] == keys[starts + gap]]
        found.append(_packed(records[starts], records[starts + gap]))
    return found


def _packed(one: Indexes, two: Indexes) -> Indexes:
    packed: Indexes = np.minimum(one, two).astype(np.int64) << 32 | np.maximum(one, two)
    return np.compress(one != two, packed)


def _union(pairs: Indexes, more: list[Indexes]) -> Indexes:
    joined = np.concatenate([pairs, *more])
    joined.sort()
    fresh = np.ones(len(joined), bool)
    fresh[1:] = joined[1:] != joined[:-1]
    return joined[fresh]
