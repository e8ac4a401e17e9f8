"""Counting records by field and by group, as they are and as they were before merging."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.libraries.choices import label_of
from crm_merge.models import Merge
from crm_merge.queries.report.validity import validity_test
from crm_merge.record_names import linked_names
from crm_merge.schema.columns import Column
from crm_merge.schema.layout import Layout, Record
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row
from crm_merge.sets import states
from crm_merge.sets.assignments import owner_column
from crm_merge.storage import journal, reads, snapshots
from crm_merge.storage.chunking import chunks
from merge_rules import is_empty

#: Smaller groups than the largest this many are added up in one row.
_MOST_GROUPS = 15
_GROUPED = ("source", "lead_source")


@dataclass(frozen=True, slots=True, kw_only=True)
class Quality:
    """One field's values at one time."""

    records: int
    filled: int
    valid: int

    @property
    def completeness(self) -> float | None:
        return self.filled / self.records if self.records else None

    @property
    def validity(self) -> float | None:
        return self.valid / self.filled if self.filled else None


@dataclass(frozen=True, slots=True, kw_only=True)
class FieldQuality:
    name: str
    label: str
    before: Quality
    after: Quality


@dataclass(slots=True, kw_only=True)
class Group:
    """The records that had one value, such as one source, before any merge."""

    label: str = ""
    records: int = 0
    #: Those that have since been merged with another, and the others that are in a waiting set.
    merged: int = 0
    waiting: int = 0

    @property
    def share(self) -> float:
        return (self.merged + self.waiting) / self.records

    def add(self, other: "Group") -> None:
        self.records += other.records
        self.merged += other.merged
        self.waiting += other.waiting


@dataclass(frozen=True, slots=True, kw_only=True)
class Breakdown:
    name: str
    label: str
    groups: list[Group]
    #: Whether any record has a value.
    has_values: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class RecordCounts:
    #: The fields that any record has filled.
    fields: list[FieldQuality]
    breakdowns: list[Breakdown]
    #: How many of today's records were counted, if that is a sample of them.
    sample: int | None
    #: The merges whose snapshot has expired or been erased, so that "before" lacks their records.
    unknown_merges: int


def count_records(schema: Schema, user: access.User, most: int | None) -> RecordCounts:
    """Count every record that the user may see, or a sample of `most`, a batch at a time."""
    pks = sorted(set(access.visible_records(schema, user).order_by().values_list("pk", flat=True)))
    sample = most if most is not None and len(pks) > most else None
    if sample:
        # The same records each time, so that a reload does not change the figures.
        pks = sorted(random.Random(0).sample(pks, sample))
    counter = _RecordCounter(schema)
    for batch in chunks(pks):
        counter.add(reads.rows_by_pk(schema.table, batch).values())
    return RecordCounts(
        fields=counter.fields(),
        breakdowns=[_breakdown(c, counter.groups[c.name], user) for c in counter.grouped],
        sample=sample,
        unknown_merges=counter.unknown_merges,
    )


@dataclass(slots=True)
class _Totals:
    records: int = 0
    filled: Counter[str] = field(default_factory=Counter)
    valid: Counter[str] = field(default_factory=Counter)

    def add(self, filled: list[str], valid: list[str]) -> None:
        self.records += 1
        self.filled.update(filled)
        self.valid.update(valid)

    def of(self, name: str) -> Quality:
        return Quality(records=self.records, filled=self.filled[name], valid=self.valid[name])


