"""The phases that turn the matching pairs into sets, store them, and close the other sets."""

from collections.abc import Collection, Sequence

import numpy as np

from crm_merge.matching import store_sets
from crm_merge.matching.rescore import ScoredSet, kept_apart
from crm_merge.matching.scan_phases.part import Part, grouped, objects
from crm_merge.matching.scan_phases.reading import own_table
from crm_merge.matching.search import StoredSets
from crm_merge.models import DuplicateSet
from crm_merge.sets import states
from crm_merge.storage.chunking import chunks
from merge_rules.matching import block, divide, table_arrays
from merge_rules.matching.cluster import connected, neighbourhoods

SETS_PER_TRANSACTION = 1000
_SETS_PER_PAGE = 10_000


def group(part: Part) -> None:
    """Give all the records that matches or stored sets connect to one part.

    No two parts then want the same record, or change the same set.
    """
    matches = part.take_joined("matches")
    members = part.take_renumbered("members")
    if not len(matches.get("pair", ())):
        return
    left, right = block.unpacked(matches["pair"])
    links = [left], [right]
    if members:
        order = np.argsort(members["set"])
        ordered, together = members["record"][order], np.diff(members["set"][order]) == 0
        links[0].append(ordered[:-1][together].astype(np.int32))
        links[1].append(ordered[1:][together].astype(np.int32))
    records, lowest = connected(*map(np.concatenate, links))
    receivers = lowest % part.plan.parts
    part.send_divided("grouped matches", receivers[np.searchsorted(records, left)], matches)
    wanted = {"record": records, "receiver": receivers}
    part.send_divided("wanted members", part.holder_of(records), wanted)


def send_members(part: Part) -> None:
    """Send this part's matching records to the parts that make their sets."""
    if wanted := part.take_joined("wanted members"):
        table, keys = own_table(part), part.take_joined("record keys")["key"]
        for receiver, chosen in grouped(wanted["receiver"]):
            positions = wanted["record"][chosen]
            own = positions - part.starts[part.number]
            known = {"positions": positions, "keys": keys[own]}
            part.send("member records", receiver, table_arrays.to_arrays(table, own) | known)
    part.drop("table")
    part.drop("record keys")


def make_sets(part: Part) -> None:
    pieces = [piece for _sender, piece in part.take("member records")]
    if not (matches := part.take_joined("grouped matches")):
        return
    config, table = part.config, table_arrays.from_arrays(part.config.rules, pieces)
    positions, keys = (np.concatenate([p[name] for p in pieces]) for name in ("positions", "keys"))
    keys = keys.tolist()
    stored = stored_sets(part, keys)
    # Of two links with one score, the first is made first, so they need an order.
    order = np.argsort(matches["pair"])
    left, right = np.searchsorted(positions, block.unpacked(matches["pair"][order]))
    free = np.array([key not in stored.reserved for key in keys], bool)
    usable = free[left] & free[right]
    groups = neighbourhoods(left[usable], right[usable], matches["score"][order][usable])
    found = [
        ScoredSet.of(cluster, keys, config.rules.thresholds)
        for within in divide(table, config.statistics, groups, kept_apart(config, keys))
        for cluster in within
    ]
    writer = store(part, found, stored)
    part.send("kept sets", 0, {"set": np.array(sorted(writer.claimed), int)})
    send_changed_meanwhile(part, "overwritten", writer)


def stored_sets(part: Part, keys: Collection[str]) -> StoredSets:
    """The live sets of these records. Those that the scan's filter leaves out count as reserved."""
    stored = store_sets.stored_sets_of(part.schema, keys)
    where = part.scan.where
    return store_sets.within_filter(part.config, stored, where, keys) if where else stored


def store(part: Part, found: Sequence[ScoredSet], stored: StoredSets) -> store_sets.SetWriter:
    """Store the sets that are not stored as they are. A second call finds nothing to do."""
    writer = _writer(part)
    unchanged = {one: pk for pk, one in stored.replaceable.items() if pk not in stored.outdated}
    writer.claimed.update(unchanged[one] for one in found if one in unchanged)
    for batch in chunks([one for one in found if one not in unchanged], SETS_PER_TRANSACTION):
        writer.store(batch)
    return writer


def close_sets(part: Part) -> None:
    """Close the sets from before the scan that it has not found again."""
    kept = part.take_joined("kept sets").get("set", ())
    writer = _writer(part)
    query = store_sets.replaceable(part.schema).filter(pk__lte=part.plan.last_set_id)
    ids, last = query.order_by("pk").values_list("pk", flat=True), 0
    while last < part.plan.last_set_id and (page := list(ids.filter(pk__gt=last)[:_SETS_PER_PAGE])):
        lost, last = np.setdiff1d(page, kept).tolist(), page[-1]
        if part.scan.where:
            keys = [key for own in states.member_keys(lost).values() for key in own]
            lost = list(stored_sets(part, keys).replaceable)
        writer.close(lost)
    send_changed_meanwhile(part, "closed", writer)


def _writer(part: Part) -> store_sets.SetWriter:
    origin = DuplicateSet.Origin.SCAN
    return store_sets.SetWriter(part.config, origin, part.count, part.scan.created_at)


def send_changed_meanwhile(part: Part, name: str, writer: store_sets.SetWriter) -> None:
    if writer.changed_meanwhile:
        part.send(name, 0, {"key": objects(sorted(writer.changed_meanwhile))})
