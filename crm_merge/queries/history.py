"""Listing and searching past merges.

A search reads the snapshots themselves. An index of old names would slow each merge, and could keep
personal data after its snapshot has expired.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from crm_merge import access
from crm_merge.models import Merge, MergedRecord
from crm_merge.queries import record_names
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row
from crm_merge.storage import snapshots

#: How many snapshots one request may open before it leaves the rest for the next page.
_MOST_OPENED = 2000
_CHUNK = 100
# The characters that JSON does not escape. The database can search for them in any letter case.
_UNESCAPED = re.compile(r"[ !#-\[\]-~]+")


@dataclass(frozen=True, slots=True, kw_only=True)
class HistoryEntry:
    merge: Merge
    #: The survivor's name after the merge, and the other names before. Empty without a snapshot.
    name: str
    former_names: list[str]
    size: int


def find_merges(
    schema: Schema, user: access.User, *, text: str, before: int | None, most: int
) -> tuple[list[HistoryEntry], int | None]:
    """Return the newest matching merges with ids below `before`, and the next page's `before`."""
    merges = access.visible_merges(user, schema).order_by("-pk")
    merges = merges.select_related("rule_version").defer("rule_version__document")
    merges = merges.filter(pk__lt=before) if before else merges
    if text:
        found, resume = _search(schema, merges, text, most + 1)
    else:
        found, resume = list(merges[: most + 1]), None
    return _entries(schema, found[:most]), found[most - 1].pk if len(found) > most else resume


def _search(
    schema: Schema, merges: QuerySet[Merge], text: str, most: int
) -> tuple[list[Merge], int | None]:
    key, words = text.removeprefix("#"), record_names.words_of(text)
    losers = MergedRecord.objects.filter(content_type=schema.content_type, key=key)
    by_key = Q(survivor_key=key) | Q(Exists(losers.filter(merge=OuterRef("pk"))))
    likely = Q(*map(_snapshot_contains, words))
    candidates = merges.annotate(by_key=by_key).filter(by_key | likely)
    columns = [field.attname for field in record_names.naming_fields(schema.model)]
    found: list[Merge] = []
    merge: Any
    for opened, merge in enumerate(islice(_in_chunks(candidates), _MOST_OPENED), 1):
        # The database also finds the words in excluded fields, which must not count.
        if merge.by_key or any(_has_words(row, columns, words) for row in _rows(merge)):
            found.append(merge)
        if len(found) == most or opened == _MOST_OPENED:
            return found, merge.pk
    return found, None


def _in_chunks(merges: QuerySet[Any]) -> Iterator[Merge]:
    chunk = list(merges[:_CHUNK])
    while chunk:
        yield from chunk
        chunk = list(merges.filter(pk__lt=chunk[-1].pk)[:_CHUNK]) if len(chunk) == _CHUNK else []


def _snapshot_contains(word: str) -> Q:
    if parts := _UNESCAPED.findall(word):
        return Q(snapshot__icontains=max(parts, key=len))
    spellings = {word, word.lower(), word.upper(), word.title()}
    return Q(*(Q(snapshot__contains=json.dumps(s)[1:-1]) for s in spellings), _connector=Q.OR)


def _has_words(row: Row, columns: list[str], words: list[str]) -> bool:
    text = "\n".join(str(row.get(column) or "") for column in columns).casefold()
    return all(word.casefold() in text for word in words)


def _rows(merge: Merge) -> list[Row]:
    """Return the survivor's row after the merge and before it, then the losers' rows."""
    if not (snapshot := snapshots.read(merge)):
        return []
    return [snapshot.survivor | snapshot.changes, snapshot.survivor, *snapshot.losers]


def _entries(schema: Schema, merges: list[Merge]) -> list[HistoryEntry]:
    table = schema.table
    blank = {name: "" if f.empty_strings_allowed else None for name, f in table.fields.items()}
    rows = [_rows(merge) for merge in merges]
    names = iter(record_names.names_of(table.instance(blank | row) for own in rows for row in own))
    losers = list(MergedRecord.objects.filter(merge__in=merges).values_list("merge", flat=True))
    entries = []
    for merge, own in zip(merges, rows, strict=True):
        name, *former = list(islice(names, len(own))) or [""]
        others = [other for other in dict.fromkeys(former) if other != name]
        size = losers.count(merge.pk) + 1
        entries.append(HistoryEntry(merge=merge, name=name, former_names=others, size=size))
    return entries
