"""Choosing which of a person's records their source keeps, and which it can safely remove.

Files can be partial, and can be imported in any order. So a record is named for removal only if
the one to keep is live, is of the same type, was in a file together with it, and has not been
missing from a file that has it and could be newer.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import Any

from django.db.models import QuerySet

from crm_merge.contacts.models import ImportedFile, ImportedRow
from crm_merge.contacts.source_ids import canonical, id_in, is_global, salesforce_object, spellings
from crm_merge.contacts.source_status import GONE, Status, worst
from crm_merge.exports.record_rows import BATCH
from crm_merge.storage import reads
from crm_merge.storage.chunking import chunks

_COLUMNS = (
    *("pk", "contact_id", "original_contact_id", "file_id", "source", "key", "values"),
    *("digests", "unapplied", "seen_in", "status", "record_type"),
)


@dataclass(frozen=True, slots=True)
class SourceRow:
    """A record in the source, as its last import saw it. See `ImportedRow`."""

    pk: int
    contact_id: int
    original_contact_id: int
    file_id: int
    source: str
    key: str
    values: dict[str, Any]
    digests: dict[str, str] | None
    unapplied: Collection[str] | None
    seen_in: Collection[int]
    status: str
    record_type: str
    #: Another contact has this record's id, in another spelling.
    is_shared: bool = False

    @property
    def id(self) -> str:
        return id_in(self.key)

    @property
    def is_survivors(self) -> bool:
        return self.contact_id == self.original_contact_id


@dataclass(slots=True)
class KeepDecision:
    """What becomes of one contact's records of one type."""

    kept: SourceRow
    removed: list[SourceRow] = field(default_factory=list)
    #: Duplicates that stay, because `kept` is not known to be live beside them.
    unsure: list[SourceRow] = field(default_factory=list)
    #: The survivor's own row, if `kept` stands in for it because it is not live or is older.
    outdated: SourceRow | None = None
    #: Some record of this contact is not live.
    has_retired: bool = False


class RecordsToKeep:
    def __init__(self) -> None:
        files = list(ImportedFile.objects.values_list("pk", "as_of", "imported_at"))
        self._dates = {pk: as_of for pk, as_of, _imported_at in files}
        self._likely_order = {pk: (as_of or imported_at, pk) for pk, as_of, imported_at in files}

    def decide(self, rows: QuerySet[ImportedRow]) -> Iterator[KeepDecision]:
        """A decision for each contact and type of record. The rows must be of one source."""
        for batch in chunks(_by_contact(rows), BATCH):
            twins = _twins(row for group in batch if len(group) > 1 for row in group)
            for group in batch:
                if len(group) == 1:
                    yield KeepDecision(group[0])
                else:
                    yield from self._for_contact(_combined(group, twins))

    def _for_contact(self, rows: list[SourceRow]) -> Iterator[KeepDecision]:
        by_type = defaultdict(list)
        for row in [row for row in rows if row.status not in GONE] or rows[:1]:
            by_type[row.record_type].append(row)
        for candidates in by_type.values():
            decision = KeepDecision(kept := self._keeper(candidates))
            for row in candidates:
                if row is not kept and row.id:
                    is_safe = self._can_replace(kept, row) and not row.is_shared
                    (decision.removed if is_safe else decision.unsure).append(row)
            decision.has_retired = any(row.status != Status.LIVE for row in rows)
            if rows[0].is_survivors and rows[0] is not kept and self._is_outdated(rows[0], kept):
                decision.outdated = rows[0]
            yield decision

    def _keeper(self, rows: list[SourceRow]) -> SourceRow:
        """The first that can replace all the others, or else the one that is likeliest live."""
        rows = [row for row in rows if row.id] or rows
        rows = [row for row in rows if row.status == Status.LIVE] or rows
        files = {pk for row in rows for pk in row.seen_in}
        # Only the survivor's own record is kept on the evidence of dates, if another needs none.
        for row in sorted(rows, key=lambda row: not (row.is_survivors or files <= {*row.seen_in})):
            if all(self._outlasts(row, other) for other in rows):
                return row
        return max(rows, key=lambda row: self._likely_order[self._latest_file(row)])

    def _can_replace(self, kept: SourceRow, row: SourceRow) -> bool:
        if set(kept.seen_in).isdisjoint(row.seen_in) or _could_be_one(kept.id, row.id):
            return False
        # Each has been in a partial file without the other, but the newest file has both.
        has_both = self._latest_file(kept) == self._latest_file(row) == max(row.seen_in)
        return self._outlasts(kept, row) or (has_both and not self._outlasts(row, kept))

    def _outlasts(self, row: SourceRow, other: SourceRow) -> bool:
        """Whether each file that has `other` has `row` too, or is from before `row` existed."""
        return all(self._came_after(row, pk) for pk in other.seen_in if pk not in row.seen_in)

    def _came_after(self, row: SourceRow, file_id: int) -> bool:
        """Neither the order of importing nor the dates in a file prove its age alone."""
        as_of, created = self._dates.get(file_id), row.values.get("created_at")
        is_later = bool(as_of and created and datetime.fromisoformat(created) > as_of)
        return is_later and max(row.seen_in) > file_id

    def _latest_file(self, row: SourceRow) -> int:
        known = [pk for pk in row.seen_in if pk in self._likely_order]
        return max(known, key=self._likely_order.__getitem__)

    def _is_outdated(self, row: SourceRow, kept: SourceRow) -> bool:
        is_older = self._latest_file(row) != self._latest_file(kept) and not self._outlasts(
            row, kept
        )
        return row.status != Status.LIVE or (is_older and row.record_type == kept.record_type)


