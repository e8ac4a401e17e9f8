"""A column is anything that a rule can name: a field, a custom field, or a derived value."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any, Literal

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone
from django.utils.text import capfirst

from crm_merge.schema.roles import Role
from crm_merge.schema.tables import Field, is_automatic_time, is_generated
from crm_merge.schema.types import kind_of
from merge_rules import is_empty

NO_ROLE = Role()

#: A model field for each type of custom field, to parse its values.
CUSTOM_TYPES: dict[str, Field] = {
    "text": models.TextField(),
    "integer": models.IntegerField(),
    "decimal": models.DecimalField(),
    "boolean": models.BooleanField(),
    "date": models.DateField(),
    "datetime": models.DateTimeField(),
    "list": models.JSONField(),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class CustomField:
    """One typed key of a model's JSON column."""

    name: str
    label: str = ""
    type: str = "text"
    #: A rule, without `fields`, that merges it while no rule of the document in force names it.
    rule: Mapping[str, Any] | None = None
    #: Corrects what its name says about it, as `register(roles=...)` does.
    role: str | Sequence[str] = ()
    #: It is older than the model's field of the same name, so rules call that one `field.NAME`.
    keeps_name: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Column:
    name: str
    label: str
    kind: str
    origin: Literal["field", "custom", "computed", "count", "derived"]
    #: The attribute of a field, the JSON key of a custom field, or the relation that is counted.
    source: str = ""
    field: Field | None = None
    read_only: bool = False
    #: A timestamp that Django sets: no part of a fingerprint, and merged only by a rule naming it.
    automatic: bool = False
    rule: Mapping[str, Any] | None = None
    role: Role = NO_ROLE

    @property
    def is_stored(self) -> bool:
        """Whether it is a field or a custom field, and not worked out from them."""
        return self.origin in ("field", "custom")

    @property
    def max_length(self) -> int | None:
        return self.field.max_length if self.field and self.kind in ("text", "choice") else None

    def blank(self) -> Any:
        """Return what this column stores for "no value"."""
        field = self.field
        if field is None or field.null:
            return None
        if self.kind == "list":
            return []
        if isinstance(field, models.JSONField):
            return default if is_empty(default := field.get_default()) else {}
        if isinstance(field, models.BinaryField):
            return b""
        return "" if field.empty_strings_allowed else None

    def parse(self, value: Any) -> Any:
        """Convert a typed-in value to the column's type. Raises ValidationError."""
        parser = self.field or CUSTOM_TYPES.get(self.kind)
        if parser is None or is_empty(value):
            return value
        if isinstance(value, models.Model) and isinstance(parser, models.ForeignKey):
            return getattr(value, parser.target_field.attname)
        if isinstance(value, str) and "\0" in value:
            raise ValidationError("Text cannot contain a NUL character.")
        if self.kind == "list" and not isinstance(value, list):
            raise ValidationError("This field holds a list.")
        try:
            parsed = parser.to_python(value)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValidationError(f"This is not a value of type {self.kind}.") from error
        if isinstance(parsed, datetime) and settings.USE_TZ:
            aware = timezone.make_aware(parsed) if timezone.is_naive(parsed) else parsed
            return aware.astimezone(UTC)
        return parsed

    def rounded(self, value: Any) -> Any:
        """Round a formula's result to the column's precision, with halves rounded up."""
        if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
            return value
        number = Decimal(str(value))
        if self.kind == "integer" and number.is_finite():
            return int(number.to_integral_value(ROUND_HALF_UP))
        if isinstance(self.field, models.DecimalField) and number.is_finite():
            step = Decimal(1).scaleb(-self.field.decimal_places)
            return number.quantize(step, ROUND_HALF_UP, Context(prec=2000))
        return value

    def from_json(self, stored: Any) -> Any:
        """Parse a custom field's stored value. A value of the wrong type is left as it is."""
        if stored is not None and self.kind not in ("text", "list", "any"):
            with suppress(ValidationError):
                parsed = self.parse(stored)
                return stored if isinstance(stored, float) and self.kind == "integer" else parsed
        return stored


def to_json(value: Any) -> Any:
    """A custom field's value as it is stored: decimals as plain digits, and dates in ISO form."""
    if isinstance(value, date):
        return value.isoformat()
    return f"{value:f}" if isinstance(value, Decimal) else value


def field_column(field: Field, role: Role = NO_ROLE, *, read_only: bool) -> Column:
    return Column(
        # Rules know a record's key as "id", so an ordinary field of that name needs another.
        name="id_" if field.name == "id" else field.name,
        label=str(capfirst(field.verbose_name)),
        kind=kind_of(field),
        origin="field",
        source=field.attname,
        field=field,
        read_only=read_only or is_generated(field),
        automatic=is_automatic_time(field),
        role=role,
    )


def label_for(name: str) -> str:
    return str(capfirst(name.replace("_", " ")))
