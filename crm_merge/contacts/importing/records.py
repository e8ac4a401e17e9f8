"""Reading the cells of CRMs and address books: names, tags, consent, and several values in one."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from crm_merge.contacts.importing import custom_fields
from crm_merge.contacts.importing.consent import OPT_OUTS
from crm_merge.contacts.importing.header_checks import is_contact_detail
from crm_merge.contacts.importing.mapping import CrmColumnMap
from crm_merge.contacts.importing.split_columns import SEVERAL, SplitColumns
from crm_merge.contacts.importing.vocabulary import (
    ADDRESS_PARTS,
    LABELLED_PHONE,
    OVERFLOWS,
    as_written_label,
)
from crm_merge.contacts.tags import read_tags, separator_in
from crm_merge.imports.columns import ColumnUse, FileColumn, read_link
from crm_merge.imports.readers.cells import NO_VALUE, NO_YEAR
from crm_merge.imports.records import Cells, Reader, Record
from crm_merge.imports.results import ImportSummary, Problems, on_lines
from crm_merge.imports.vocabulary import FULL_NAME, NAME_PARTS
from crm_merge.models import ImportedFile
from merge_rules.names import SALUTATION, split_field, split_name
from merge_rules.placeholders import is_placeholder

_EMAILS, _PHONES = ("email", "other_email"), ("phone", "mobile")
_MORE = {name: label for label, names in OVERFLOWS.items() for name in names}
_WHO = frozenset({*NAME_PARTS, "name", "website", "company", *_MORE})
_BETWEEN_VALUES = {"Google": SEVERAL, "vCard": SEVERAL, "Pipedrive": ",", "HubSpot": ";"}
_WHOLE_VALUE = re.compile(r".+@.+|(\D*\d){6}.*")
_LABEL = re.compile(r"(phone\d+|email\d*)(label|type|displayname)")
_MOBILE, _FAX = re.compile("mobil|cell|iphone", re.I), re.compile("fax|pager", re.I)
#: Any further addresses or employers in a cell stay together, in the last custom field.
_MOST_IN_A_CELL = 4


class CrmReader(Reader):
    """For contacts, leads and accounts."""

    layout: CrmColumnMap

    def __init__(self, layout: CrmColumnMap, problems: Problems) -> None:
        super().__init__(layout, problems)
        #: The custom fields without a column that some row has used.
        self.used: set[str] = set()
        #: The columns in which someone refuses to be contacted.
        self.refusing: set[int] = set()
        self._yearless: list[int] = []
        self._tag_separators: Counter[str] = Counter()
        #: The index of the column that labels each column of phones.
        self._labels = self._labelled_phones()
        self._split = SplitColumns(layout)
        is_google = layout.product == "Google"
        #: The fields for which Google puts several values in a cell, in the same order in each.
        self._listed = {*ADDRESS_PARTS, "company", "title"} if is_google else set()
        self._needs_name = bool(self.names() & (_WHO if layout.product else {*NAME_PARTS, "name"}))

    def names(self) -> set[str]:
        names = super().names() | self._split.names
        if self._labels:
            names.update({"mobile", "other_phone"} & self.target.stored.keys())
            names.add(self.layout.custom.extra("Fax").name)
        for column in self.columns:
            if column.name in self._listed:
                names.update(self.layout.custom.extra(one).name for one in _further_labels(column))
            if column.role in (ColumnUse.FIELD, ColumnUse.CUSTOM):
                names.add(self._as_written(column))
            if column.name in _MORE and self.layout.product in _BETWEEN_VALUES:
                names.add(self.layout.custom.extra(_MORE[column.name], "list").name)
            names.update(column.consent.sets if column.consent else ())
            if column.backs == "email" or (column.name == "email" and self.layout.product):
                names.add("other_email")
            if column.backs in self.target.links:
                names.add(column.backs)
            if column.backs == FULL_NAME:
                names.update(NAME_PARTS)
        return names

    def stored_as(self, column: FileColumn) -> str | None:
        return self._as_written(column) if column.is_unread else super().stored_as(column)

    def label_names(self) -> set[str]:
        words = self.layout.meaning.words
        return {c.name for c in self.columns if c.custom and _LABEL.fullmatch(words[c.index])}

    def is_someone(self, record: Record) -> bool:
        if record.unread or not (self._needs_name and _WHO.isdisjoint(record.fields)):
            return True
        if self.layout.product:
            return False
        # In an unknown layout, the person may be in a column that was not understood.
        is_placed = not {self.target.id_name, "street", "notes"}.isdisjoint(record.fields)
        filled = list(filter(None, record.cells))
        says_something = len(filled) > 1 or any(map(is_contact_detail, filled))
        return self.layout.is_own_export or is_placed or says_something

    def finish(self, summary: ImportSummary, file: ImportedFile) -> None:
        if self._tag_separators:
            [(file.tag_separator, _times)] = self._tag_separators.most_common(1)
        summary.notes += self.layout.doubts()
        if self._yearless:
            lines = on_lines(self._yearless)
            summary.notes.append(f"Birthdays with no year were kept as text ({lines}).")
        if summary.created or summary.known:
            summary.new_fields = custom_fields.new_fields(self.layout, self.used, self.refusing)
            summary.proposed_rules = custom_fields.rules_for(self.columns, summary.new_fields)

    def save(self, summary: ImportSummary) -> None:
        custom_fields.save(self.columns, summary.new_fields)

    @classmethod
    def remove_fields(cls, file: ImportedFile) -> None:
        custom_fields.remove_unused(file.schema.model, file.new_fields)

    def _as_written(self, column: FileColumn) -> str:
        return self.layout.custom.extra(as_written_label(column.label)).name

    def combine_columns(self, records: list[Record], filled: dict[int, Cells]) -> None:
        for column in self.columns:
            if column.consent:
                self._read_consent(column, filled[column.index])
            if column.backs in self.target.links:
                self._link(column, filled[column.index])
            elif column.backs:
                self._back_up(column, filled[column.index])
        for index, label in self._labels.items():
            for record, text in filled[index]:
                self._place_phones(record, self._values(text), record.cells[label])
        for column in (c for c in self.columns if c.name == "last_name"):
            self._move_suffixes(filled[column.index])
        self._split.complete(records)

    def _move_suffixes(self, cells: Cells) -> None:
        """Move what follows a last name's comma, as in `Quill, MBA`, to an empty suffix."""
        for record, text in () if self.layout.is_own_export else cells:
            if "," in text and record.fields.get("last_name") and "suffix" not in record.fields:
                name, _comma, rest = map(str.strip, text.partition(","))
                titles, words, suffix = split_field(text, keep=1)
                if suffix and [*titles, *words] == name.split():
                    record.fields |= {"last_name": name, "suffix": rest}

    def _place_phones(self, record: Record, numbers: list[str], label: str) -> None:
        if _MOBILE.search(label) and "mobile" in self.target.stored:
            self._offer(record, ("mobile",), numbers[0], ())
        for number in numbers:
            self._offer(record, ("other_phone",), number, _PHONES)

    def _set_faxes_aside(self, column: FileColumn, cells: Cells) -> None:
        """Take faxes out of a column's cells, so that they fill no phone field."""
        label = self._labels[column.index]
        for record, text in cells:
            if _FAX.search(record.cells[label]):
                record.custom[column.name if column.custom else self._extra("Fax")] = text
        cells[:] = [pair for pair in cells if not _FAX.search(pair[0].cells[label])]

    def _set_further_aside(self, column: FileColumn, cells: Cells) -> Cells:
        """Return each cell's first value, and put the others in custom fields."""
        firsts, labels = [], _further_labels(column)
        for record, text in cells:
            first, *others = map(str.strip, text.split(SEVERAL, len(labels)))
            firsts += [(record, first)] if first else []
            for label, other in zip(labels, others, strict=False):
                if other:
                    record.custom[self._extra(label)] = other
        return firsts

    def read_column(self, column: FileColumn, cells: Cells) -> None:
        if column.index in self._labels:
            self._set_faxes_aside(column, cells)
        if column.name in self._listed:
            cells = self._set_further_aside(column, cells)
        if column.name == "birthdate" and not self.layout.is_own_export:
            for record, text in cells:
                if NO_YEAR.fullmatch(text):
                    self.keep_unread(record, column, text)
            cells = [pair for pair in cells if not NO_YEAR.fullmatch(pair[1])]
        super().read_column(column, cells)

    def put(self, record: Record, column: FileColumn, value: Any) -> None:
        name = column.name
        if name in _MORE and self.layout.product in _BETWEEN_VALUES and not column.custom:
            first, *others = self._values(value)
            record.fields[name] = first
            if others:
                more = self._extra(_MORE[name], "list")
                record.custom[more] = [*record.custom.get(more, ()), *others]
                if name == "email":
                    self._offer(record, _EMAILS, others[0], _EMAILS)
        elif name == "tags":
            if tags := self._tags(value):
                record.fields[name] = tags
        else:
            super().put(record, column, value)

    def put_name(self, record: Record, parts: dict[str, str]) -> None:
        super().put_name(record, parts)
        if salutation := parts.get(SALUTATION):
            record.custom[self._extra("Name prefix")] = salutation

    def _values(self, text: str) -> list[str]:
        """The emails or phones in a cell, for the products that put several in one."""
        if not (between := _BETWEEN_VALUES.get(self.layout.product)):
            return [text]
        parts = [part.strip() for part in text.split(between)]
        is_several = between == SEVERAL or all(map(_WHOLE_VALUE.fullmatch, parts))
        return (list(filter(None, parts)) if is_several else []) or [text]

    def _tags(self, text: str) -> str:
        separator = separator_in(text)
        if self.layout.is_own_export or ("," in separator and self.layout.product == "Google"):
            return text  # Neither puts a comma between tags, so it is part of one.
        if separator:
            self._tag_separators[separator] += 1
        return read_tags(text)

    def _read_consent(self, column: FileColumn, cells: Cells) -> None:
        assert column.consent
        refusals = set(filter(column.consent.refuses, {text for _, text in cells}))
        if refusals or not column.consent.is_status:
            self.refusing.add(column.index)
        for record, text in cells:
            if text in refusals:
                record.fields |= dict.fromkeys(column.consent.sets, True)
                if text.lower() == "do not contact" and column.consent.sets:
                    record.fields |= dict.fromkeys(OPT_OUTS, True)

    def _link(self, column: FileColumn, cells: Cells) -> None:
        for record, text in cells:
            try:
                if key := read_link(text.partition(";")[0].strip()):
                    record.fields[column.backs] = key
            except ValueError as error:
                self._report(record, column, text, error)

    def _back_up(self, column: FileColumn, cells: Cells) -> None:
        """Fill an empty field from its second-best column.

        Matching reads only the record's own fields, so they should not stay empty.
        """
        free = _EMAILS if column.backs in _EMAILS else (column.backs,)
        lacks_part = not {"first_name", "last_name"} <= {one.name for one in self.columns}
        for record, text in cells:
            if column.backs != FULL_NAME:
                for value in self._values(text) if column.backs in _MORE else [text]:
                    self._offer(record, free, value, (*_EMAILS, *_PHONES))
            elif len(text) < 255 and (
                lacks_part or not record.fields.keys() & {*NAME_PARTS, "company"}
            ):
                self.put_name(record, split_name(text))

    def _offer(self, record: Record, free: Sequence[str], value: str, held: Sequence[str]) -> None:
        """Put a value in the first empty field of `free`, unless one of `held` has it."""
        fields, columns = record.fields, self.target.stored
        is_real = not is_placeholder(value, columns[free[0]].role.match_kind)
        if is_real and not any(fields.get(name) == value for name in held):
            name = next((name for name in free if name not in fields), "")
            if name and len(value) <= (columns[name].max_length or 0):
                fields[name] = value

    def _labelled_phones(self) -> dict[int, int]:
        """Find Google's phone columns, where one column labels the number in the next."""
        words = self.layout.meaning.words
        return {
            column.index: words.index(label)
            for column in self.columns
            if "phone" in (column.name, column.backs)
            and (match := LABELLED_PHONE.fullmatch(words[column.index]))
            for label in (f"{match[1]}label", f"{match[1]}type")
            if label in words
        }

    def _extra(self, label: str, type_: str = "text") -> str:
        self.used.add(name := self.layout.custom.extra(label, type_).name)
        return name

    def keep_unread(self, record: Record, column: FileColumn, text: str) -> None:
        super().keep_unread(record, column, text)
        if text.lower() not in NO_VALUE:
            self.used.add(name := self._as_written(column))
            record.custom[name] = text
            if not column.is_unread and NO_YEAR.fullmatch(text):
                self._yearless.append(record.line)
        if column.consent and column.type == "boolean" and column.consent.refuses(text):
            record.custom[column.name] = column.consent.role.sense == "opt_out"


def _further_labels(column: FileColumn) -> list[str]:
    """The custom fields for a cell's second and later values."""
    whole = "address" if column.name in ADDRESS_PARTS else "job"
    part = column.name.replace("_", " ")
    return [f"Further {whole} {number} - {part}" for number in range(2, _MOST_IN_A_CELL + 1)]
