"""Working out which duplicate sets there should be among a limited number of records."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations, compress

import numpy as np

from crm_merge.matching import index
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.records import MatchRecords
from crm_merge.matching.rescore import ScoredSet, kept_apart
from crm_merge.storage import match_keys
from merge_rules.matching import RecordTable, Statistics, candidate_pairs, find_clusters, learn
from merge_rules.matching.hashing import Indexes

#: Past this many changed records, or a fifth of the table, a full scan is the quicker one.
MOST_CHANGES = 20_000


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredSets:
    """Some live sets, by whether a scan may change them."""

    #: The sets that a scan may change, by id.
    replaceable: Mapping[int, ScoredSet]
    #: The members of all other live sets, which people made or decided. A scan skips them.
    reserved: Collection[str]
    #: The replaceable sets that are held for too low a confidence. A scan opens or closes them.
    outdated: Collection[int]


def sets_in_table(config: MatchConfig, stored: StoredSets) -> list[ScoredSet]:
    """Return the sets that a full scan would find, for a table that fits in memory."""
    rows = {key: row for page in MatchRecords(config).pages() for key, row in page.items()}
    table = RecordTable(config.rules, rows.values())
    pairs = candidate_pairs(table)
    return _sets(config, stored, table, list(rows), learn(table, *pairs), pairs)


def changed_keys(config: MatchConfig, *, most: int) -> set[str] | None:
    """Return the records that are new, changed or gone since their model's last scan.

    Return None if there are too many. Nothing is stored, so that model's next scan sees them too.
    """
    reader, indexed = MatchRecords(config), match_keys.digests(config.schema)
    changed, seen = set[str](), np.zeros(len(indexed), bool)
    for page in reader.pages():
        digests = reader.digests(page)
        places = np.searchsorted(indexed, digests)
        known = places < np.searchsorted(indexed, digests, side="right")
        seen[places[known]] = True
        changed.update(compress(page, ~known))
        if len(changed) > min(MOST_CHANGES, most):
            return None
    return changed | match_keys.record_keys(config.schema, indexed[~seen].tolist())


def sets_around(
    config: MatchConfig,
    touched: set[str],
    stored_for: Callable[[set[str]], StoredSets],
) -> tuple[list[ScoredSet], dict[int, ScoredSet]]:
    """Return the sets among these records, their neighbours, and the sets that any of them is in.

    Also returns those stored sets, by id. `stored_for` gives at least the sets of some keys.
    """
    rules, reader = config.rules, MatchRecords(config)
    # A record that shared a set with a changed record may belong in another set.
    own = stored_for(touched).replaceable.values()
    touched = touched.union(*(found.keys for found in own if found.keys & touched))
    values = index.key_values(config, RecordTable(rules, reader.read(touched).values()))
    near = touched | index.neighbours(config.schema, values).keys()
    stored = stored_for(near)
    examined = {pk: s for pk, s in stored.replaceable.items() if not near.isdisjoint(s.keys)}
    rows = reader.read(near.union(*(found.keys for found in examined.values())))
    table, keys = RecordTable(rules, rows.values()), list(rows)
    left, right = candidate_pairs(table)
    fresh = np.array([key in touched for key in keys], bool)
    at = {key: position for position, key in enumerate(keys)}
    members = (sorted(at[k] for k in found.keys if k in at) for found in examined.values())
    inner = np.array([pair for own in members for pair in combinations(own, 2)], np.int32)
    outer = np.column_stack([left, right])[fresh[left] | fresh[right]]
    pairs = np.concatenate([outer, inner.reshape(-1, 2)]).T
    return _sets(config, stored, table, keys, config.statistics, pairs), examined


def _sets(
    config: MatchConfig,
    stored: StoredSets,
    table: RecordTable,
    keys: list[str],
    statistics: Statistics,
    pairs: Iterable[Indexes],
) -> list[ScoredSet]:
    left, right = pairs
    if reserved := stored.reserved:
        free = np.fromiter((key not in reserved for key in keys), bool, len(keys))
        usable = free[left] & free[right]
        left, right = left[usable], right[usable]
    clusters = find_clusters(table, statistics, left, right, apart=kept_apart(config, keys))
    return [ScoredSet.of(cluster, keys, config.rules.thresholds) for cluster in clusters]
