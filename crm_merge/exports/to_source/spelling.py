"""Writing a value as the source writes it, going by the cells that it has sent."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal, InvalidOperation
from typing import Any

from django.core.exceptions import ValidationError

from crm_merge.exports.to_source import two_choices
from crm_merge.exports.to_source.date_formats import DateFormat, find_format
from crm_merge.exports.to_source.records_to_keep import SourceRow
from crm_merge.exports.to_source.source import Source
from crm_merge.schema.cells import as_text, cell_text
from crm_merge.schema.columns import Column
from merge_rules import is_empty

_GROUPS_AND_MARK = re.compile(r"[.\s']")


def same_value(source: Source, name: str, imported: Any, now: Any) -> bool:
    """Compare two values, ignoring line endings, `1.50` against `1.5`, and a changed field type."""
    if is_empty(imported) or is_empty(now):
        return is_empty(imported) and is_empty(now)
    if name in source.writer.separators:
        return set(imported.split("|")) == set(now.split("|"))
    if as_text(imported).splitlines() == as_text(now).splitlines():
        return True
    if (column := source.target.columns.get(name)) and column.kind != "link":
        with suppress(ValidationError, TypeError):
            return bool(column.parse(imported) == now)
    return False


class Spelling:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._dates: dict[str, DateFormat | None] = {}

    def cell(self, name: str, value: Any, rows: Sequence[SourceRow] = ()) -> str:
        """Return a value's cell. If one of these rows has the value, it is that row's cell."""
        source = self.source
        if is_empty(value):
            return ""
        for row in rows if type(value) is not bool and name not in source.writer.separators else ():
            if same_value(source, name, row.values.get(name), value) and (
                text := source.cells_of(row).get(name)
            ):
                return text
        if (column := source.target.columns.get(name)) is None:
            return cell_text(value)
        if name in source.writer.separators:
            return source.writer.joined(value, source.writer.separators[name] or "|")
        if (
            type(value) is str
            and column.kind == "text"
            and not (column.field and column.field.choices)
        ):
            return value
        return self._spelled(column, value, source.samples.get(name, {}))

    def _spelled(self, column: Column, value: Any, samples: dict[str, Any]) -> str:
        if column.field and column.field.choices:
            return _choice(column, value, samples)
        if isinstance(value, bool):
            return self.word(column.name, value)
        if column.kind in ("decimal", "float") and isinstance(value, str):
            value = column.from_json(value)
        if column.kind in ("date", "datetime") and isinstance(value, str):
            value = column.from_json(value)
        if isinstance(value, date):
            return self._date(column, value, samples)
        if isinstance(value, float | Decimal) and self._has_decimal_comma(samples):
            return as_text(value).replace(".", ",")
        if isinstance(value, list) and samples and not any(text[0] == "[" for text in samples):
            return "|".join(map(cell_text, value))
        return cell_text(value)

    def word(self, name: str, value: bool) -> str:
        """Return the column's word for yes or no."""
        words = {
            one: text
            for text, one in reversed(self.source.samples.get(name, {}).items())
            if type(one) is bool
        }
        if not words:
            # One program wrote the whole file, so its other tick boxes show the way.
            pairs = (pair for cells in self.source.samples.values() for pair in cells.items())
            words = {
                one: text for text, one in pairs if type(one) is bool and two_choices.is_plain(text)
            }
        if value in words:
            return words[value]
        return two_choices.opposite(words.get(not value, "")) or as_text(value)

    def _date(self, column: Column, value: date, samples: dict[str, Any]) -> str:
        if column.name not in self._dates:
            columns = self.source.target.columns
            alike = [
                n for n in self.source.columns if n in columns and columns[n].kind == column.kind
            ]
            cells = samples or next(filter(None, map(self.source.samples.get, alike)), {})
            examples = [(text, column.from_json(one)) for text, one in cells.items()]
            self._dates[column.name] = find_format([p for p in examples if isinstance(p[1], date)])
        found = self._dates[column.name]
        return found.write(value) if found else as_text(value)

    def _has_decimal_comma(self, samples: dict[str, Any]) -> bool:
        marks = [mark for text, value in samples.items() if (mark := _mark(text, value))]
        return marks[0] == "," if marks else self.source.separator == ";"


def _mark(text: str, value: Any) -> str:
    """Return the decimal mark in a cell, or "" if it has none."""
    with suppress(InvalidOperation):
        number = Decimal(str(value))
        if "," in text and Decimal(_GROUPS_AND_MARK.sub("", text).replace(",", ".")) == number:
            return ","
    with suppress(InvalidOperation):
        if "." in text and Decimal(text.replace(",", "")) == Decimal(str(value)):
            return "."
    return ""


def _choice(column: Column, value: Any, samples: dict[str, Any]) -> str:
    """A source writes either a choice's stored value or its label."""
    field: Any = column.field
    if text := next((text for text, one in samples.items() if one == value), ""):
        return text
    has_labels = any(text.casefold() != as_text(one).casefold() for text, one in samples.items())
    return str(dict(field.flatchoices).get(value, value)) if has_labels else cell_text(value)


def rejoined(value: str, cells: Iterable[Any]) -> str:
    """Rewrite a multi-select that a merge joined with `|`, if its cells have another separator."""
    texts = [text for text in cells if isinstance(text, str)]
    if "|" in value and not any("|" in text for text in texts):
        for separator in (" ::: ", "; ", ";"):
            if any(separator in text and text in value for text in texts):
                parts = re.split(rf"\||{separator.strip()}", value)
                return separator.join(dict.fromkeys(filter(None, map(str.strip, parts))))
    return value
