"""A column of a file, and how its cells are read."""

import re
from dataclasses import dataclass
from datetime import date
from enum import Enum, auto
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.core.validators import MaxLengthValidator
from django.db import models

from crm_merge.imports.readers.cells import NO, NO_VALUE, READERS, SHORT_YEAR, YES, without_currency
from crm_merge.schema.columns import Column
from crm_merge.schema.roles.by_name import is_secret_name
from crm_merge.schema.roles.consent import Consent
from merge_rules.placeholders import is_placeholder

ROUNDED = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+", re.IGNORECASE)
_IS_ROUNDED = "is an id that a spreadsheet has rounded. Export the file again."
# A data frame turns a column of whole numbers with gaps into 311.0 and the like.
_FLOATED = re.compile(r"[0-9]{1,15}\.0")
# What tools write for "in no set". Taken as a set's id, it would merge strangers.
_NO_SET = re.compile("|".join([*map(re.escape, NO_VALUE), "-1", "#[a-z/0]+[!?]"]), re.IGNORECASE)
# Salesforce's reports write an empty link as an id of zeros.
_NO_LINK = re.compile(f"{_NO_SET.pattern}|0{{15}}(AAA)?", re.IGNORECASE)


class ColumnUse(Enum):
    FIELD = auto()
    CUSTOM = auto()
    FULL_NAME = auto()
    SET_ID = auto()
    SKIP = auto()
    # The model has no place for it, so its cells are only kept with their rows.
    ROW = auto()
    # In our own export: the record's key in the database that it came from.
    EXPORTED_ID = auto()


@dataclass(frozen=True, slots=True)
class ConsentColumn:
    role: Consent
    #: The record's own opt-outs that a refusal in this column sets.
    sets: tuple[str, ...] = ()
    #: It is about one of several subscriptions.
    is_topic: bool = False

    @property
    def is_status(self) -> bool:
        return self.role.sense == "status"

    @property
    def stored(self) -> str:
        return "opt_out" if self.role.sense == "opt_out" else "opt_in"

    def refuses(self, text: str) -> bool:
        word = text.lower()
        if word in YES or word in NO:
            return self.role.refuses(word in YES)
        return word not in NO_VALUE and self.role.refuses(text)


@dataclass(slots=True, kw_only=True)
class FileColumn:
    """A column and its destination. A new custom field has no `type` until its cells are seen."""

    index: int
    header: str
    #: The header, made unique and never empty.
    label: str
    #: Its destination, as a mapping names it.
    target: str
    role: ColumnUse
    name: str = ""
    type: str = "text"
    style: str = ""
    #: The sign or code that may stand beside its amounts.
    currency: str = ""
    #: The model's column that it fills.
    fills: Column | None = None
    #: The contacts app's description of its custom field, which may not be saved yet.
    custom: Any = None
    consent: ConsentColumn | None = None
    #: What it says about consent if all its cells turn out to be yes or no.
    consent_as_flag: ConsentColumn | None = None
    #: The field that it fills in rows where that is empty, as a home email does for a work one.
    backs: str = ""
    #: What separates several values in one cell.
    delimiter: str = ""
    #: Its cells could be read in two ways, so they are kept as they were written.
    is_unread: bool = False
    #: It holds the rows' own ids.
    is_id: bool = False
    #: Its cells are never quoted, or stored as plain text in our tables.
    is_hidden: bool = False

    @property
    def is_new(self) -> bool:
        return self.custom is not None and self.custom.pk is None

    @property
    def is_opt_out(self) -> bool:
        role = self.fills.role.consent if self.fills else None
        return bool(role and role.sense == "opt_out" and self.type == "boolean")

    def go_to(self, column: Column) -> None:
        """Make it fill this column of the model."""
        self.role = ColumnUse.FIELD if column.field else ColumnUse.CUSTOM
        self.fills, self.name = column, column.name
        self.type = column.kind if column.kind in READERS else "text"
        is_degrees = column.role.part and column.role.part.part in ("latitude", "longitude")
        if column.kind == "float" and not is_degrees:
            self.type = "decimal"
        if column.field and column.field.choices:
            self.type = "text"

    def read(self, text: str, *, is_exact: bool = False) -> Any:
        """Return the value of a filled cell, or None. Raises ValueError with the cause.

        `is_exact` says that we wrote the cell, so an odd id or date is what the record holds.
        """
        if self.type != "text" and text.lower() in NO_VALUE:
            return None
        is_id = (self.is_id and not is_exact) or self.role is ColumnUse.SET_ID
        if is_id and ROUNDED.fullmatch(text):
            raise ValueError(_IS_ROUNDED)
        if self.role is ColumnUse.SET_ID and _NO_SET.fullmatch(text):
            return None
        if self.fills and self.fills.kind == "link":
            return read_link(text)
        if self.is_opt_out:
            return read_opt_out(text)
        if self.type not in ("text", "list") and not is_exact and is_placeholder(text):
            return None
        value = READERS[self.type](without_currency(text, self.currency), self.style)
        if self.fills and self.fills.field:
            value = checked(self.fills, value)
        if isinstance(value, date) and SHORT_YEAR.match(text) and not self._fixes_century(value):
            raise ValueError("could be in either of two centuries. Write its year in full.")
        return value

    def _fixes_century(self, value: date) -> bool:
        """Whether a two-digit year can have only one meaning in this column.

        A record's own dates are in the past, but a birthdate could be a child's or a
        centenarian's.
        """
        if self.fills and self.fills.role.match_kind == "birthdate":
            return value.year <= date.today().year - 10
        return self.name in ("created_at", "updated_at")


