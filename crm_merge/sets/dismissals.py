"""Which records people have told apart, followed through later merges."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any
from uuid import uuid4

from crm_merge.models import Separation
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import table_of
from crm_merge.storage import journal, reads, sql


def record(schema: Schema, kind: str, verdicts: Iterable[Sequence[Sequence[Any]]]) -> None:
    """Store verdicts. Each is a list of sides, and each side a list of primary keys."""
    rows = []
    for sides in verdicts:
        start = (schema.content_type.pk, kind, uuid4().hex)
        for side, pks in enumerate(sides):
            rows += [(*start, side, key) for key in schema.table.keys(pks)]
    table = table_of(Separation)
    names = ("content_type_id", "kind", "verdict", "side", "key")
    sql.insert(table, [table.fields[name] for name in names], rows)


def marked_not_duplicates(schema: Schema, groups: Sequence[Sequence[Any]]) -> list[str | None]:
    """For each group of living records: the kind of a verdict that separates two of them."""
    table = schema.table
    separations = Separation.objects.filter(content_type=schema.content_type)
    if not separations.exists():
        return [None] * len(groups)
    living = {key: key for pks in groups for key in table.keys(pks)}
    former = journal.merged_away(schema).values_list("key", "merge__living_key")
    living = dict(reads.where_in(former, "merge__living_key", living)) | living
    marks: dict[str, list[tuple[str, str, int]]] = defaultdict(list)
    query = separations.values_list("key", "kind", "verdict", "side")
    for key, kind, verdict, side in reads.where_in(query, "key", living):
        marks[living[key]].append((kind, verdict, side))
    return [_separating(table.keys(pks), marks) for pks in groups]


def _separating(keys: Sequence[str], marks: dict[str, list[tuple[str, str, int]]]) -> str | None:
    seen: dict[tuple[str, str], set[tuple[str, int]]] = defaultdict(set)
    for key in keys:
        for kind, verdict, side in marks.get(key, ()):
            seen[kind, verdict].add((key, side))
    # One record on two sides was merged by a person since, which separates nothing.
    kinds = [
        kind
        for (kind, _), places in seen.items()
        if len({key for key, _ in places}) > 1 and len({side for _, side in places}) > 1
    ]
    return min(kinds, default=None)
