"""The phases that bring the match index up to date.

New entries are stored before their keys, because erasure finds a key through its entry. The
outdated entries go last, so that the check on save finds every record throughout.
"""

from functools import partial

import numpy as np

from crm_merge.matching import index
from crm_merge.matching.records import MatchRecords
from crm_merge.matching.scan_phases.part import Part, joined
from crm_merge.storage import match_keys, reads
from crm_merge.storage.chunking import chunks
from crm_merge.storage.match_keys import Integers
from crm_merge.storage.transactions import atomically
from merge_rules.matching import RecordTable
from merge_rules.matching.columns import Objects
from merge_rules.matching.hashing import Arrays, Flags

_ENTRIES_PER_TRANSACTION = 10_000


def list_entries(part: Part) -> int:
    """List one range of the entries. One that a `save()` adds later is never taken for outdated."""
    digests = match_keys.digests(part.schema, part.hash_range())
    part.send("indexed", part.number, {"digest": digests})
    return len(digests)


def unindexed(part: Part, digests: Integers) -> Flags:
    """Note that records with these digests exist, and return which of them have no entry."""
    part.send_by_hash("seen", "digest", {"digest": digests})
    if not any(part.results("list entries")):
        return np.ones(len(digests), bool)
    return ~np.isin(digests, match_keys.digests_among(digests))


def find_outdated(part: Part) -> int:
    """Find the entries in one range whose record has changed or gone. Return how many."""
    indexed, seen = part.take_joined("indexed")["digest"], part.take_joined("seen")
    outdated = indexed[~np.isin(indexed, seen.get("digest", indexed[:0]))]
    part.send("outdated", part.number, {"digest": outdated})
    return len(outdated)


def send_for_storing(
    part: Part, table: RecordTable, keys: Objects, digests: Integers, new: Flags
) -> None:
    """Send on the entries and the match keys of the `new` ones among these records."""
    chosen = new | part.plan.keys_missing
    if not chosen.any():
        return
    values = index.key_values(part.config, table.part(np.flatnonzero(chosen)))
    sizes = np.count_nonzero(values, axis=1).astype(np.uint16)
    pairs = {"value": values[values != 0], "digest": np.repeat(digests[chosen], sizes)}
    part.send_by_hash("new keys", "value", pairs)
    values, sizes = values[new[chosen]], sizes[new[chosen]]
    entries = {
        "key": keys[new],
        "digest": digests[new],
        "size": sizes,
        "values": values[values != 0],
    }
    part.send("new entries", part.number, entries)


def store_entries(part: Part) -> int:
    if not (new := joined([piece for _sender, piece in part.read("new entries")])):
        return 0
    entries = new["key"].tolist(), new["digest"], new["size"], new["values"]

    def store() -> None:
        match_keys.insert_entries(part.schema, *entries)
        part.config.mark_indexing()

    part.write(store)
    return len(new["key"])


def store_keys(part: Part) -> None:
    """Store one range of match keys. In that order, each page of their index is written once."""
    if new := part.take_joined("new keys"):
        for insert in match_keys.key_inserts(new["value"], new["digest"]):
            atomically(insert)


def remove_outdated(part: Part) -> None:
    if new := part.take_joined("new entries"):
        _remove_overtaken(part, new)
    for digests in chunks(
        part.take_joined("outdated")["digest"].tolist(), _ENTRIES_PER_TRANSACTION
    ):
        atomically(partial(match_keys.remove, part.schema, "digest", digests))


def _remove_overtaken(part: Part, new: Arrays) -> None:
    """Remove what this scan has indexed of records that were deleted or saved since it read them.

    Deleting a record may have come before its entry was stored. Deleting or saving it may also
    have removed the entry before its keys were stored, and erasure could not find those.
    """
    pks = list(map(part.schema.table.pk, new["key"].tolist()))
    present = reads.present(MatchRecords(part.config).query(), pks)
    entered = match_keys.digests_among(new["digest"])
    if min(len(present), len(entered)) < len(pks):
        stale = ~np.isin(new["digest"], entered) | np.array([pk not in present for pk in pks])
        digests, sizes = new["digest"][stale], new["size"][stale]
        values = new["values"][np.repeat(stale, new["size"])]
        atomically(partial(match_keys.remove_with_keys, digests, sizes, values))
