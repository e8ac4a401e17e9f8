"""How each contact differs from its row in the source, and which differences can go back."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from crm_merge.contacts.exporting.sources import Person, Source
from crm_merge.contacts.exporting.targets import Target
from crm_merge.contacts.source_status import GONE
from crm_merge.exports.cells import as_text
from crm_merge.exports.record_rows import stored_columns
from crm_merge.schema.columns import Column
from merge_rules import is_empty

#: Each system keeps its own.
BOOKKEEPING = ("external_id", "source", "created_at", "updated_at")
_MOST_NOTES = 20


@dataclass(frozen=True, slots=True)
class SourceDifference:
    name: str
    before: Any
    after: Any
    #: Why it cannot go back. Empty if it can.
    objection: str


class SourceComparison:
    """Compares a source's people with their rows, and keeps count for the notes."""

    def __init__(self, source: Source, target: Target) -> None:
        self.source, self.target = source, target
        names = [name for name in stored_columns(source.layout) if name not in BOOKKEEPING]
        self._columns = {name: source.layout.columns[name] for name in names}
        self._places = {name: place for place, name in enumerate(source.headers | self._columns)}
        self._defaults = {
            name: column.field.get_default()
            for name, column in self._columns.items()
            if column.field and column.field.has_default()
        }
        self.written: set[str] = set()
        self.record_types: set[str] = set()
        self.cleared = self.odd_ids = 0
        self._left_out: Counter[tuple[str, str]] = Counter()

    def __iter__(self) -> Iterator[tuple[Person, list[SourceDifference]]]:
        for person in self.source.people():
            if differences := list(self._differences(person)):
                self._count(person, differences)
                yield person, differences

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
            notes.append(sentence % {"target": self.target.label, "count": f"{self.odd_ids:,}"})
        return notes

    def _differences(self, person: Person) -> Iterator[SourceDifference]:
        imported, record = self._defaults | person.kept.values, person.record
        names = (imported.keys() | record.keys()) & self._columns.keys()
        if person.kept.file_id in self.source.own_exports:
            names.discard("reports_to")
        elif person.manager_is_elsewhere:
            names.discard("reports_to")
            reason = _("the manager has no id in this source")
            yield SourceDifference("reports_to", imported.get("reports_to"), None, reason)
        unequal = [name for name in names if imported.get(name) != record.get(name)]
        for name in sorted(unequal, key=self._places.__getitem__):
            before, after = imported.get(name), record.get(name)
            if not _same(self._columns[name], before, after):
                yield SourceDifference(name, before, after, self._objection(person, name, after))

    def _objection(self, person: Person, name: str, value: Any) -> str:
        if not person.kept.id:
            return _("the row has no id")
        if person.kept.status in GONE:
            return _("the record is deleted, merged or converted in the source")
        if not (person.kept.values or person.kept.digests):
            return _("what was imported has been erased")
        if name in person.outdated:
            return _("the new value is from a record that may no longer be live")
        if name in (person.kept.unapplied or ()):
            return _("it was edited in the source after the merge")
        # Without the column, we never saw the value that this one would overwrite.
        if name not in self.source.fields_in[person.kept.file_id]:
            return _("the imported file has no column for it")
        if name in self.source.partly_read(person.kept):
            return _("its cell held more than this field does")
        return self.target.objection(self.source.headers[name], self._columns[name], value)

    def _count(self, person: Person, differences: list[SourceDifference]) -> None:
        going = [difference for difference in differences if not difference.objection]
        self.written.update(difference.name for difference in going)
        self.record_types.update([person.kept.record_type] if going else ())
        self.cleared += sum(is_empty(difference.after) for difference in going)
        self.odd_ids += bool(going) and not self.target.accepts_id(person.kept.id)
        self._left_out.update((d.name, d.objection) for d in differences if d.objection)


def _same(column: Column, imported: Any, now: Any) -> bool:
    """Spelling is no change: a form's line ends, `1.50` for `1.5`, a field's new type."""
    if is_empty(imported) or is_empty(now):
        return is_empty(imported) and is_empty(now)
    if column.name == "tags":
        return set(imported.split("|")) == set(now.split("|"))
    if as_text(imported).splitlines() == as_text(now).splitlines():
        return True
    if column.name != "reports_to":
        with suppress(ValidationError, TypeError):
            return bool(column.parse(imported) == now)
    return False
