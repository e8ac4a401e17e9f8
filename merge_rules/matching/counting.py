"""Count how many records hold each value.

`count_values()` does it for one table. Its steps can also be taken part by part, as long as all
the rows with one `hash` come together for `copies_among()`, and again for `common_values()`.
"""

import numpy as np

from merge_rules.matching import hashing
from merge_rules.matching.hashing import Arrays, Hashes, Indexes
from merge_rules.matching.statistics import Statistics, total_hashes, value_hashes
from merge_rules.matching.table import RecordTable

#: Two holders of a value are the pair itself, so only commoner values need to be remembered.
LEAST_COUNT = 3
_NO_HASHES = np.zeros(0, np.uint64)


def count_values(table: RecordTable) -> Statistics:
    counts = value_counts(table, copies_among(signatures(table)))
    common = common_values(counts, value_holders(table))
    return Statistics(hashes=common["hashes"], counts=common["counts"])


def signatures(table: RecordTable) -> Arrays:
    """A `hash` of each `record`'s name with each of its details, or of the name if it has none."""
    names = table.profile.name_hashes(table)
    bare = names != 0
    hashes, records = [], []
    for kind in table.profile.details:
        for column in table.columns_of(kind):
            (held,) = (column.filled & (names != 0)).nonzero()
            hashes.append(hashing.mix(hashing.label(kind), names[held], column.hashes[held]))
            records.append(held)
            bare[held] = False
    return {
        "hash": np.concatenate([*hashes, names[bare]]),
        "record": np.concatenate([*records, np.flatnonzero(bare)]).astype(np.uint32),
    }


def copies_among(signed: Arrays) -> Indexes:
    """The records that have a signature of an earlier one. They do not make a name common."""
    distinct, places = np.unique(signed["hash"], return_inverse=True)
    records = signed["record"]
    earliest = np.full(len(distinct), np.iinfo(records.dtype).max, records.dtype)
    np.minimum.at(earliest, places, records)
    return np.compress(records != earliest[places], records)


def value_counts(table: RecordTable, copies: Indexes) -> Arrays:
    """The `count` of the records with each `hash` of a value. Only exact rules count the copies."""
    once = np.ones(len(table), bool)
    once[copies] = False
    scopes = table.scopes[once]
    found = [total_hashes("", scopes)]
    # Two exact rules may have the same fields.
    found += {hashes.tobytes(): hashes[hashes != 0] for hashes in table.exact}.values()
    for name, aspect in table.aspects.items():
        held = [column.hashes[once] for column in table.columns[name]]
        found += [value_hashes(aspect.pool, scopes, hashes)[hashes != 0] for hashes in held]
        found.append(total_hashes(name, scopes[np.any(held, axis=0)]))
    hashes, counts = np.unique(np.concatenate(found), return_counts=True)
    return {"hash": hashes, "count": counts.astype(np.uint32)}


def value_holders(table: RecordTable) -> Arrays:
    """The values that are counted once for every different `holder`, by `hash`.

    Three holders make a value a shared one, such as an agent's address or a front desk's number.
    """
    found: list[tuple[Hashes, Hashes]] = [(_NO_HASHES, _NO_HASHES)]
    if shareable := [name for name in table.profile.shareable if name in table.columns]:
        holders = table.profile.holders(table)
        for name in shareable:
            for column in table.columns[name]:
                held = column.filled & (holders != 0)
                values = value_hashes(f"shared {name}", table.scopes[held], column.hashes[held])
                found.append((values, holders[held]))
    found += table.profile.other_counts(table)
    hashes, holders = (np.concatenate(part) for part in zip(*found, strict=True))
    return {"hash": hashes, "holder": holders}


def common_values(counted: Arrays, held: Arrays) -> Arrays:
    """Add up `value_counts()` and `value_holders()`, as the `hashes` and `counts` of Statistics."""
    once = np.unique(hashing.mix(held["hash"], held["holder"]), return_index=True)[1]
    hashes = np.concatenate([counted["hash"], held["hash"][once]])
    distinct, places = np.unique(hashes, return_inverse=True)
    counts = np.bincount(places, np.concatenate([counted["count"], np.ones(len(once))]))
    common = counts >= LEAST_COUNT
    return {"hashes": distinct[common], "counts": counts[common].astype(np.uint32)}
