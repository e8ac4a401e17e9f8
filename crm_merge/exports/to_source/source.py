"""A system that a model's records were imported from: its files, columns and rows."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _

from crm_merge import access, models
from crm_merge.exports.record_rows import BATCH
from crm_merge.exports.sheet import ExportRefused
from crm_merge.exports.to_source.records_to_keep import KeepDecision, RecordsToKeep, SourceRow
from crm_merge.imports import known_rows
from crm_merge.imports.cell_writer import CellWriter
from crm_merge.imports.known_rows import KnownRow
from crm_merge.imports.readers.table import plain
from crm_merge.imports.sightings import in_ranges
from crm_merge.imports.target import Target
from crm_merge.models import ImportedFile, ImportedRow
from crm_merge.schema.schema import Schema
from crm_merge.storage import journal, reads

_FULL_NAMES = ("name", "fullname", "contactname", "leadname", "displayname", "customername")
_SAMPLE_ROWS = 2_000


@dataclass(frozen=True, slots=True, kw_only=True)
class SourceColumn:
    header: str
    #: The field that it fills or, if its cells are only kept with their rows, `cell:LABEL`.
    name: str
    #: It holds the whole of a name that the model has in parts.
    is_full_name: bool = False
    #: The record's opt-outs that a refusal in it sets.
    sets: tuple[str, ...] = ()


def _visible_rows(schema: Schema, user: access.User) -> QuerySet[ImportedRow]:
    rows = known_rows.rows(schema)
    if not access.is_limited(schema, user):
        return rows
    records = access.visible_records(schema, user)
    leads_here = access.key_among(schema, records, "living_key", "merge__")
    merged = journal.merged_away(schema).filter(leads_here).values("key")
    return rows.filter(access.key_among(schema, records, "record_key") | Q(record_key__in=merged))


def visible_sources(schema: Schema, user: access.User) -> list[models.Source]:
    """Return each source that has a record of this model that the user may see."""
    rows = _visible_rows(schema, user)
    sources = models.Source.objects.order_by("name")
    return [source for source in sources if rows.filter(source=source).exists()]


def source_names(schema: Schema, user: access.User) -> list[str]:
    return [source.name for source in visible_sources(schema, user)]


def listed(names: Collection[str], most: int = 12) -> str:
    shown = ", ".join(f"“{name}”" for name in list(names)[:most])
    more = _("%(names)s and %(count)s more") % {"names": shown, "count": len(names) - most}
    return more if len(names) > most else shown


class Source:
    """One source's files of one model."""

    def __init__(self, schema: Schema, name: str, user: access.User) -> None:
        self.stored = _choose(schema, name, visible_sources(schema, user))
        self.name, self.schema, self.user = self.stored.name, schema, user
        self.target = Target(schema)
        self.layout = self.target.layout
        self.records_to_keep = RecordsToKeep(schema, self.stored.pk)
        self.rows = known_rows.rows(schema).filter(source=self.stored)
        #: The latest first.
        self.files = self._files()
        #: By name, in the latest file's order and then that of earlier files.
        self.columns: dict[str, SourceColumn] = {}
        #: The headers of the columns whose cells were not kept.
        self.unread: dict[str, None] = {}
        #: For a link whose ids are in a custom field's column, that field.
        self.link_fields: dict[str, str] = {}
        self._labels = {file.pk: self._add(file) for file in self.files}
        self._latest_labels = {
            name: label for one in reversed(self._labels.values()) for name, label in one.items()
        }
        self._labels_by_files: dict[tuple[int, ...], dict[str, str]] = {}
        self.headers = {name: column.header for name, column in self.columns.items()}
        self.writer = (schema.imports.writer or CellWriter)(self.layout, self.files)
        self.overflows = self.writer.overflows(self.headers)
        ids = [self.target.id_name, *self.target.unique_names]
        #: The column by which the source knows its records, or "".
        self.id_name = next((name for name in ids if name in self.columns), "")

    def _files(self) -> list[ImportedFile]:
        rows = _visible_rows(self.schema, self.user).filter(source=self.stored)
        firsts = set(rows.values_list("file_id", flat=True).distinct())
        every = self.records_to_keep.sightings.files.values()
        later = [f for f in every if f.source_id == self.stored.pk and f.pk not in firsts]
        later = [file for file in later if not (file.undone_at or file.is_own_export)]
        if later and access.is_limited(self.schema, self.user):
            ids = list(rows.values_list("pk", flat=True))
            later = [file for file in later if any(in_ranges(file.row_ranges, pk) for pk in ids)]
        files = [*later, *(file for file in every if file.pk in firsts)]
        are_dated = all(file.as_of for file in files)

        def age(file: ImportedFile) -> tuple[Any, ...]:
            as_of = file.as_of if are_dated else 0
            return not file.is_own_export, as_of, file.same_as or file.pk, file.pk

        return sorted(files, key=age, reverse=True)

    def _add(self, file: ImportedFile) -> dict[str, str]:
        """Add a file's columns. Returns their labels in that file, by name."""
        target, labels, formats = self.target, dict[str, str](), file.formats
        has_parts = target.named("first_name") and target.named("last_name")
        self.link_fields = file.links | self.link_fields
        for (header, name), label in zip(file.columns, file.labels, strict=True):
            column = target.columns.get(name)
            is_name = has_parts and plain(header) in _FULL_NAMES and not (column and column.field)
            is_full_name = bool(is_name) or label == formats.get("full_name")
            # A file from release 0.1.0 kept only the cells that a field holds.
            is_kept = label not in formats["skipped"] if formats else is_full_name
            if name is None and is_kept:
                name = f"cell:{label}"
            elif not column or name in labels or (file.is_own_export and name in target.links):
                self.unread[header] = None
                continue
            labels[name] = label
            sets = tuple(formats.get("sets", {}).get(label, ()))
            found = SourceColumn(header=header, name=name, is_full_name=is_full_name, sets=sets)
            self.columns.setdefault(name, found)
        return labels

    @property
    def separator(self) -> str:
        """What its latest file has between cells."""
        return str(self.files[0].formats.get("separator") or ",") if self.files else ","

    def id_header(self) -> str:
        if not self.id_name:
            sentence = _(
                "The files from “%(source)s” have no id column, so a loader could not tell which "
                "records are meant. Export the records as imported, and replace them all."
            )
            raise ExportRefused(sentence % {"source": self.name}, code="no_ids")
        return self.headers[self.id_name]

    def files_of(self, row: SourceRow) -> list[ImportedFile]:
        """Return the files that had a row, the latest first."""
        return [f for f in self.files if f.pk == row.file_id or in_ranges(f.row_ranges, row.pk)]

    def labels_in(self, file: ImportedFile) -> dict[str, str]:
        return self._labels[file.pk]

    def other_headers(self, row: SourceRow) -> set[str]:
        """Return the columns in which a row's cell is from a file of another layout."""
        return {name for name, _label in self.labels_of(row).items() - self._latest_labels.items()}

    def labels_of(self, row: SourceRow) -> dict[str, str]:
        """Return the columns that any file of this row had, each with its latest label."""
        ids = tuple(file.pk for file in self.files_of(row))
        if ids not in self._labels_by_files:
            pairs = (pair for pk in reversed(ids) for pair in self._labels[pk].items())
            self._labels_by_files[ids] = dict(pairs)
        return self._labels_by_files[ids]

    def cells_of(self, row: SourceRow) -> dict[str, str]:
        """Return a row's cells as they came, by column name, as far as they are stored."""
        if not (row.values or row.cells) or not any(file.formats for file in self.files_of(row)):
            return {}
        cells, values = row.cells or {}, row.values
        return {
            name: text
            for name, label in self.labels_of(row).items()
            if type(text := cells[label] if label in cells else values.get(name, "")) is str
        }

    def values_of(self, row: SourceRow) -> dict[str, Any]:
        """Return a row's values, with the cells of the columns that fill no field."""
        if not (row.cells and self.cell_names):
            return row.values
        labels = self.labels_of(row)
        texts = {name: row.cells.get(labels.get(name, "")) for name in self.cell_names}
        return row.values | {name: text for name, text in texts.items() if text}

    @cached_property
    def cell_names(self) -> list[str]:
        return [name for name in self.columns if name not in self.target.columns]

    @cached_property
    def samples(self) -> dict[str, dict[str, Any]]:
        """For each column, the distinct cells of the first rows with the value of each."""
        found: dict[str, dict[str, Any]] = {name: {} for name in self.columns}
        for row in self.records_to_keep.first_rows(_SAMPLE_ROWS):
            values, others = self.values_of(row), self.other_headers(row)
            for name, text in self.cells_of(row).items():
                if text and name in values and name not in others:
                    found[name][text] = values[name]
        return found

    def partly_read(self, row: SourceRow) -> set[str]:
        """Return the fields whose imported cells could not be stored in full."""
        filled = row.digests or row.values
        return {name for key, names in self.overflows.items() if key in filled for name in names}

    def batches(self) -> Iterator[list[KeepDecision]]:
        """Yield a decision for each record that the user may see, in the order of their rows."""
        query, last = self.rows.order_by("pk").values_list(*KnownRow._fields), 0
        while rows := [KnownRow(*values) for values in query.filter(pk__gt=last)[:BATCH]]:
            last, current = rows[-1].pk, known_rows.current_records(self.schema, rows)
            seen = {
                model: reads.present(access.visible_records(model, self.user), pks)
                for model, pks in known_rows.by_model(current.values()).items()
            }
            current = {pk: to for pk, to in current.items() if to.pk in seen[to.schema]}
            converted = [r for r in rows if r.pk in current and current[r.pk].schema != self.schema]
            found = [
                *self.records_to_keep.decide(seen.get(self.schema, ())),
                *self.records_to_keep.decide_converted(converted),
            ]
            found = [decision for decision in found if decision.kept.pk in current]
            yield sorted(found, key=lambda decision: decision.kept.pk)


def _choose(schema: Schema, name: str, sources: list[models.Source]) -> models.Source:
    same = [one for one in sources if one.key == models.Source.key_for(name)]
    if same or (not name and len(sources) == 1):
        return (same or sources)[0]
    if not sources:
        sentence = _("No %(one)s came from an imported file, so there is nothing to go back to.")
    elif name:
        sentence = _("No %(one)s came from “%(name)s”. The sources are %(names)s.")
    else:
        sentence = _("The %(many)s came from several sources. Give --source one of %(names)s.")
    meta, names = schema.model._meta, listed([source.name for source in sources])
    words = {"one": meta.verbose_name, "many": meta.verbose_name_plural}
    raise ExportRefused(sentence % (words | {"name": name, "names": names}), code="source")
