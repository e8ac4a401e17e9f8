"""Listing and searching past merges.

A search reads the current survivors, and the snapshots themselves. An index of old names would slow
each merge, and could keep personal data after its snapshot has expired.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from crm_merge import access, record_names
from crm_merge.models import Merge, MergedRecord
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row
from crm_merge.storage import snapshots, text_search

#: How many snapshots one request may open before it leaves the rest for the next page.
_MOST_OPENED = 2000
_CHUNK = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class HistoryEntry:
    merge: Merge
    #: The survivor's name after the merge, and the other names before. Empty without a snapshot.
    name: str
    former_names: list[str]
    size: int
    #: The name that the record has today, if it has another.
    current_name: str


def merges_of(schema: Schema, user: access.User) -> QuerySet[Merge]:
    """Return the model's visible merges, with the conversions of its records into other models."""
    if not schema.converts_into:
        return access.visible_merges(user, schema)
    about = {"content_type": schema.content_type}
    converted = Exists(MergedRecord.objects.filter(merge=OuterRef("pk"), **about))
    return access.visible_merges(user).filter(Q(**about) | Q(converted, kind=Merge.Kind.CONVERT))


def find_merges(
    schema: Schema, user: access.User, *, text: str, before: int | None, most: int
) -> tuple[list[HistoryEntry], int | None]:
    """Return the newest matching merges with ids below `before`, and the next page's `before`."""
    merges = merges_of(schema, user).order_by("-pk")
    merges = merges.select_related("rule_version").defer("rule_version__document")
    merges = merges.filter(pk__lt=before) if before else merges
    if text:
        found, resume = _search(schema, merges, text, most + 1)
    else:
        found, resume = list(merges[: most + 1]), None
    return _entries(schema, found[:most], user), found[most - 1].pk if len(found) > most else resume


def _search(
    schema: Schema, merges: QuerySet[Merge], text: str, most: int
) -> tuple[list[Merge], int | None]:
    key, terms = text.removeprefix("#"), text_search.terms(text)
    losers = MergedRecord.objects.filter(content_type=schema.content_type, key=key)
    ours = {"content_type": schema.content_type}
    by_key = Q(survivor_key=key, **ours) | Q(Exists(losers.filter(merge=OuterRef("pk"))))
    current = schema.table.query().filter(record_names.search(schema, text))
    by_key |= Q(access.key_among(schema, current, "living_key"), erased_at=None, **ours)
    likely = Q(*map(_snapshot_contains, terms))
    candidates = merges.annotate(by_key=by_key).filter(by_key | likely)
    found: list[Merge] = []
    merge: Any
    for opened, merge in enumerate(islice(_in_chunks(candidates), _MOST_OPENED), 1):
        # The database also finds the words in excluded fields, which must not count.
        if merge.by_key or any(_has_terms(own, row, terms) for own, row in _rows(merge)):
            found.append(merge)
        if len(found) == most or opened == _MOST_OPENED:
            return found, merge.pk
    return found, None


def _in_chunks(merges: QuerySet[Any]) -> Iterator[Merge]:
    chunk = list(merges[:_CHUNK])
    while chunk:
        yield from chunk
        chunk = list(merges.filter(pk__lt=chunk[-1].pk)[:_CHUNK]) if len(chunk) == _CHUNK else []


def _snapshot_contains(term: text_search.Term) -> Q:
    anyhow = Q(snapshot__regex=term.json_pattern)
    if term.digits:
        return anyhow
    # The pattern is slow, and adds nothing for a snapshot in which no character is escaped.
    return Q(snapshot__icontains=text_search.fold(term.text)) | Q(snapshot__contains="\\") & anyhow


def _has_terms(schema: Schema, row: Row, terms: list[text_search.Term]) -> bool:
    columns = [field.attname for field in record_names.searched_fields(schema.model)]
    return text_search.has_terms("\n".join(str(row.get(c) or "") for c in columns), terms)


def _rows(merge: Merge) -> list[tuple[Schema, Row]]:
    """Return the survivor's row after the merge and before it, then the removed records' rows."""
    if not (snapshot := snapshots.read(merge)):
        return []
    own = [snapshot.survivor | snapshot.changes, snapshot.survivor]
    return [*((merge.schema, row) for row in own), *snapshot.removed(merge.schema)]


def _names(rows: list[tuple[Schema, Row]]) -> Iterator[str]:
    """Yield the name of each row, with the queries of one `names_of()` for each model."""
    names = {}
    for schema in {schema for schema, _row in rows}:
        fields, instance = schema.table.fields, schema.table.instance
        blank = {name: "" if f.empty_strings_allowed else None for name, f in fields.items()}
        records = (instance(blank | row) for own, row in rows if own is schema)
        names[schema] = iter(record_names.names_of(records))
    return (next(names[schema]) for schema, _row in rows)


def _entries(schema: Schema, merges: list[Merge], user: access.User) -> list[HistoryEntry]:
    rows = [_rows(merge) for merge in merges]
    names = _names([row for own in rows for row in own])
    losers = list(MergedRecord.objects.filter(merge__in=merges).values_list("merge", flat=True))
    ours = [merge for merge in merges if merge.schema is schema]
    keys = {m: m.living_key for m in ours if m.living_key and not (m.undone_at or m.erased_at)}
    today = record_names.names_by_key(schema, set(keys.values()), user)
    entries = []
    for merge, own in zip(merges, rows, strict=True):
        name, *former = list(islice(names, len(own))) or [""]
        others = [other for other in dict.fromkeys(former) if other != name]
        size = losers.count(merge.pk) + 1
        current = today.get(keys.get(merge, ""), "")
        entries.append(
            HistoryEntry(
                merge=merge,
                name=name,
                former_names=others,
                size=size,
                current_name=current if current != name else "",
            )
        )
    return entries