def _by_contact(rows: QuerySet[ImportedRow]) -> Iterator[list[SourceRow]]:
    contacts = rows.order_by("contact_id").values_list("contact_id", flat=True).distinct()
    query = rows.order_by("contact_id", "pk").values_list(*_COLUMNS)
    batch = list(contacts[:BATCH])
    while batch:
        found = query.filter(contact_id__gte=batch[0], contact_id__lte=batch[-1])
        for _contact, group in groupby(
            (SourceRow(*one) for one in found), attrgetter("contact_id")
        ):
            yield list(group)
        batch = list(contacts.filter(contact_id__gt=batch[-1])[:BATCH])


def _twins(rows: Iterable[SourceRow]) -> dict[str, list[SourceRow]]:
    """The rows of any source that have these rows' ids, by canonical id."""
    keys = {spelling for row in rows for spelling in (row.key, *spellings(row.key))}
    found = defaultdict(list)
    for values in reads.where_in(ImportedRow.objects.values_list(*_COLUMNS), "key", keys):
        row = SourceRow(*values)
        found[canonical(row.key)].append(row)
    return found


def _combined(rows: list[SourceRow], twins: dict[str, list[SourceRow]]) -> list[SourceRow]:
    """A contact's records, each once: the survivor's first, then in the order of importing.

    One record has several rows if its id was spelled in two ways, or if its system's files were
    imported as different sources. What any of those rows shows is true of the record.
    """
    records: dict[str, tuple[tuple[bool, int], SourceRow]] = {}
    for row in sorted(rows, key=lambda row: not row.is_survivors):
        key = canonical(row.key)
        same = [row, *(twin for twin in twins.get(key, ()) if _is_same_record(row, twin))]
        here = [twin for twin in same if twin.contact_id == row.contact_id]
        place = not any(twin.is_survivors for twin in here), min(twin.pk for twin in here)
        record = replace(
            row,
            original_contact_id=row.original_contact_id if place[0] else row.contact_id,
            seen_in={pk for twin in same for pk in twin.seen_in},
            status=worst([twin.status for twin in same]),
            is_shared=any(_has_another_owner(row, twin) for twin in same),
        )
        records.setdefault(key, (place, record))
    return [record for _place, record in sorted(records.values(), key=lambda pair: pair[0])]


def _is_same_record(row: SourceRow, twin: SourceRow) -> bool:
    """Whether two rows with the same id are one record, and not two systems' number 1."""
    email = row.values.get("email")
    return (
        row.source == twin.source
        or row.contact_id == twin.contact_id
        or is_global(row.key)
        or (email is not None and email == twin.values.get("email"))
    )


def _has_another_owner(row: SourceRow, twin: SourceRow) -> bool:
    return twin.contact_id != row.contact_id and twin.source == row.source


def _could_be_one(one: str, other: str) -> bool:
    """An id can lose its leading zeros in a spreadsheet, or have a wrong ending."""
    if salesforce_object(one) and {len(one), len(other)} == {15, 18}:
        return one[:15] == other[:15]
    return one.isdigit() and one.lstrip("0") == other.lstrip("0")