def is_secret(name: str) -> bool:
    """Whether a text column of this name holds passwords or tokens."""
    return is_secret_name(name, "text")


def without_float(text: str) -> str:
    return text[:-2] if text.endswith(".0") and _FLOATED.fullmatch(text) else text


def read_link(text: str) -> str | None:
    """Return the id of the record that a cell points at."""
    if ROUNDED.fullmatch(text):
        raise ValueError(_IS_ROUNDED)
    return None if _NO_LINK.fullmatch(text) else without_float(text)


def read_opt_out(text: str) -> bool:
    if text.lower() in YES or Consent("status").refuses(text):
        return True
    if text.lower() in NO or not (Consent("opt_out").refuses(text) or is_placeholder(text)):
        return False
    raise ValueError("is neither yes nor no. Write true or false.")


def checked(column: Column, value: Any) -> Any:
    """Return the value as its field holds it, if the field's validators accept it."""
    field: Any = column.field
    given = value
    if field.choices:
        return _choice(field, value)
    if isinstance(value, str) and column.max_length and len(value) > column.max_length:
        raise ValueError(f"has {len(value):,} characters; the limit is {column.max_length}.")
    # SQLite would take more, and the same file should fit either database.
    if type(field) is models.IntegerField and abs(value) >= 2**31:
        raise ValueError(f"is past the limit of {2**31 - 1:,}.")
    try:
        if isinstance(field, models.JSONField):
            value = forms.JSONField(decoder=field.decoder).to_python(value)
        elif column.kind in ("other", "float"):
            value = field.to_python(value)
        elif column.kind == "decimal" and value == (rounded := column.rounded(value)):
            value = rounded
        for validator in field.validators:
            if type(validator) is not MaxLengthValidator or column.kind != "text":
                validator(value)
    except ValidationError as error:
        is_number = column.kind in ("integer", "decimal", "float")
        start = "is out of range" if is_number and "value" in (error.code or "") else "is not valid"
        raise ValueError(f"{start}. {' '.join(error.messages)}") from None
    # JSON has no form for a library's own type, so a row keeps its text.
    return given if column.kind == "other" else value


def _choice(field: Any, text: str) -> Any:
    """A cell can have a choice's stored value or its label, in any case."""
    choices = field.flatchoices
    for code, word in [*((code, code) for code, _label in choices), *choices]:
        if str(word) == text:
            return code
    for code, label in choices:
        if without_float(text).casefold() in (str(code).casefold(), str(label).casefold()):
            return code
    labels = ", ".join(str(label) for _code, label in choices[:10])
    raise ValueError(f"is not one of its choices: {labels}{', ...' * (len(choices) > 10)}.")
