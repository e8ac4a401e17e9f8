"""Editing a filter in a form, with a row for each test. It needs no script."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.template.loader import render_to_string
from django.utils.safestring import SafeString
from django.utils.translation import gettext_lazy as _

from crm_merge.errors import Refused
from crm_merge.schema import typed_values
from crm_merge.schema.schema import Schema
from crm_merge.sets import record_filter
from crm_merge.sets.record_filter import FilterColumns, Where
from crm_merge.views.formatting import plural
from merge_rules.survivorship import TESTS

#: A row's inputs, as text.
Row = dict[str, str]

TEST_LABELS = {
    "in": _("is one of"),
    "not_in": _("is not one of"),
    "contains": _("contains"),
    "not_contains": _("does not contain"),
    "matches": _("matches the pattern"),
    "same_as": _("is the same as"),
    "at_least": _("is at least"),
    "at_most": _("is at most"),
    "is filled": _("is filled"),
    "is empty": _("is empty"),
    "is valid_email": _("is a valid email address"),
    "is valid_phone": _("is a valid phone number"),
}

_INPUTS = ("join", "model", "field", "test", "values")
_SPARE_ROWS = 4


class FilterWidget(forms.Widget):
    use_fieldset = True

    #: The models whose fields it offers.
    models: Sequence[Schema] = ()

    class Media:
        css = {"all": ["crm_merge/filter.css"]}

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[Row]:
        rows: list[Row] = []
        while f"{name}-{len(rows)}-field" in data:
            rows.append({part: data.get(f"{name}-{len(rows)}-{part}", "") for part in _INPUTS})
        return [row for row in rows if row["field"].strip() or row["values"].strip()]

    def value_omitted_from_data(self, data: Any, files: Any, name: str) -> bool:
        return f"{name}-0-field" not in data

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        labels = [FilterColumns(schema).labels for schema in self.models]
        context = {
            "name": name,
            "rows": [*(value or ()), *[{}] * _SPARE_ROWS],
            "models": {schema.label.lower(): plural(schema) for schema in self.models},
            "fields": {field: label for own in labels for field, label in own.items()}.items(),
            "names_models": len(self.models) > 1 or any(row["model"] for row in value or ()),
            "tests": TEST_LABELS,
        }
        return render_to_string("crm_merge/parts/filter_rows.html", context)


class FilterField(forms.Field):
    """Cleans to rows. Once the form knows its models, `filter_from()` makes a filter of those."""

    widget = FilterWidget

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, label=_("Only records that pass these tests"), **options)

    def has_changed(self, initial: Any, data: Any) -> bool:
        def essence(rows: Any) -> list[list[Any]]:
            return [[row[part].split() for part in _INPUTS[1:]] for row in rows or ()]

        return essence(initial) != essence(data)


def rows_from(where: Where, models: Sequence[Schema]) -> list[Row]:
    """Return the rows that show a filter. The tests of an `any` are joined by "or"."""
    rows = []
    for entry in where:
        model = entry.get("model", "")
        with suppress(Refused):  # It may have been unregistered since.
            model = model and record_filter.model_named(model, models).label.lower()
        among = [schema for schema in models if model in ("", schema.label.lower())]
        for number, test in enumerate(_leaves(entry)):
            op = next(key for key in test if key in TESTS)
            name, column = record_filter.column_for(test["field"], "", among)
            match TESTS[op].operand:
                case "state":
                    op, text = f"{op} {test[op]}", ""
                case "values":
                    text = typed_values.to_lines(test[op], column)
                case "bound":
                    text = typed_values.to_text(test[op], column)
                case _:
                    text = typed_values.to_text(test[op], typed_values.TEXT)
            values = ("or" if number else "and", model, name, op, text)
            rows.append(dict(zip(_INPUTS, values, strict=True)))
    return rows


def _leaves(test: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    if "any" not in test:
        yield test
    for inner in test.get("any", ()):
        yield from _leaves(inner)


def filter_from(rows: list[Row], own: Sequence[Schema], others: Sequence[Schema] = ()) -> Where:
    """Return the filter that the rows describe, for a job of these models, or raise."""
    groups: list[tuple[str, Where]] = []
    try:
        for row in rows:
            test = _test_from(row, [*own, *others])
            if row["join"] != "or" or not groups:
                groups.append((row["model"], [test]))
            elif row["model"] == groups[-1][0]:
                groups[-1][1].append(test)
            else:
                raise ValidationError(_("Tests that are joined by “or” must be for one model."))
        where = [
            ({"model": model} if model else {}) | ({"any": tests} if tests[1:] else tests[0])
            for model, tests in groups
        ]
        record_filter.checked(where, own, others)
    except Refused as refusal:
        raise ValidationError(str(refusal), code=refusal.code) from None
    return where


def _test_from(row: Row, models: Sequence[Schema]) -> dict[str, Any]:
    if not row["field"].strip() or row["test"] not in TEST_LABELS:
        raise ValidationError(_("Give each row a field and a test, or empty it."))
    name, column = record_filter.column_for(row["field"].strip(), row["model"], models)
    op, _space, state = row["test"].partition(" ")
    operand = TESTS[op].operand
    reads = column if operand in ("values", "bound") else typed_values.TEXT
    values = typed_values.read_lines(row["values"], reads)
    if operand == "values" and values:
        return {"field": name, op: values}
    if len(values) != (0 if state else 1):
        if state:
            sentence = _("“%(field)s %(test)s” takes no value.")
        elif values:
            sentence = _("“%(field)s %(test)s” takes one value. Give each a row of its own.")
        else:
            sentence = _("“%(field)s %(test)s” needs a value.")
        raise ValidationError(sentence % {"field": name, "test": TEST_LABELS[row["test"]]})
    return {"field": name, op: state or values[0]}


class FilteredForm(forms.Form):
    """A form that starts a job of the `own` models, with its filter in `where`."""

    where = FilterField()

    def __init__(self, data: Any, *, own: Sequence[Schema], others: Sequence[Schema] = ()) -> None:
        super().__init__(data)
        self.own, self.others = own, others
        self.fields["where"].widget.models = [*own, *others]

    def clean_where(self) -> Where:
        return filter_from(self.cleaned_data["where"], self.own, self.others)
