"""The "as-imported" export: a source's file without its duplicates, in the source's spelling."""

import re
from collections.abc import Iterator

from django.utils.translation import gettext as _

from crm_merge.access import User
from crm_merge.exports.csv_file import guard_unless_number
from crm_merge.exports.sheet import ExportTable
from crm_merge.exports.spool import spooled
from crm_merge.exports.to_source.comparison import Comparison, Difference
from crm_merge.exports.to_source.loaders import Loader
from crm_merge.exports.to_source.outgoing import Outgoing
from crm_merge.exports.to_source.source import Source, listed
from crm_merge.exports.to_source.spelling import Spelling
from crm_merge.exports.to_source.update_files import apostrophe_notes
from crm_merge.imports.source_status import StateReader
from crm_merge.models.imports import GONE
from crm_merge.schema.cells import cell_text
from crm_merge.schema.schema import Schema
from merge_rules import is_empty

_FORMATTED = ("boolean", "date", "datetime", "decimal", "float")
_AROUND_VALUES = {"", *" \n,;:|()"}
_BETWEEN_VALUES = re.compile(r" ?::: ?|[;,] ?")


def as_imported(schema: Schema, user: User, source_name: str) -> ExportTable:
    """Export the source's records as they came, with only the cells rewritten that changed."""
    source = Source(schema, source_name, user)
    writer = _RowWriter(source)
    total, rows = spooled(writer.rows())
    added = [name for name in source.target.stored if name in writer.added]
    names, taken = [*source.columns, *added], set(source.headers.values())
    added = [f"record_{name}" if name in taken else name for name in added]
    header = [*source.headers.values(), *added]
    notes = writer.comparison.conversion_notes()
    if added:
        sentence = _("Added at the end, for values that the file had no column for: %(columns)s.")
        notes.append(sentence % {"columns": listed(added)})
    if unread := [one for one in source.unread if one and one not in taken]:
        sentence = _("Left out, as their cells were not stored: %(columns)s.")
        notes.append(sentence % {"columns": listed(unread)})
    if writer.gone:
        sentence = _("Records left out, as the source has deleted or merged them: %(count)s.")
        notes.append(sentence % {"count": f"{writer.gone:,}"})
    notes += apostrophe_notes(
        [h for n, h in zip(names, header, strict=True) if n in writer.guarded]
    )
    return ExportTable(
        header=header,
        rows=([row.get(name, "") for name in names] for row in rows),
        total=total,
        notes=notes,
        separator=source.separator,
        guards_numbers=False,
    )


class _RowWriter:
    def __init__(self, source: Source) -> None:
        self.source, self.spelling = source, Spelling(source)
        self.comparison = Comparison(source, Loader())
        self._states = StateReader(list(source.headers.values()))
        kinds = {name: column.kind for name, column in source.target.columns.items()}
        self._typed = [name for name in source.columns if kinds.get(name) in _FORMATTED]
        self.added: set[str] = set()
        self.guarded: set[str] = set()
        self.gone = 0

    def rows(self) -> Iterator[dict[str, str]]:
        for record, differences in self.comparison:
            if record.converts_into:
                continue
            cells = self._imported_cells(record)
            # Unless a cell says that the record has gone, loading its row would bring it back.
            if record.kept.status in GONE:
                texts = [cells[name] for name in self.source.columns]
                if self._states.read(record.kept.key, texts).status not in GONE:
                    self.gone += 1
                    continue
            if differences:
                self._apply(record, differences, cells)
            self.guarded.update(
                n for n, text in cells.items() if text and guard_unless_number(text) != text
            )
            yield cells

    def _imported_cells(self, record: Outgoing) -> dict[str, str]:
        source, kept = self.source, record.kept
        cells = source.cells_of(kept)
        for name in source.other_headers(kept) if len(source.files) > 1 else ():
            if name in self._typed and name in kept.values:
                cells.pop(name, None)  # One column needs one format for its dates and numbers.
        if len(cells) == len(source.columns):
            return cells
        # The row is from another layout, or its cells have expired or been erased.
        known = {source.id_name: kept.id} if kept.id else {}
        if source.target.source_name in (kept.digests or kept.values):
            known[source.target.source_name] = source.name
        for name, column in source.columns.items():
            if name in cells:
                continue
            value = known.get(name, kept.values.get(name))
            if value is None and (name in record.unknown or not kept.values):
                value = record.values.get(name) if name != source.id_name else None
            if value is None and column.is_full_name:
                parts = map(record.values.get, self.comparison.records.dependent.name_parts)
                value = " ".join(filter(None, parts))
            cells[name] = self.spelling.cell(name, value)
        return cells

    def _apply(
        self, record: Outgoing, differences: list[Difference], cells: dict[str, str]
    ) -> None:
        source, kept = self.source, record.kept
        held_back = {*record.outdated, *record.unwritable, *(kept.unapplied or ())}
        held_back -= {
            n for n in kept.unapplied or () if source.target.refuses(n, record.values.get(n))
        }
        found = [d for d in differences if d.name not in held_back.difference(record.unknown)]
        partly_read = source.partly_read(kept)
        for one in (one for one in found if one.name in source.columns):
            text = self.spelling.cell(one.name, one.after, record.decision.rows)
            if one.name in partly_read:
                text = _with_the_rest(text, cells[one.name], one.before)
            cells[one.name] = text
        values = {name: value for name, value in record.values.items() if name not in held_back}
        rows = [source.cells_of(row) for row in record.decision.rows]
        placed = source.writer.place(values, cells, source.headers, rows)
        others = [one for one in found if one.name not in source.columns]
        others = [one for one in others if one.name not in placed]
        others += [Difference(n, None, values[n], "") for n, has in placed.items() if not has]
        for one in sorted(others, key=lambda one: one.name not in source.overflows):
            if is_empty(one.after) or one.name in source.target.links:
                continue
            items = one.after if isinstance(one.after, list) else [one.after]
            if not all([self._has_place(record, one.name, item, cells) for item in items]):  # noqa: C419
                self.added.add(one.name)
                cells[one.name] = cell_text(one.after)

    def _has_place(self, record: Outgoing, name: str, item: object, cells: dict[str, str]) -> bool:
        """Whether a cell has this value, or can take it as a duplicate's cell did."""
        if not isinstance(item, str):
            return False
        if any(item in text and _stands_in(item, text) for text in cells.values()):
            return True
        for row in record.decision.rows:
            theirs = self.source.cells_of(row)
            for column in self.source.overflows.get(name, ()):
                if item not in (text := theirs.get(column, "")):
                    continue
                between = _BETWEEN_VALUES.search(text) if text != item else None
                if not cells[column] or between:
                    cells[column] += (between[0] if between and cells[column] else "") + item
                    return True
        return False


def _stands_in(item: str, text: str) -> bool:
    """Whether a cell has the item as a value or a word of its own."""
    before, _item, after = text.partition(item)
    return before[-1:] in _AROUND_VALUES and after[:1] in _AROUND_VALUES


def _with_the_rest(text: str, cell: str, first: object) -> str:
    """Replace the first of a cell's several values, and keep the others."""
    between = _BETWEEN_VALUES.search(cell)
    if not (between and isinstance(first, str) and cell.startswith(first)):
        return text
    parts = [*_BETWEEN_VALUES.split(text), *_BETWEEN_VALUES.split(cell.removeprefix(first))]
    return between[0].join(dict.fromkeys(filter(None, parts)))
