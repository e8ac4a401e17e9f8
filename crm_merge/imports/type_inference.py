"""Inferring each column's type and format from all its cells, before any row is stored.

A column starts with every possible reading, and each cell removes those that it does not fit. If
two readings remain and they disagree, nothing is guessed.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from crm_merge.imports.columns import ColumnUse, ConsentColumn, FileColumn, is_secret
from crm_merge.imports.mapping import ColumnMap
from crm_merge.imports.readers import cells
from crm_merge.imports.readers.cells import DATE_ORDERS, DECIMAL_MARKS, NO_VALUE, READERS
from crm_merge.imports.readers.sheets import Row
from crm_merge.imports.results import KEEP, ImportRefused, Options, RowProblem, quoted
from crm_merge.schema.cells import as_text
from crm_merge.schema.roles.consent import Consent

Reading = tuple[str, str]
"""A type and a style."""

# A new field gets a type only if all its cells have that type's plainest shape. Leading zeros,
# plus signs and runs of ten digits belong to ids and phone numbers, which must stay as typed.
_SHAPES: dict[str, Callable[[str], object]] = {
    "boolean": re.compile(r"true|false|yes|no|y|n|wahr|falsch|ja|nein|vrai|faux", re.I).fullmatch,
    "integer": re.compile(r"0|[-−]?[1-9][0-9]{0,8}").fullmatch,
    "decimal": re.compile(
        r"[-−]?(?!0[0-9]|[0-9]{10,}$)[0-9][0-9.,\u00a0\u202f]*([eE](\+0[0-8]|-[0-9]{2}))?"
    ).fullmatch,
    "date": re.compile(r"(?![0-9]+([.,][0-9]+)?$)(?=.*[0-9]{4})[^:]*").fullmatch,
    "datetime": re.compile(r"(?![0-9]+([.,][0-9]+)?$)(?=.*[0-9]{4}).*").fullmatch,
    "list": lambda text: text.startswith("[") and text == as_text(READERS["list"](text, "")),
}
# Our own export has one spelling for each type, so anything else in it was text.
_OUR_SHAPES = _SHAPES | {
    "boolean": re.compile(r"true|false", re.IGNORECASE).fullmatch,
    "decimal": re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+|-?(0|[1-9][0-9]{0,8})").fullmatch,
    "date": re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}").fullmatch,
    "datetime": re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9:.+Z-]+").fullmatch,
}
_IDENTIFIER = re.compile(r"(^|_)(id|leid|code|zip|postcode|phone|mobile|fax|sku|box)(_|$)")
_DATES = ("date", "datetime")
_ORDER_IN_WORDS = {"dmy": "day first", "mdy": "month first"}
_ONES = str.maketrans("2345678", "1111111")
_MINUTES = r":[0-5][0-9](?::[0-5][0-9](?:\.[0-9]{1,6})?)?(?![0-9:.])"
_CLOCK_HOUR = re.compile(rf" T?(?:0?[1-9]|1[0-2]){_MINUTES}")
_OTHER_HOUR = re.compile(rf" T?(?:0?0|1[3-9]|2[0-3]){_MINUTES}")
_SURE_ISO_DAY = re.compile(
    r"(?<![^\0])(?:19|20)[0-9]{2}-(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])"
)
_SHAPES_KEPT = 400_000
_PERMISSIONS = [{"allow", "do not allow"}, {"send", "do not send"}]
_MOST_CHOICES = 300
_LONGEST_CHOICE = 60


class TypeInference:
    """Infers the columns' types. Give it every batch of rows, then call `conclude`."""

    def __init__(self, layout: ColumnMap, options: Options, separator: str) -> None:
        self.layout, self.options, self.separator = layout, options, separator
        self.total = 0
        #: The order of day and month in each column where it is known, by label.
        self.date_orders: dict[str, str] = {}
        self._readings = [
            _Readings(column, options, _SHAPES_KEPT // len(layout.columns), layout.is_own_export)
            for column in layout.columns
        ]
        self._choices = [_Choices(column) for column in layout.columns]

    def see(self, rows: Sequence[Row]) -> None:
        self.total += len(rows)
        by_column = zip(*(cells for _, cells in rows), strict=True)
        for found, choices, texts in zip(self._readings, self._choices, by_column, strict=True):
            distinct = dict.fromkeys(filter(None, texts))
            found.is_filled |= bool(distinct)
            for text in found.unlike_earlier(list(distinct)):
                if not found.is_open:
                    break
                for type_ in found.see(text):
                    if type_ not in found.doubts:
                        found.doubts[type_] = rows[texts.index(text)][0], text
            if choices.is_open:
                choices.see(list(distinct))

    def conclude(self, notes: list[str], earlier_orders: Mapping[str, str] | None = None) -> None:
        """Fill in each column's type and style. Raises ImportRefused if one stays in doubt.

        `earlier_orders` are the `date_orders` of the source's earlier files.
        """
        doubtful = [found for found in self._readings if not found.conclude()]
        shown = [s.column for s in self._readings if s.shows_order and s not in doubtful]
        orders = {column.style for column in shown}
        if not self.layout.is_own_export:
            self.date_orders = {column.label: column.style for column in shown}
        refusals = []
        for found in doubtful:
            earlier = (earlier_orders or {}).get(found.column.label, "")
            if refusal := self._resolve_doubt(found, orders, earlier, notes):
                refusals.append(refusal)
        if refusals:
            raise ImportRefused(problems=refusals)
        for found, choices in zip(self._readings, self._choices, strict=True):
            column = found.column
            if found.has_short_years and column.role is ColumnUse.FIELD:
                label = quoted(column.label)
                notes.append(f"Two-digit years in {label} were read as the last hundred years.")
            if column.type == "boolean" and column.consent_as_flag:
                column.consent = column.consent_as_flag
            if column.custom and column.type == "text":
                column.delimiter = choices.delimiter()
                if choices.are_permissions():
                    column.consent = ConsentColumn(Consent("opt_in"))
            if not (column.header or found.is_filled):
                column.role, column.custom = ColumnUse.SKIP, None

    def _resolve_doubt(
        self, found: "_Readings", orders: set[str], earlier: str, notes: list[str]
    ) -> RowProblem | None:
        column = found.column
        line, text = found.doubts[column.type]
        is_date = column.type in _DATES
        if not is_date and self.separator in (",", ""):
            column.style = "."  # Where the comma is a decimal mark, it rarely separates cells.
            if "," in text:
                cause = f"{quoted(text)} was read as thousands. If wrong, use --decimal-mark ,."
                notes.append(str(RowProblem(line, column.label, cause)))
            return None
        if is_date:
            doubt = "could be day first or month first."
            remedy = "--date-order dmy or --date-order mdy"
        else:
            doubt = "could have a decimal or a thousands mark."
            remedy = "--decimal-mark . or --decimal-mark ,"
        # One program wrote all of a product's export, so its columns agree with each other.
        keeps = self.options.on_error == KEEP
        if is_date and len(orders) == 1 and (keeps or self.layout.product):
            [column.style] = orders
            outcome = f"It was read {_ORDER_IN_WORDS[column.style]}, like the file's other dates."
            self.date_orders[column.label] = column.style
        elif is_date and earlier and orders <= {earlier}:
            column.style = earlier
            outcome = f"It was read {_ORDER_IN_WORDS[earlier]}, as in the source's earlier files."
        elif keeps or (self.layout.product and column.name not in ("created_at", "updated_at")):
            column.is_unread = True
            outcome = "The column was kept as text. To have it read, import the file again."
        else:
            return RowProblem(line, column.label, f"{quoted(text)} {doubt} Add {remedy}.")
        cause = f"{quoted(text)} {doubt} {outcome} Set that with {remedy}."
        notes.append(str(RowProblem(line, column.label, cause)))
        return None


class _Readings:
    def __init__(
        self, column: FileColumn, options: Options, most_shapes: int, is_ours: bool
    ) -> None:
        self.column, self._plainest = column, _OUR_SHAPES if is_ours else _SHAPES
        self._shapes: set[str] = set()
        self._most_shapes = most_shapes
        self.is_free = not column.type
        numbers = (options.decimal_mark,) if options.decimal_mark else DECIMAL_MARKS
        dates = (options.date_order,) if options.date_order else DATE_ORDERS
        if is_ours and self.is_free:
            numbers, dates = (options.decimal_mark or ".",), ("dmy",)
        styles = {"integer": numbers, "decimal": numbers, "date": dates, "datetime": dates}
        types = list(_SHAPES) if self.is_free else [column.type]
        if self.is_free and (_IDENTIFIER.search(column.name) or column.backs):
            types = ["boolean", "date", "datetime", "list"]
        if self.is_free and is_secret(column.name):
            types = []
        self.readings = [(type_, style) for type_ in types for style in styles.get(type_, ("",))]
        self.is_filled = self.shows_order = self.has_short_years = self._has_value = False
        self.doubts: dict[str, tuple[int, str]] = {}
        self._is_flag = bool(
            column.consent_as_flag or (column.consent and not column.consent.is_status)
        )
        self._with_fraction: set[str] = set()

    @property
    def is_open(self) -> bool:
        return len(self.readings) > (0 if self.is_free or self.column.type in _DATES else 1)

    def unlike_earlier(self, texts: list[str]) -> list[str]:
        """Leave out the cells that can show nothing new, because one of their shape was seen.

        A number's shape is where its zeros, nines and marks are. A time's is its day, and whether
        its hour could be followed by AM or PM. All ISO days that every month has are alike.
        """
        if not (self.is_open and texts):
            return []
        types, joined = {type_ for type_, _ in self.readings}, "\0".join(texts)
        if types <= {"integer", "decimal"}:
            joined = joined.translate(_ONES)
        else:
            joined = _SURE_ISO_DAY.sub("2001-01-01", joined)
        if types == {"datetime"}:
            joined = _OTHER_HOUR.sub(" 13:11", _CLOCK_HOUR.sub(" 1:11", joined.replace("T", " T")))
        shapes = joined.split("\0")
        if len(self._shapes) > self._most_shapes:
            self._shapes.clear()
        new = set(shapes) - self._shapes
        self._shapes |= new
        first: dict[str, str] = {}
        for shape, text in zip(shapes, texts, strict=True) if new else ():
            if shape in new:
                first.setdefault(shape, text)
        return list(first.values())

    def see(self, text: str) -> list[str]:
        """Remove the readings that a cell does not fit. Returns the ambiguous types."""
        # Outlook's 0/0/00 is no date. Other words for nothing could be a text column's values.
        if text in NO_VALUE and text[0] == "0":
            return []
        self._has_value = True
        values = {r: v for r in self.readings if (v := self._read(r, text)) is not None}
        # A cell that fits no reading makes a new field text. In a known field it is a bad cell,
        # which is reported when its row is read.
        if values or self.is_free:
            self.readings = list(values)
        if values and self.column.type in _DATES and cells.SHORT_YEAR.match(text):
            self.has_short_years = True
        first_of_type: dict[str, Any] = {}
        doubted = []
        for (type_, style), value in values.items():
            if first_of_type.setdefault(type_, value) != value:
                doubted.append(type_)
            if type_ == "decimal" and (style in text or "e" in text.lower()):
                self._with_fraction.add(style)
        return doubted

    def _read(self, reading: Reading, text: str) -> Any:
        type_, style = reading
        text = cells.without_currency(text, self.column.currency)
        is_any_shape = not self.is_free or (self._is_flag and type_ == "boolean")
        if not (is_any_shape or self._plainest[type_](text)):
            return None
        try:
            # Whether a number is whole says nothing about which mark its column uses.
            return READERS["decimal" if type_ == "integer" else type_](text, style)
        except ValueError:
            return None

    def conclude(self) -> bool:
        """Give the column its likeliest reading. Returns whether that is the only one."""
        column = self.column
        is_typed = self.readings and (self._has_value or not self.is_free)
        type_, style = self.readings[0] if is_typed else ("text", "")
        styles = sum(other == type_ for other, _ in self.readings)
        is_certain = type_ not in self.doubts or styles < 2
        if self.is_free and type_ == "decimal" and is_certain and style not in self._with_fraction:
            type_ = "text"  # Groups of digits with no fraction anywhere: 10.100.200.
        column.type, column.style = type_, style
        self.shows_order = type_ in _DATES and styles == 1
        return is_certain


class _Choices:
    """Detects a multi-select: short values from a small vocabulary, several to a cell."""

    def __init__(self, column: FileColumn) -> None:
        self.is_open = column.is_new and not (column.backs or column.consent)
        self._cells: set[str] = set()

    def see(self, texts: list[str]) -> None:
        self._cells.update(texts)
        self.is_open = len(self._cells) < _MOST_CHOICES

    def are_permissions(self) -> bool:
        """Whether it has Dynamics' two choices, under a header that need not say so."""
        words = {text.casefold() for text in self._cells}
        return bool(words) and any(words <= pair for pair in _PERMISSIONS)

    def delimiter(self) -> str:
        for delimiter in (";", "|", " ::: "):
            if not any(delimiter in text for text in self._cells):
                continue
            split = [{part.strip() for part in text.split(delimiter)} for text in self._cells]
            uses = Counter(part for parts in split for part in parts)
            are_short = all(len(part) <= _LONGEST_CHOICE and "\n" not in part for part in uses)
            several = [parts for parts in split if len(parts - {""}) > 1]
            recur = any(uses[part] > 1 for parts in several for part in parts)
            if several and are_short and (recur or len(split) < 5):
                return delimiter
        return ""
