"""The side-by-side table: a column for each record, and one for the merged result."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any, TypeAlias

from django.utils.safestring import SafeString
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from crm_merge.schema.columns import Column
from crm_merge.schema.layout import Layout, Record
from crm_merge.views.formatting import ValueFormatter
from merge_rules.survivorship.values import differ

#: A field's outcome, the positions of the records that it comes from, and the reason.
Explanation: TypeAlias = tuple[str, Sequence[int], str]

_OUTCOMES = {
    "kept": gettext_lazy("Kept"),
    "filled": gettext_lazy("Filled"),
    "replaced": gettext_lazy("Replaced"),
    "combined": gettext_lazy("Combined"),
    "cleared": gettext_lazy("Cleared"),
    "chosen": gettext_lazy("Chosen"),
    "standardised": gettext_lazy("Standardised"),
}


@dataclass(slots=True, kw_only=True)
class FieldLine:
    """One row of the table, which shows one field."""

    name: str
    label: str
    anchor: str
    result: str
    cells: str = ""
    outcome: str = ""
    badge: str = ""
    reason: str = ""
    dropped: list[str] = field(default_factory=list)
    #: The remaining attributes are for the preview, where a person can change the result.
    group: str = ""
    #: The row above is in the same field group and has already shown the same reason.
    follows: bool = False
    problem: str = ""
    overridden: bool = False
    typable: bool = False
    editor: Any = None


@dataclass(kw_only=True)
class ComparisonTable:
    layout: Layout
    records: Sequence[Record]
    after: Record
    dropped: Mapping[str, list[Any]]
    why: Callable[[str], Explanation | None]
    formatter: ValueFormatter
    #: The fields whose values are buttons, and those to show even if all records agree.
    choosable: Collection[str] = ()
    pinned: Collection[str] = ()

    def lines(self) -> tuple[list[FieldLine], list[FieldLine]]:
        """Return two lists of rows: the fields that differ or change, and the rest."""
        columns = [c for c in self.layout.columns.values() if c.origin in ("field", "custom")]
        self.formatter.prefetch_records(columns, self.after, *self.records)
        self._empty, self._lost = escape(_("empty")), escape(_("dropped"))
        different, same = [], []
        for at, column in sorted(enumerate(columns), key=lambda pair: pair[1].automatic):
            name = column.name
            values = [record.get(name) for record in self.records]
            result = self.formatter.text(column, self.after.get(name))
            line = FieldLine(name=name, label=column.label, anchor=f"field-{at}", result=result)
            shown = [*values, self.after.get(name, values[0])]
            if name in self.pinned or any(
                v is not values[0] and differ(v, values[0]) for v in shown
            ):
                self._explain(line, column, values)
                different.append(line)
            else:
                line.result = self.formatter.text(column, values[0])
                same.append(line)
        return different, sorted(same, key=lambda line: not line.result)

    def _explain(self, line: FieldLine, column: Column, values: list[Any]) -> None:
        line.outcome, sources, line.reason = self.why(column.name) or ("", (), "")
        line.badge = str(_OUTCOMES.get(line.outcome, ""))
        if sources and line.outcome in ("filled", "replaced", "chosen"):
            parts = {"outcome": line.badge, "number": sources[0] + 1}
            line.badge = _("%(outcome)s from %(number)d") % parts
        lost = self.dropped.get(column.name, ())
        texts = [self.formatter.text(column, value) for value in values]
        line.dropped = [self.formatter.text(column, value) for value in lost]
        marks = [
            "used" if at in sources and (text or not line.result) else "lost" if v in lost else ""
            for at, (v, text) in enumerate(zip(values, texts, strict=True))
        ]
        line.cells = self._cells(column.name, texts, marks)

    def _cells(self, name: str, texts: list[str], marks: list[str]) -> SafeString:
        """Render a row's cells. A template would take seconds for ten thousand cells."""
        cells, choosable, name = [], name in self.choosable, escape(name)
        for at, (text, mark) in enumerate(zip(texts, marks, strict=True)):
            inner = escape(text).replace("@", "<wbr>@") if text else f"<i>{self._empty}</i>"
            if mark == "lost":
                inner = f'<s>{inner}</s><span class="unseen"> ({self._lost})</span>'
            if choosable:
                pressed = "true" if mark == "used" else "false"
                start = f'<button name="pick" value="{at}:{name}" aria-pressed="{pressed}"'
                cells.append(f'<td>{start} class="value {mark}">{inner}</button></td>')
            else:
                cells.append(f'<td><span class="value {mark}">{inner}</span></td>')
        return SafeString("".join(cells))


def alike_rows(lines: Sequence[FieldLine]) -> SafeString:
    """Render the rows of the fields that are the same. A template is slow for a thousand."""
    rows, empty, edit = [], f"<i>{escape(_('empty'))}</i>", escape(_("Edit"))
    for line in lines:
        label, pencil = escape(str(line.label)), ""
        if line.typable:
            start = f'<button class="pencil" name="edit" value="{escape(line.name)}"'
            pencil = f'{start} title="{edit}" aria-label="{edit} {label}"></button>'
        rows.append(
            f'<tr id="{line.anchor}" data-field><th scope="row">{label}</th><td>'
            f'<div class="outcome"><span class="final">{escape(line.result) or empty}</span>'
            f"{pencil}</div></td></tr>"
        )
    return SafeString("\n".join(rows))