class _RecordCounter:
    def __init__(self, schema: Schema) -> None:
        self.schema, self.layout = schema, schema.layout()
        self.columns = [column for column in self.layout.columns.values() if _is_reported(column)]
        self.tests = {column.name: validity_test(column) for column in self.columns}
        self.grouped = _grouped_columns(schema, self.layout)
        self.groups: dict[str, dict[Any, Group]] = defaultdict(lambda: defaultdict(Group))
        self.before, self.after = _Totals(), _Totals()
        self.unknown_merges = 0

    def add(self, rows: Iterable[Row]) -> None:
        table = self.schema.table
        current = {table.key(table.pk_of(row)): row for row in rows}
        for key in journal.soft_deleted_among(self.schema, current):
            del current[key]
        earlier, merged = self._before_merging(current)
        waiting = states.live_sets(self.schema, current)
        for key, row in current.items():
            record = self.layout.record(row)
            self.after.add(*(judged := self._judge(record)))
            for old in earlier.get(key) or [record]:
                self.before.add(*judged if old is record else self._judge(old))
                self._group(old, merged=key in merged, waiting=key in waiting)

    def _before_merging(
        self, current: Mapping[str, Row]
    ) -> tuple[dict[str, list[Record]], set[str]]:
        """Return the records that each one was made from, and the keys of merges' survivors."""
        table = self.schema.table
        first: dict[str, dict[Any, Record]] = defaultdict(dict)
        merged = set()
        entries = journal.not_undone(self.schema).order_by("pk")
        for entry in reads.where_in(entries, "living_key", current):
            key, is_merge = entry.living_key, entry.kind == Merge.Kind.MERGE
            if is_merge:
                merged.add(key)
            if not (snapshot := snapshots.read(entry)):
                self.unknown_merges += is_merge
                continue
            for row in (snapshot.survivor, *snapshot.losers):
                # A column that was added since the merge was empty then.
                whole = dict.fromkeys(table.fields) | row
                first[key].setdefault(table.pk_of(row), self.layout.record(whole))
        for key, records in first.items():
            records.setdefault(table.pk(key), self.layout.record(current[key]))
        return {key: list(records.values()) for key, records in first.items()}, merged

    def _judge(self, record: Record) -> tuple[list[str], list[str]]:
        """Return the names of the record's filled fields, and of its valid ones."""
        tests = self.tests
        filled = [name for name, value in record.items() if name in tests and not is_empty(value)]
        return filled, [name for name in filled if tests[name](record[name])]

    def _group(self, record: Record, *, merged: bool, waiting: bool) -> None:
        for column in self.grouped:
            value = record.get(column.name)
            value = value if column.kind == "link" or value is None else str(value).strip()
            group = self.groups[column.name][None if value == "" else value]
            group.records += 1
            group.merged += merged
            group.waiting += waiting and not merged

    def fields(self) -> list[FieldQuality]:
        return [
            FieldQuality(
                name=c.name,
                label=c.label,
                before=self.before.of(c.name),
                after=self.after.of(c.name),
            )
            for c in self.columns
            if self.before.filled[c.name] or self.after.filled[c.name]
        ]


def _is_reported(column: Column) -> bool:
    """Whether people fill the column in. A tick box and a time stamp always have a value."""
    if not column.is_stored or column.read_only or column.automatic:
        return False
    return not (column.kind == "boolean" and column.field and not column.field.null)


def _grouped_columns(schema: Schema, layout: Layout) -> list[Column]:
    columns = [*map(layout.columns.get, _GROUPED), owner_column(schema)]
    return [
        c for c in columns if c and c.kind in ("text", "choice", "link") and not c.role.encrypted
    ]


def _breakdown(column: Column, by_value: Mapping[Any, Group], user: access.User) -> Breakdown:
    """Name the groups, most duplicates first. Values that differ only in case are one group."""
    values = [value for value in by_value if value is not None]
    if column.kind == "link":
        labels = linked_names(column.field, values, user)
    else:
        labels = {v: label_of(column.field, v) if column.kind == "choice" else v for v in values}
    named: dict[Any, Group] = {}
    rest, empty = Group(label=_("All others")), Group(label=_("Not given"))
    for value, group in sorted(by_value.items(), key=lambda item: -item[1].records):
        if value in labels:
            alike = value if column.kind == "link" else value.casefold()
            named.setdefault(alike, Group(label=labels[value])).add(group)
        else:
            (empty if value is None else rest).add(group)
    ranked = sorted(named.values(), key=lambda g: (-g.merged - g.waiting, -g.records, g.label))
    for group in ranked[_MOST_GROUPS:]:
        rest.add(group)
    groups = [group for group in (*ranked[:_MOST_GROUPS], rest, empty) if group.records]
    return Breakdown(name=column.name, label=column.label, groups=groups, has_values=bool(values))
