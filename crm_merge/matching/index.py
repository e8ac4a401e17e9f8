"""The match index: adding records to it, and looking up candidates in it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from django.db import IntegrityError, transaction
from django.db.models import Model

from crm_merge.matching import encrypted_fields
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.records import MatchRecords
from crm_merge.models import MatchSetup
from crm_merge.registry import get_schema
from crm_merge.schema.schema import Schema
from crm_merge.storage import match_keys, reads
from crm_merge.storage.chunking import chunks
from crm_merge.storage.match_keys import Integers
from crm_merge.storage.transactions import after_commit
from merge_rules.matching import MAX_BLOCK, RecordTable, stored_keys


def key_values(config: MatchConfig, table: RecordTable) -> Integers:
    """Return a row of match keys for each record. Two models never get the same key."""
    values = stored_keys(table)
    np.bitwise_xor(values, config.schema.content_type.pk, out=values, where=values != 0)
    return encrypted_fields.keyed(values) if config.reads_encrypted else values


def neighbours(schema: Schema, values: Integers) -> Counter[str]:
    """Return the records indexed under any of these match keys. Rarer keys count for more."""
    closeness: dict[str, float] = defaultdict(float)
    for chunk in chunks(sorted(set(values[values != 0].tolist())), 5000):
        found = match_keys.holders(schema, chunk, MAX_BLOCK)
        sizes = Counter(value for value, _key in found)
        for value, key in found:
            closeness[key] += 1 / sizes[value]
    return Counter(closeness)


def index_records(config: MatchConfig, keys: Iterable[str]) -> None:
    """Index stored records, so that the check on save finds them before the next scan."""
    schema, reader = config.schema, MatchRecords(config)
    if not (rows := reader.read(keys)):
        return
    indexed: dict[str, set[int]] = defaultdict(set)
    entries = match_keys.entries(schema).values_list("key", "digest")
    for key, digest in reads.where_in(entries, "key", rows):
        indexed[key].add(digest)
    digests = reader.digests(rows, scanned=False).tolist(), reader.digests(rows).tolist()
    pairs = zip(rows.items(), *digests, strict=True)
    if changed := {key: row for (key, row), *own in pairs if indexed[key].isdisjoint(own)}:
        values = key_values(config, RecordTable(config.rules, changed.values()))
        # A save of the same values may have got there first.
        with suppress(IntegrityError), transaction.atomic():
            match_keys.remove(schema, "digest", [d for key in changed for d in indexed[key]])
            match_keys.add(schema, list(changed), reader.digests(changed, scanned=False), values)


def key_of(schema: Schema, record: Model) -> str:
    """Return a record's text key. An instance of a child model may have another key of its own."""
    table = schema.table
    return table.key(table.pk_of({name: getattr(record, name) for name in table.pk_names}))


def note_bulk_write(sender: type[Model], **kwargs: Any) -> None:
    """Have the check on save search a model's whole table until the next scan."""
    rows = MatchSetup.objects.filter(content_type=get_schema(sender).content_type)

    def note() -> None:
        rows.filter(written_in_bulk=False).update(written_in_bulk=True)

    # After the commit, so that no long transaction holds the row, and no scan misses the write.
    after_commit(note)
