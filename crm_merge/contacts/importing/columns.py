"""Which field each of a file's columns goes to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import count
from typing import Any

from anyascii import anyascii
from django.core.exceptions import ValidationError
from django.db import models

from crm_merge.contacts.importing.cells import NO_VALUE, READERS
from crm_merge.contacts.importing.outcome import ImportRefused, Problem, quoted
from crm_merge.contacts.importing.table import Table
from crm_merge.contacts.models import Contact, CustomField, reserved_names

FIELDS = {f.name: f for f in Contact._meta.fields if f.name not in ("id", "custom")}
_TYPES = {
    "BooleanField": "boolean",
    "IntegerField": "integer",
    "FloatField": "float",
    "DateField": "date",
    "DateTimeField": "datetime",
}

_ROUNDED = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+", re.IGNORECASE)
# What tools write for "in no set". Taken as a set's id, it would merge strangers.
_NO_SET = re.compile("|".join([*map(re.escape, NO_VALUE), "-1", "#n/a", "#[a-z/0]+[!?]"]), re.I)


class Role(Enum):
    FIELD = auto()
    CUSTOM = auto()
    SET_ID = auto()
    # In our own export: the contact's key in the database that it came from.
    EXPORTED_ID = auto()


@dataclass(slots=True, kw_only=True)
class Column:
    """A column and its destination. A new custom field has no `type` until its cells are seen."""

    index: int
    header: str
    role: Role
    name: str
    type: str = "text"
    style: str = ""
    is_new: bool = False

    @property
    def label(self) -> str:
        return self.header or f"Column {self.index + 1}"

    def read(self, text: str) -> Any:
        """The value of a filled cell, or None. Raises ValueError with the cause."""
        if self.type != "text" and text.lower() in NO_VALUE:
            return None
        if self.name in ("external_id", "set_id") and _ROUNDED.fullmatch(text):
            raise ValueError("is an id that a spreadsheet has rounded. Export the file again.")
        if self.role is Role.SET_ID and _NO_SET.fullmatch(text):
            return None
        value = READERS[self.type](text, self.style)
        if self.role is Role.FIELD:
            _check_bounds(FIELDS[self.name], value)
        return value


def _check_bounds(field: "models.Field[Any, Any]", value: Any) -> None:
    if isinstance(value, str):
        if field.max_length and len(value) > field.max_length:
            raise ValueError(f"has {len(value):,} characters; the limit is {field.max_length}.")
    elif isinstance(value, int) and abs(value) >= 2**31:
        raise ValueError(f"is past the limit of {2**31 - 1:,}.")
    elif isinstance(value, float):
        try:
            field.run_validators(value)
        except ValidationError as error:
            raise ValueError(f"is out of range. {error.messages[0]}") from None


def _plain(header: str) -> str:
    """A header without its case, spacing and punctuation: `First Name` is `first_name`."""
    return re.sub(r"[\W_]", "", header.casefold())


_FIELD_BY_HEADER = {_plain(name): name for name in FIELDS}


def names_a_field(header: str) -> bool:
    return _plain(header) in _FIELD_BY_HEADER or _plain(header) in ("id", "setid")


def map_columns(table: Table, set_column: str = "") -> list[Column]:
    """Give every column a destination: no column is dropped."""
    present = set(map(_plain, table.headers))
    if set_column and _plain(set_column) not in present:
        raise ImportRefused(f"The file has no column {quoted(set_column)} for --set-column.")
    special = {header: (Role.FIELD, name) for header, name in _FIELD_BY_HEADER.items()}
    if present >= _FIELD_BY_HEADER.keys():
        special["id"] = Role.EXPORTED_ID, "id"
    elif "externalid" not in present:
        special["id"] = Role.FIELD, "external_id"
    special[_plain(set_column or "set_id")] = Role.SET_ID, "set_id"

    custom = _CustomFields()
    columns: dict[str, Column] = {}
    for index, header in enumerate(table.headers):
        if destination := special.get(_plain(header)):
            role, name = destination
            column = Column(index=index, header=header, role=role, name=name)
            if role is Role.FIELD:
                column.type = _TYPES.get(FIELDS[name].get_internal_type(), "text")
        else:
            column = custom.column(index, header)
        if (twin := columns.setdefault(column.name, column)) is not column:
            cause = f"columns {twin.index + 1} and {index + 1} both mean {column.name}. Rename one."
            raise ImportRefused(problems=[Problem(table.header_line, header, cause)])
    return list(columns.values())


class _CustomFields:
    """Finds a header's custom field by name or label, or else makes up a free name for it."""

    def __init__(self) -> None:
        fields = list(CustomField.objects.all())
        self._by_name = {field.name: field for field in fields}
        self._by_label = {field.label.casefold(): field for field in fields}
        self._taken = reserved_names() | self._by_name.keys()

    def column(self, index: int, header: str) -> Column:
        column = Column(index=index, header=header, role=Role.CUSTOM, name="")
        label = column.label.casefold()
        name = _as_name(label)
        found = self._by_name.get(header) or self._by_label.get(label) or self._by_name.get(name)
        if found:
            column.name, column.type = found.name, found.type
        else:
            column.name = next(free for free in _numbered(name) if free not in self._taken)
            column.type, column.is_new = "", True
            self._taken.add(column.name)
        return column


def _as_name(label: str) -> str:
    name = re.sub(r"[^a-z0-9_]+", "_", anyascii(label).lower()).strip("_")
    return (name if name[:1].isalpha() else f"field_{name}")[:90]


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}_{number}" for number in count(2))
