"""Whether a row that is about to be written is valid. Messages name fields, never values."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.core.validators import MaxLengthValidator
from django.db import DEFAULT_DB_ALIAS, models
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from crm_merge.schema.columns import Column
from crm_merge.schema.constraints import check_constraints, columns_of, unique_constraints
from crm_merge.schema.relations import Relation
from crm_merge.schema.tables import Field, Row, Table, copied
from merge_rules import Problem, is_empty


@cache
def takes_any_text(field: Field | None) -> bool:
    """Whether a field limits nothing but the length of its text, which the rules check."""
    if field is None or type(field) not in (models.CharField, models.TextField) or field.choices:
        return False
    return all(
        type(one) is MaxLengthValidator and one.limit_value == field.max_length
        for one in field.validators
    )


def check_value(column: Column, value: Any) -> Problem | None:
    """Check a value that no record held in this column: joined, summed, typed or cleared."""
    field = column.field
    if field is None:
        return None
    if is_empty(value):
        if (field.blank or not field.editable) and (value is not None or field.null):
            return None
        return _invalid(column.name, _("%s would be empty, but it is required.") % column.label)
    if isinstance(value, str) and column.max_length and len(value) > column.max_length:
        return None  # The rules report it, with the way to fix it.
    try:
        field.validate(value, None)
        field.run_validators(value)
    except ValidationError as error:
        sentence = _("%(field)s would not be valid. %(detail)s")
        return _invalid(column.name, sentence % {"field": column.label, "detail": _detail(error)})
    return None


def check_constraints_of(
    table: Table,
    row: Row,
    changed: Collection[str],
    ignoring: Sequence[Row],
    unchecked: Collection[str] = (),
) -> list[Problem]:
    """Check the constraints on the changed columns, as if the `ignoring` rows were deleted."""
    instance = table.instance(row)
    problems = []
    for part in table.lineage:
        others = part.query().exclude(pk__in=[part.pk_of(other) for other in ignoring])
        # Django compares with the model's default manager; give it the rows that will remain.
        model: Any = SimpleNamespace(_meta=part.concrete._meta, _default_manager=others)
        for constraint in [*unique_constraints(part), *check_constraints(part)]:
            columns = columns_of(part, constraint)
            concerned = not columns.isdisjoint(changed) and columns.isdisjoint(unchecked)
            if concerned and _breaks(constraint, model, instance):
                fields = [field for name, field in part.fields.items() if name in columns]
                blamed = next(field for field in fields if field.attname in changed)
                problems.append(_invalid(blamed.name, _broken(constraint, fields)))
    return problems


def check_child(table: Table, row: Row, relation: Relation) -> list[Problem]:
    """Check a child that points at two members, and so will point at the survivor twice."""
    sentence = _(
        "%(rows)s: one links two of these records, and its rule “%(name)s” does not allow it to "
        "link a record to itself. Change or delete it first."
    )
    return [
        Problem("blocked", relation.name, sentence % {"rows": relation.label, "name": check.name})
        for check in check_constraints(table)
        if _breaks(check, table.concrete, table.instance(row))
    ]


def has_clean(table: Table) -> bool:
    return table.model.clean is not models.Model.clean


def check_clean(table: Table, row: Row, members: Iterable[Row]) -> list[Problem]:
    """Return the errors that `clean()` raises for the merged row but for none of the members."""
    if not has_clean(table) or not (errors := _clean_errors(table, row)):
        return []
    known = {error for member in members for error in _clean_errors(table, member)}
    return [
        _invalid(None if name == NON_FIELD_ERRORS else name, message)
        for name, message in errors
        if (name, message) not in known
    ]


def _clean_errors(table: Table, row: Row) -> list[tuple[str, str]]:
    try:
        table.instance(copied(row)).clean()
    except ValidationError as error:
        by_field = ValidationError(error.update_error_dict({})).message_dict
        return [(name, message) for name, messages in by_field.items() for message in messages]
    return []


def problems_from_save(error: ValidationError) -> list[Problem]:
    """Convert an error that the host's code raised on saving, typically in `full_clean()`."""
    problems = []
    for name, errors in error.update_error_dict({}).items():
        field = None if name == NON_FIELD_ERRORS else name
        detail = " ".join(filter(None, [field and f"{field}:", _detail(ValidationError(errors))]))
        problems.append(_invalid(field, _("A row's own code refused to save it. %s") % detail))
    return problems


def _detail(error: ValidationError) -> str:
    quoted = any("%(value)" in str(e.message) for e in error.error_list)
    return _("It is not one of the allowed values.") if quoted else " ".join(error.messages)


def _breaks(constraint: Any, model: Any, instance: Any) -> bool:
    try:
        constraint.validate(model, instance, using=DEFAULT_DB_ALIAS)
    except ValidationError:
        return True
    return False


def _broken(constraint: Any, fields: Iterable[Any]) -> str:
    labels = ", ".join(str(capfirst(field.verbose_name)) for field in fields)
    if isinstance(constraint, models.UniqueConstraint):
        return _("%s must be unique, and another record already has the same.") % labels
    sentence = _("%(fields)s would break the rule “%(name)s”.")
    return sentence % {"fields": labels, "name": constraint.name}


def _invalid(field: str | None, message: str) -> Problem:
    return Problem(code="invalid", field=field, message=message)
