"""Choosing which of a record's source records to keep, and which are safe to remove.

Files can be partial and can be imported in any order. So a record is listed for removal only if the
record to keep is live, has the same type, appeared in a file together with it, and is not missing
from a possibly newer file that has the other record.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from crm_merge.exports.record_rows import BATCH
from crm_merge.imports import known_rows
from crm_merge.imports.known_rows import KnownRow
from crm_merge.imports.last_seen import as_moment
from crm_merge.imports.row_values import UNKNOWN, readable
from crm_merge.imports.sightings import Sightings
from crm_merge.imports.source_ids import canonical, id_in, is_global, salesforce_object
from crm_merge.imports.source_status import worst
from crm_merge.imports.target import Target
from crm_merge.models.imports import GONE, Status
from crm_merge.schema.schema import Schema
from crm_merge.storage import journal, reads
from crm_merge.storage.chunking import chunks
from crm_merge.storage.journal import CurrentRecord

#: What is read of an `ImportedRow`. Tuples are several times as quick to make as instances.
_COLUMNS = (
    *("pk", "record_key", "after_merge", "file_id", "source_id", "key", "scope", "values"),
    *("cells", "digests", "unapplied", "waiting", "status", "record_type"),
)


@dataclass(slots=True)
class SourceRow:
    """A record in the source, as its last import saw it. See `ImportedRow`."""

    pk: int
    #: Its current record, and whether no merge has taken the record that it created.
    record: CurrentRecord
    of_survivor: bool
    file_id: int
    source: int
    key: str
    scope: str
    #: With encrypted fields readable, and without secrets.
    values: dict[str, Any]
    cells: dict[str, str] | None
    digests: dict[str, str] | None
    unapplied: Collection[str] | None
    waiting: Collection[str] | None
    seen_in: Collection[int]
    status: str
    record_type: str
    #: Another of our records has this one's id, in another spelling.
    is_shared: bool = False

    @property
    def id(self) -> str:
        return id_in(self.key)


@dataclass(slots=True)
class KeepDecision:
    """Which of one record's source records of one type is kept, and which are removed."""

    kept: SourceRow
    #: All the record's rows in this source, of any type and status.
    rows: list[SourceRow]
    removed: list[SourceRow] = field(default_factory=list)
    #: Duplicates that are not removed, because no file shows that `kept` is live alongside them.
    unsure: list[SourceRow] = field(default_factory=list)
    #: The survivor's own row, if `kept` replaces it because it is not live or is older.
    outdated: SourceRow | None = None
    #: One of `rows` is not live.
    has_gone_rows: bool = False


