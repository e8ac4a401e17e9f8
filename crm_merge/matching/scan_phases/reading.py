"""The phase that reads and normalises the records, and sends on all that later phases need."""

import numpy as np

from crm_merge.matching.records import MatchRecords
from crm_merge.matching.scan_phases import indexing
from crm_merge.matching.scan_phases.part import Part, joined, objects
from crm_merge.sets import states
from merge_rules.matching import RecordTable, Row, block, counting, table_arrays


def read(part: Part) -> int:
    """Return the number of records, by which the following parts know their positions."""
    reader = MatchRecords(part.config)
    rows = own_rows(part, reader)
    keys, digests = objects(list(rows)), reader.digests(rows)
    table = RecordTable(part.config.rules, rows.values())
    del rows
    part.send("record keys", part.number, {"key": keys})
    send_for_comparing(part, table)
    indexing.send_for_storing(part, table, keys, digests, indexing.unindexed(part, digests))
    if live := states.live_sets(part.schema, keys) if part.plan.last_set_id else {}:
        set_ids = np.array([live.get(key, 0) for key in keys], np.int64)
        (members,) = set_ids.nonzero()
        part.send("members", 0, {"record": members, "set": set_ids[members]})
    return len(table)


def send_for_comparing(part: Part, table: RecordTable) -> None:
    part.send("table", part.number, table_arrays.to_arrays(table, np.arange(len(table))))
    part.send_by_hash("key holders", "key", joined(list(block.key_holders(table))))
    part.send_by_hash("signatures", "hash", counting.signatures(table))


def own_rows(part: Part, reader: MatchRecords) -> dict[str, Row]:
    """Read the records of this part's range of primary keys."""
    query, last_keys, pk = reader.query(), part.plan.last_keys, part.schema.table.pk
    if part.number:
        query = query.filter(pk__gt=pk(last_keys[part.number - 1]))
    if part.number < len(last_keys):
        query = query.filter(pk__lte=pk(last_keys[part.number]))
    rows: dict[str, Row] = {}
    for page in reader.pages(query):
        rows |= page
    return rows


def own_table(part: Part) -> RecordTable:
    """The records that the reading part with this one's number has normalised."""
    return table_arrays.from_arrays(part.config.rules, [piece for _, piece in part.read("table")])
