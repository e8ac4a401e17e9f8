"""Comparing each record with its imported row, and deciding which changes can be sent back."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext as _

from crm_merge.exports.to_source.loaders import Loader
from crm_merge.exports.to_source.outgoing import Outgoing, OutgoingRecords
from crm_merge.exports.to_source.source import Source
from crm_merge.exports.to_source.spelling import same_value
from crm_merge.models.imports import GONE
from crm_merge.storage import model_code
from merge_rules import is_empty

_MOST_NOTES = 20


@dataclass(frozen=True, slots=True)
class Difference:
    name: str
    before: Any
    after: Any
    #: Why this change cannot be sent back, or "" if it can.
    skip_reason: str


class Comparison:
    """Compares a source's records with their imported rows, and counts results for the notes."""

    def __init__(self, source: Source, loader: Loader) -> None:
        self.source, self.loader, self.records = source, loader, OutgoingRecords(source)
        target = source.target
        # Each system maintains these for itself.
        own = (target.id_name, target.source_name, target.created_name, target.modified_name)
        stored = {n: c for n, c in target.stored.items() if n not in own and not c.automatic}
        unsent = [name for name in stored if name not in source.columns]
        # These have values that no file gave them, and no merge either.
        fields = {name: field for name in unsent if (field := stored[name].field)}
        made = {name for name, f in fields.items() if f.has_default() and callable(f.default)}
        made |= {target.scope_name}.intersection(unsent)
        # A column with the whole name stands for its parts.
        if any(source.columns[name].is_full_name for name in source.cell_names):
            made |= set(self.records.dependent.name_parts).intersection(unsent)
        names = [n for n in (*source.columns, *unsent) if n in stored or n in source.cell_names]
        self._merged_names = [name for name in names if name not in made]
        self._names = self._merged_names
        if model_code.has_save_hooks(target.table) or target.profile.defaults:
            self._names = [name for name in names if name in source.columns]
        self._defaults = {name: v for name in stored if (v := target.empty(name)) is not None}
        self.written: set[str] = set()
        self.record_types: set[str] = set()
        self.cleared = self.odd_ids = self.converted = 0
        self._left_out: Counter[tuple[str, str]] = Counter()

    def __iter__(self) -> Iterator[tuple[Outgoing, list[Difference]]]:
        """Yield every record that the source keeps, with its differences."""
        for record in self.records:
            self.converted += bool(record.converts_into)
            differences = [] if record.converts_into else list(self._differences(record))
            if differences:
                self._count(record, differences)
            yield record, differences

    def label(self, name: str) -> str:
        return self.source.headers.get(name) or name

    def notes(self) -> list[str]:
        sentence = _("Changes to “%(column)s” left out, as %(reason)s: %(count)s.")
        notes = [
            sentence % {"column": self.label(name), "reason": reason, "count": f"{count:,}"}
            for (name, reason), count in self._left_out.most_common(_MOST_NOTES)
        ]
        if notes:
            sentence = _("Left out in all: %(count)s. The export of differences lists each one.")
            notes.append(sentence % {"count": f"{self._left_out.total():,}"})
        if len(self.record_types) > 1:
            notes.append(_("The file has both leads and contacts. Load each kind by itself."))
        if self.odd_ids:
            sentence = _("Ids that do not look like those of %(target)s: %(count)s.")
            notes.append(sentence % {"target": self.loader.label, "count": f"{self.odd_ids:,}"})
        return notes

    def conversion_notes(self) -> list[str]:
        sentence = _(
            "Converted here, and still to be converted in the source: %(count)s. The export of "
            "conversions lists them."
        )
        return [sentence % {"count": f"{self.converted:,}"}] if self.converted else []

    def _differences(self, record: Outgoing) -> Iterator[Difference]:
        imported, values = self._defaults | self.source.values_of(record.kept), record.values
        is_converted = record.kept.record.schema is not self.source.schema
        for name in self._merged_names if record.is_merged else self._names:
            before, after = imported.get(name), values.get(name)
            is_same = before == after or (before is None and after == "")
            if name in record.unwritable:
                yield Difference(name, before, after, record.unwritable[name])
            elif is_same or (is_converted and name not in values):
                continue
            elif not (same_value(self.source, name, before, after) or self._is_held(record, name)):
                yield Difference(name, before, after, self._skip_reason(record, name, after))

    def _is_held(self, record: Outgoing, name: str) -> bool:
        """Whether another column has the value, as a home email can stand in for a work one."""
        source, value = self.source, record.values.get(name)
        if name not in source.columns:
            setters = [column.name for column in source.columns.values() if name in column.sets]
            return any(self.records.dependent.refuses(n, record.values.get(n)) for n in setters)
        if type(value) is not str or not value or source.cells_of(record.kept).get(name) != "":
            return False
        for row in (row for row in record.decision.rows if row.values.get(name) == value):
            cells = source.cells_of(row)
            holders = [other for other, text in cells.items() if text == value]
            if not cells.get(name) and any(record.values.get(n) == value for n in holders):
                return True
        return False

    def _skip_reason(self, record: Outgoing, name: str, value: Any) -> str:
        kept, source = record.kept, self.source
        if not kept.id:
            return _("the row has no id")
        if kept.status in GONE:
            return _("the record is deleted, merged or converted in the source")
        if not (kept.values or kept.digests):
            return _("what was imported has been erased")
        if name in record.outdated:
            return _("the new value is from a record that may no longer be live")
        if name in (kept.unapplied or ()):
            if not source.target.refuses(name, value):
                return _("it was edited in the source after the merge")
            if not record.is_merged:  # Otherwise it may be a duplicate's opt-out too.
                return _("the source may have lifted this opt-out")
        # Without the column, we never saw the value that this one would overwrite.
        if name not in source.labels_of(kept):
            return _("the imported file has no column for it")
        if name == source.id_name:
            return _("the source knows the record by it")
        if name in source.partly_read(kept):
            return _("its cell held more than this field does")
        companion = self.records.dependent.companions.get(name)
        is_code = companion is not None and companion.kind == "code"
        has_text = bool(companion and is_code and record.values.get(companion.leaders[0]))
        is_person = bool(self.records.dependent.name_parts) and not kept.id.startswith("001")
        return self.loader.skip_reason(
            source.headers[name], value, is_person=is_person, is_code_of_text=has_text
        )

    def _count(self, record: Outgoing, differences: list[Difference]) -> None:
        sent = [difference for difference in differences if not difference.skip_reason]
        self.written.update(difference.name for difference in sent)
        self.record_types.update([record.kept.record_type] if sent else ())
        self.cleared += sum(is_empty(difference.after) for difference in sent)
        self.odd_ids += bool(sent) and not self.loader.accepts_id(record.kept.id)
        self._left_out.update((d.name, d.skip_reason) for d in differences if d.skip_reason)