class RecordsToKeep:
    def __init__(self, schema: Schema, source_id: int) -> None:
        self._schema, self.sightings = schema, Sightings(schema)
        self._all_rows = known_rows.rows(schema).values_list(*_COLUMNS, named=True)
        self._rows = self._all_rows.filter(source=source_id)
        target = Target(schema, schema.fixed_layout)
        self._created, self._modified = target.created_name, target.modified_name
        self._emails = target.named("email")[:1]
        files = self.sightings.files.values()
        self._dates = {file.pk: file.as_of for file in files}
        self._likely_order = {file.pk: (file.as_of or file.imported_at, file.pk) for file in files}

    def decide(self, pks: Iterable[Any]) -> Iterator[KeepDecision]:
        """Yield a decision for each of these records that the source has, and each record type."""
        for batch in chunks(pks, BATCH):
            found = known_rows.rows_of(self._schema, batch, self._rows)
            yield from self._decide(
                [self._source_row(row, CurrentRecord(self._schema, pk)) for row in rows]
                for pk, rows in found.items()
            )

    def decide_converted(self, rows: Collection[KnownRow]) -> Iterator[KeepDecision]:
        """Yield a decision for each conversion that took one of these rows' records.

        Its rows are the converted record's, and those of the records that were merged into that.
        """
        columns = ("key", "merge_id", "merge__converted_in")
        entries = (
            journal.merged_or_converted(self._schema).order_by("merge_id").values_list(*columns)
        )
        own = reads.where_in(entries, "key", {row.record_key for row in rows})
        ids = {later or merge_id for _key, merge_id, later in own}
        converted = {key: pk for key, pk, _later in reads.where_in(entries, "merge_id", ids)}
        merged = {key: pk for key, _id, pk in reads.where_in(entries, "merge__converted_in", ids)}
        conversions, groups = merged | converted, defaultdict(list)
        stored = list(reads.where_in(self._rows.order_by("pk"), "record_key", conversions))
        current = known_rows.current_records(self._schema, stored)
        for row in stored:
            if (to := current.get(row.pk)) and to.schema is not self._schema:
                one = replace(self._source_row(row, to), of_survivor=row.record_key in converted)
                groups[conversions[row.record_key]].append(one)
        return self._decide(groups.values())

    def _decide(self, found: Iterable[list[SourceRow]]) -> Iterator[KeepDecision]:
        groups = list(found)
        rows_by_id = self._rows_by_id(row for one in groups if len(one) > 1 for row in one)
        for group in groups:
            if len(group) == 1:
                yield KeepDecision(group[0], group)
            else:
                yield from self._for_record(_combined(group, rows_by_id, self._emails))

    def first_rows(self, count: int) -> Iterator[SourceRow]:
        return map(self._source_row, self._rows.order_by("pk")[:count])

    def _source_row(self, row: Any, record: CurrentRecord | None = None) -> SourceRow:
        """`record` is the row's current record, if that is known."""
        own = CurrentRecord(self._schema, self._schema.table.pk(row.record_key))
        values = row.values
        if dict in map(type, values.values()):
            values = {name: v for name, v in readable(values, {}).items() if v is not UNKNOWN}
        return SourceRow(
            pk=row.pk,
            record=record or own,
            of_survivor=record in (None, own),
            file_id=row.file_id,
            source=row.source_id,
            key=row.key,
            scope=row.scope,
            values=values,
            cells=row.cells,
            digests=row.digests,
            unapplied=row.unapplied,
            waiting=row.waiting,
            seen_in=(),
            status=row.status,
            record_type=row.record_type,
        )

    def _rows_by_id(self, rows: Iterable[SourceRow]) -> dict[str, list[SourceRow]]:
        """Return the rows of any source that have these rows' ids, by canonical id."""
        schema, found = self._schema, defaultdict(list)
        keys = {key for row in rows for key in (canonical(row.key), row.key[:35])}
        same = list(reads.where_in(self._all_rows, "canonical_key", keys))
        current = known_rows.current_records(schema, same)
        for row in same:
            if to := current.get(row.pk):
                found[canonical(row.key)].append(one := self._source_row(row, to))
                one.seen_in = self.sightings.files_with(row.pk) or [row.file_id]
        return found

    def _for_record(self, rows: list[SourceRow]) -> Iterator[KeepDecision]:
        by_type = defaultdict(list)
        for row in [row for row in rows if row.status not in GONE] or rows[:1]:
            by_type[row.record_type].append(row)
        for candidates in by_type.values():
            decision = KeepDecision(kept := self._choose_kept(candidates), rows)
            for row in candidates:
                if row is not kept and row.id:
                    is_safe = self._can_replace(kept, row) and not row.is_shared
                    (decision.removed if is_safe else decision.unsure).append(row)
            decision.has_gone_rows = any(row.status != Status.LIVE for row in rows)
            if rows[0].of_survivor and rows[0] is not kept and self._is_outdated(rows[0], kept):
                decision.outdated = rows[0]
            yield decision

    def _choose_kept(self, rows: list[SourceRow]) -> SourceRow:
        """Return the first row that can replace all the others, else the likeliest to be live."""
        rows = [row for row in rows if row.id] or rows
        rows = [row for row in rows if row.status == Status.LIVE] or rows
        files = {pk for row in rows for pk in row.seen_in}
        # A file that lacks a record may be older than it, or newer than its deletion. So a record
        # that is in every file comes before a survivor that depends on the evidence of dates.
        for row in sorted(rows, key=lambda row: not self._is_in_latest(row, files)):
            if all(self._is_as_recent(row, other) for other in rows):
                return row
        return max(rows, key=lambda row: self._likely_order[self._latest_file(row)])

    def _is_in_latest(self, row: SourceRow, files: set[int]) -> bool:
        """Return whether the row is in all these files, or in one that is proven to be newer.

        The proof is that the later import changed rows, which their modified times allowed.
        """
        known, last = self.sightings.files, max(row.seen_in)
        lacking = [known[pk] for pk in files.difference(row.seen_in) if pk in known]
        proofs = [pk for pk in row.seen_in if pk in known and known[pk].counts.get("updated")]
        are_timed = all(self._modified in file.names for file in (*lacking, known[last]))
        return not lacking or (are_timed and max(proofs, default=0) > max(f.pk for f in lacking))

    def _can_replace(self, kept: SourceRow, row: SourceRow) -> bool:
        if set(kept.seen_in).isdisjoint(row.seen_in) or _could_be_one(kept.id, row.id):
            return False
        # Each has been in a partial file without the other, but the newest file has both.
        has_both = self._latest_file(kept) == self._latest_file(row) == max(row.seen_in)
        return self._is_as_recent(kept, row) or (has_both and not self._is_as_recent(row, kept))

    def _is_as_recent(self, row: SourceRow, other: SourceRow) -> bool:
        """Return whether every file with `other` also has `row`, or predates `row`."""
        return all(self._came_after(row, pk) for pk in other.seen_in if pk not in row.seen_in)

    def _came_after(self, row: SourceRow, file_id: int) -> bool:
        """Return whether the record is newer than the file, by both its dates and import order."""
        as_of = as_moment(self._dates.get(file_id))
        created = as_moment(row.values.get(self._created))
        is_later = bool(as_of and created and created > as_of)
        return is_later and max(row.seen_in) > file_id

    def _latest_file(self, row: SourceRow) -> int:
        known = [pk for pk in row.seen_in if pk in self._likely_order]
        return max(known, key=self._likely_order.__getitem__)

    def _is_outdated(self, row: SourceRow, kept: SourceRow) -> bool:
        in_another_file = self._latest_file(row) != self._latest_file(kept)
        is_older = in_another_file and not self._is_as_recent(row, kept)
        return row.status != Status.LIVE or (is_older and row.record_type == kept.record_type)


