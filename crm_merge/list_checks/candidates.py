"""Choosing the stored records to compare with each of many rows.

The choice is that of the check on save. That check searches the unindexed records once for each
row, in SQL. This one reads them once for all the rows, and works out their match keys.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from django.db.models import Q

from crm_merge.matching import index, on_save, unindexed
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.records import MatchRecords
from crm_merge.storage import journal, match_keys
from crm_merge.storage.chunking import chunks
from crm_merge.storage.match_keys import Integers
from merge_rules.matching import MAX_BLOCK, RecordTable, Row

_ROWS_PER_BATCH = 1000
_PAIRS_PER_BATCH = 50_000
_VALUES_PER_QUERY = 5000

#: The text keys of the records that have each match key.
Holders = Mapping[int, list[str]]


class Batch(NamedTuple):
    #: The position of its first row.
    start: int
    #: For each row, the text keys of its candidates.
    keys: list[list[str]]
    records: dict[str, Row]


def whole_table(records: dict[str, Row], count: int) -> Iterator[Batch]:
    """Make every record a candidate of each of `count` rows."""
    size, keys = (
        _PAIRS_PER_BATCH // max(len(records), _PAIRS_PER_BATCH // _ROWS_PER_BATCH),
        [*records],
    )
    for start in range(0, count, size):
        yield Batch(start, [keys] * min(size, count - start), records)


def by_match_keys(
    config: MatchConfig, rows: Sequence[Row], reader: MatchRecords, *, use_index: bool = True
) -> Iterator[Batch]:
    """Yield the candidates of rows of the config's rules, as `reader` reads them."""
    if not rows:
        return
    schema, values = config.schema, index.key_values(config, RecordTable(config.rules, rows))
    others = _unindexed_holders(
        config, MatchRecords(config) if use_index else reader, values, use_index
    )
    for start in range(0, len(rows), _ROWS_PER_BATCH):
        part = values[start : start + _ROWS_PER_BATCH]
        indexed = _indexed_holders(config, part) if use_index else {}
        keys = []
        for own in np.sort(part).tolist():
            more = _closeness(own, others).most_common(unindexed.MOST_FOUND)
            keys.append([*on_save.nearest(_closeness(own, indexed)), *(key for key, _ in more)])
        wanted = {key for own in keys for key in own}
        records = reader.read(wanted)
        # Until the next scan, what a survivor took from a loser is still indexed under the loser.
        gone = journal.current_keys(schema, map(schema.table.pk, wanted - records.keys()))
        survivors = {schema.table.key(old): schema.table.key(new) for old, new in gone.items()}
        records |= reader.read(survivors.values())
        current = (dict.fromkeys(survivors.get(key, key) for key in own) for own in keys)
        yield Batch(start, [[key for key in own if key in records] for own in current], records)


def _closeness(values: list[int], holders: Holders) -> Counter[str]:
    """Count the match keys that each record shares with a row. Rarer keys count for more."""
    closeness: dict[str, float] = defaultdict(float)
    for keys in filter(None, map(holders.get, values)):
        for key in keys:
            closeness[key] += 1 / len(keys)
    return Counter(closeness)


def _indexed_holders(config: MatchConfig, values: Integers) -> Holders:
    holders = defaultdict(list)
    for chunk in chunks(np.unique(values[values != 0]).tolist(), _VALUES_PER_QUERY):
        for value, key in match_keys.holders(config.schema, chunk, MAX_BLOCK):
            holders[value].append(key)
    return holders


def _unindexed_holders(
    config: MatchConfig, reader: MatchRecords, values: Integers, use_index: bool
) -> Holders:
    missing = unindexed.maybe_missing(config) if use_index else Q()
    holders: dict[int, list[str]] = defaultdict(list)
    wanted = np.unique(values[values != 0])
    if missing is None or not len(wanted):
        return holders
    for page in filter(None, reader.pages(reader.query().filter(missing))):
        theirs, keys = index.key_values(config, RecordTable(config.rules, page.values())), [*page]
        places = np.minimum(np.searchsorted(wanted, theirs), len(wanted) - 1)
        shared = wanted[places] == theirs
        for value, at in zip(theirs[shared].tolist(), shared.nonzero()[0].tolist(), strict=True):
            if len(holders[value]) < MAX_BLOCK:
                holders[value].append(keys[at])
    return holders
