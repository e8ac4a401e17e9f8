"""Turning a file's rows into typed values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from crm_merge.imports.columns import ColumnUse, FileColumn, checked, without_float
from crm_merge.imports.mapping import ColumnMap
from crm_merge.imports.readers.cells import NO_VALUE
from crm_merge.imports.readers.sheets import Row
from crm_merge.imports.results import KEEP, ImportSummary, Problems, quoted
from crm_merge.imports.vocabulary import NAME_PARTS, SET_ID
from crm_merge.schema.columns import to_json
from merge_rules.names import split_name

if TYPE_CHECKING:
    from crm_merge.models import ImportedFile

#: The filled cells of one column, each with its row's record.
Cells = list[tuple["Record", str]]

_NOT_READ = (ColumnUse.SKIP, ColumnUse.ROW, ColumnUse.EXPORTED_ID)


@dataclass(slots=True)
class Record:
    """What one row says. A link holds the id that the source has for the linked record."""

    line: int
    cells: list[str]
    fields: dict[str, Any] = field(default_factory=dict)
    #: The custom fields, as they are stored.
    custom: dict[str, Any] = field(default_factory=dict)
    #: The fields whose cells could not be read.
    unread: tuple[str, ...] = ()


class Reader:
    """Reads a batch column by column, so that each distinct cell is parsed once."""

    def __init__(self, layout: ColumnMap, problems: Problems) -> None:
        self.layout, self.target, self.problems = layout, layout.target, problems
        self.columns = [column for column in layout.columns if column.role not in _NOT_READ]
        self._codes = {self.target.id_name, *self.target.named("postal_code")}
        shown = [column for column in self.columns if not column.is_hidden]
        person = [c for n in self.target.name_parts.values() for c in shown if c.name == n]
        others = [*self.target.named("full_name", "company", "email"), "name", self.target.id_name]
        #: The columns that say who a row is about, the best choice first.
        self._who = [person, [c for c in shown if c.role is ColumnUse.FULL_NAME]]
        self._who += [[c for c in shown if c.name == name] for name in others]

    def who(self, cells: Sequence[str]) -> str:
        """Name the person or company in a row, for a message."""
        names = (" ".join(filter(None, (cells[c.index] for c in one))) for one in self._who)
        return " ".join(next(filter(None, names), "")[:80].split())

    def names(self) -> set[str]:
        """The fields that this file has columns for. An empty cell there means no value."""
        names: set[str] = set()
        for column in self.columns:
            if column.role is ColumnUse.FULL_NAME:
                names.update(self.target.name_parts.values())
            elif name := self.stored_as(column):
                names.add(name)
        return names - {SET_ID}

    def stored_as(self, column: FileColumn) -> str | None:
        """Return the one field that holds a column's values, if there is one."""
        is_whole = column.role not in (ColumnUse.SKIP, ColumnUse.ROW, ColumnUse.FULL_NAME)
        return column.name if is_whole and not column.is_unread else None

    def label_names(self) -> set[str]:
        """The fields that only label the email or phone in another column."""
        return set()

    def is_someone(self, record: Record) -> bool:
        """Whether a new row describes anyone. CRMs also export blank rows for deleted people."""
        return True

    def finish(self, summary: ImportSummary, file: "ImportedFile") -> None:
        """Add what was learnt from the rows to the report and to the unsaved file."""

    def save(self, summary: ImportSummary) -> None:
        """Store whatever the rows need besides their records, such as new custom fields."""

    @classmethod
    def remove_fields(cls, file: "ImportedFile") -> None:
        """Remove the custom fields that an undone import added, if nothing uses them."""

    def read(self, rows: Sequence[Row]) -> list[Record]:
        """The good rows. The others go to `problems`."""
        records = [Record(line, cells) for line, cells in rows]
        if not records:
            return []
        by_column = list(zip(*(cells for _, cells in rows), strict=True))
        filled = {
            c.index: [pair for pair in zip(records, by_column[c.index], strict=True) if pair[1]]
            for c in self.columns
        }
        for column in self.columns:
            self.read_column(column, filled[column.index])
        self.combine_columns(records, filled)
        keeps = self.problems.on_error == KEEP
        return [record for record in records if keeps or not record.unread]

    def combine_columns(self, records: list[Record], filled: dict[int, Cells]) -> None:
        """Work out the values that depend on several columns."""

    def read_column(self, column: FileColumn, cells: Cells) -> None:
        if column.role is ColumnUse.CUSTOM and column.type == "text":
            for record, text in cells:
                record.custom[column.name] = text
            return
        known: dict[str, Any] = {}
        for record, text in cells:
            if column.is_unread:
                self.keep_unread(record, column, text)
                continue
            try:
                if text not in known:
                    value = column.read(text, is_exact=self.layout.is_own_export)
                    known[text] = to_json(value) if column.role is ColumnUse.CUSTOM else value
                if (value := known[text]) is not None and column.role is not ColumnUse.SET_ID:
                    self.put(record, column, value)
            except ValueError as error:
                self._report(record, column, text, error)

    def put(self, record: Record, column: FileColumn, value: Any) -> None:
        if column.role is ColumnUse.CUSTOM:
            record.custom[column.name] = value
        elif column.role is ColumnUse.FULL_NAME:
            self.put_name(record, split_name(value))
        elif column.name in self._codes and type(value) is str and not self.layout.is_own_export:
            record.fields[column.name] = without_float(value)
        else:
            record.fields[column.name] = value

    def put_name(self, record: Record, parts: dict[str, str]) -> None:
        """Store a name's parts. Those that the model has no field for join their neighbours."""
        names = self.target.name_parts
        values: dict[str, Any] = {}
        for kind in (kind for kind in NAME_PARTS if kind in parts):
            neighbour = "first_name" if kind == "middle_name" else "last_name"
            if name := names.get(kind) or names.get(neighbour):
                values[name] = f"{values.get(name, '')} {parts[kind]}".strip()
        values = {name: checked(self.target.stored[name], text) for name, text in values.items()}
        record.fields = values | record.fields

    def keep_unread(self, record: Record, column: FileColumn, text: str) -> None:
        """Keep a cell that cannot be read. Its row holds it as it was written."""
        if text.lower() not in NO_VALUE and column.is_opt_out:
            record.fields[column.name] = True

    def _report(self, record: Record, column: FileColumn, text: str, error: ValueError) -> None:
        hint = " Or make this custom field text." if column.custom else ""
        cause = "Its value is not valid." if column.is_hidden else f"{quoted(text)} {error}{hint}"
        self.problems.add(record.line, column.label, cause, self.who(record.cells))
        record.unread += (column.name,)
        if self.problems.on_error == KEEP:
            self.keep_unread(record, column, text)


def reader_for(layout: ColumnMap, problems: Problems) -> Reader:
    return (layout.target.profile.reader or Reader)(layout, problems)