def _combined(
    rows: list[SourceRow], rows_by_id: dict[str, list[SourceRow]], emails: list[str]
) -> list[SourceRow]:
    """Return one row for each source record: the survivor's first, then in import order.

    One record has several rows if its id was spelled in two ways, or if its system's files were
    imported as different sources. Those rows are combined.
    """
    records: dict[str, tuple[tuple[bool, int], SourceRow]] = {}
    for row in sorted(rows, key=lambda row: not row.of_survivor):
        key = canonical(row.key)
        same = [row, *(o for o in rows_by_id.get(key, ()) if _is_same_record(row, o, emails))]
        here = [other for other in same if other.record == row.record]
        place = (not any(other.of_survivor for other in here), min(other.pk for other in here))
        record = replace(
            row,
            of_survivor=not place[0],
            seen_in={pk for other in same for pk in other.seen_in} or {row.file_id},
            status=worst([other.status for other in same]),
            is_shared=any(_has_another_owner(row, other) for other in same),
        )
        records.setdefault(key, (place, record))
    return [record for _place, record in sorted(records.values(), key=lambda pair: pair[0])]


def _is_same_record(row: SourceRow, other: SourceRow, emails: list[str]) -> bool:
    """Return whether two rows with equal ids are one record, since systems can reuse an id."""
    if row.scope and other.scope and row.scope != other.scope:
        return False
    return (
        row.source == other.source
        or row.record == other.record
        or is_global(row.key)
        or any(row.values.get(name, "") == other.values.get(name) for name in emails)
    )


def _has_another_owner(row: SourceRow, other: SourceRow) -> bool:
    return other.record != row.record and other.source == row.source


def _could_be_one(one: str, other: str) -> bool:
    """Return whether two ids may be the same but for lost leading zeros or a wrong suffix."""
    if salesforce_object(one) and {len(one), len(other)} == {15, 18}:
        return one[:15] == other[:15]
    return one.isdigit() and one.lstrip("0") == other.lstrip("0")
