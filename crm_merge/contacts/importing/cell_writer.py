"""Writing the cells of CRMs and address books back: tags, and labelled or split values."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from functools import lru_cache
from typing import Any

from crm_merge.contacts.importing.headers import plain_words, product_of
from crm_merge.contacts.importing.vocabulary import (
    LABELLED_PHONE,
    OVERFLOWS,
    PARTS,
    as_written_label,
)
from crm_merge.contacts.tags import PRODUCT_SEPARATORS, write_tags
from crm_merge.imports.cell_writer import CellWriter
from crm_merge.models import ImportedFile
from crm_merge.schema.layout import Layout

#: The fields that a labelled column of phones can fill, each with the label to give it.
_PHONE_LABELS = {"mobile": "Mobile", "other_phone": "Other", "fax": "Fax"}
_BIRTH_PARTS = {"birth_year": "year", "birth_month": "month", "birth_day": "day"}


class CrmCellWriter(CellWriter):
    def __init__(self, layout: Layout, files: Sequence[ImportedFile]) -> None:
        super().__init__(layout, files)
        products = (product_of([h for h, _name in f.columns]) for f in files if not f.is_own_export)
        found = [f.tag_separator for f in files] + [PRODUCT_SEPARATORS.get(p) for p in products]
        self.separators["tags"] = next(filter(None, found), "")

    def joined(self, stored: str, separator: str) -> str:
        return write_tags(stored, separator)

    def overflows(self, headers: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
        parts = OVERFLOWS | {as_written_label(h): (name,) for name, h in headers.items()}
        return {name: parts[label] for name, label in self.layout.labels.items() if label in parts}

    def place(
        self,
        values: Mapping[str, Any],
        cells: dict[str, str],
        headers: Mapping[str, str],
        rows: Sequence[Mapping[str, str]],
    ) -> dict[str, bool]:
        phones, parts = _special_columns(tuple(headers.items()))
        placed = {
            name: _place_phone(number, label, cells, phones, rows)
            for name, label in _PHONE_LABELS.items()
            if phones and name not in headers and isinstance(number := values.get(name), str)
            if number
        }
        born = values.get("birthdate")
        if (
            isinstance(born, date)
            and "birthdate" not in headers
            and len(parts) == len(_BIRTH_PARTS)
        ):
            _split_date(born, cells, parts)
            placed["birthdate"] = True
        return placed


@lru_cache(maxsize=8)
def _special_columns(headers: tuple[tuple[str, str], ...]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the label's column for each column of phones, and the parts of a birthday."""
    words = plain_words([header for _name, header in headers])
    names = {word: name for word, (name, _header) in zip(words, headers, strict=True)}
    phones = {
        name: label
        for word, name in names.items()
        if (match := LABELLED_PHONE.fullmatch(word))
        if (label := names.get(f"{match[1]}label") or names.get(f"{match[1]}type"))
    }
    parts = {
        _BIRTH_PARTS[PARTS[word]]: name
        for word, name in names.items()
        if PARTS.get(word) in _BIRTH_PARTS
    }
    return phones, parts


def _place_phone(
    number: str,
    label: str,
    cells: dict[str, str],
    phones: Mapping[str, str],
    rows: Sequence[Mapping[str, str]],
) -> bool:
    """Put a number that no cell has in the first free one, under the label that it came with."""

    def has_it(text: str) -> bool:
        return _digits(number) in map(_digits, text.split(":::"))

    if any(has_it(cells[name]) for name in phones):
        return True
    if free := next((name for name in phones if not cells[name]), ""):
        theirs = (r.get(phones[name]) for r in rows for name in phones if has_it(r.get(name, "")))
        cells[free], cells[phones[free]] = number, next(filter(None, theirs), label)
    return bool(free)


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text) or text.strip()


def _split_date(born: date, cells: dict[str, str], parts: Mapping[str, str]) -> None:
    for part, name in parts.items():
        text, number = cells[name], getattr(born, part)
        is_months_name = text[:1].isalpha() and text[:3].lower() == f"{born:%b}".lower()
        if not (is_months_name or text.lstrip("0") == str(number)):
            cells[name] = f"{number:02}"
