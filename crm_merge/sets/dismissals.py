"""Records that people have marked as not duplicates. A mark follows them through later merges."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any
from uuid import uuid4

from crm_merge.models import Separation
from crm_merge.schema.schema import Schema
from crm_merge.storage import journal, reads, sql


def record(schema: Schema, kind: str, decisions: Iterable[Sequence[Sequence[Any]]]) -> None:
    """Store decisions. Each is a list of sides, and each side a list of primary keys."""
    rows = []
    for sides in decisions:
        start = (schema.content_type.pk, kind, uuid4().hex)
        for side, pks in enumerate(sides):
            rows += [(*start, side, key) for key in schema.table.keys(pks)]
    sql.insert_rows(Separation, ("content_type_id", "kind", "verdict", "side", "key"), rows)


def forget(schema: Schema, keys: Iterable[str]) -> None:
    """Remove the dismissals that are about exactly these records."""
    marks = Separation.objects.filter(
        content_type=schema.content_type, kind=Separation.Kind.DISMISSED
    )
    theirs = reads.where_in(marks.values_list("verdict", flat=True), "key", keys)
    about: dict[str, set[str]] = defaultdict(set)
    for decision, key in reads.where_in(
        marks.values_list("verdict", "key"), "verdict", set(theirs)
    ):
        about[decision].add(key)
    marks.filter(verdict__in=[v for v, named in about.items() if named == set(keys)]).delete()


def marked_not_duplicates(schema: Schema, groups: Sequence[Sequence[Any]]) -> list[str | None]:
    """For each group of records, return the kind of a decision that separates two of them."""
    table = schema.table
    separations = Separation.objects.filter(content_type=schema.content_type)
    if not separations.exists():
        return [None] * len(groups)
    current = {key: key for pks in groups for key in table.keys(pks)}
    former = journal.merged_away(schema).values_list("key", "merge__living_key")
    current = dict(reads.where_in(former, "merge__living_key", current)) | current
    marks: dict[str, list[tuple[str, str, int]]] = defaultdict(list)
    query = separations.values_list("key", "kind", "verdict", "side")
    for key, kind, decision, side in reads.where_in(query, "key", current):
        marks[current[key]].append((kind, decision, side))
    return [_separating(table.keys(pks), marks) for pks in groups]


def _separating(keys: Sequence[str], marks: dict[str, list[tuple[str, str, int]]]) -> str | None:
    seen: dict[tuple[str, str], set[tuple[str, int]]] = defaultdict(set)
    for key in keys:
        for kind, decision, side in marks.get(key, ()):
            seen[kind, decision].add((key, side))
    # A record that is on two sides was merged by a person afterwards, so it separates nothing.
    kinds = [
        kind
        for (kind, _), places in seen.items()
        if len({key for key, _ in places}) > 1 and len({side for _, side in places}) > 1
    ]
    return min(kinds, default=None)
