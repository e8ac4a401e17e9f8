"""The queue's filter form, and the form for typing a merged value by hand."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.db import models
from django.http import HttpRequest
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext_lazy as _

from crm_merge.libraries.choices import choices_of, chosen_in, holds_several
from crm_merge.models import Confidence
from crm_merge.queries.queue import TABS, UNASSIGNED, Queue
from crm_merge.schema.cells import as_text
from crm_merge.schema.columns import Column
from crm_merge.schema.roles import without_secrets
from crm_merge.schema.schema import Schema
from crm_merge.sets.facets import facets
from crm_merge.views.base import cleaned, page_url
from merge_rules import is_empty

_ANY = ("", _("Any"))
_LARGEST_ID = 2**63 - 1


def _text(label: Any, **attrs: Any) -> forms.CharField:
    widget = forms.SearchInput({"autocomplete": "off", **attrs})
    return forms.CharField(label=label, max_length=200, required=False, widget=widget)


def _choice(label: Any, *choices: Any) -> forms.ChoiceField:
    return forms.ChoiceField(label=label, choices=choices, required=False)


class SearchForm(forms.Form):
    q = _text(_("Search"), placeholder=_("Name, email, phone or id"), **{"data-key": "/"})
    before = forms.IntegerField(required=False, min_value=1, max_value=_LARGEST_ID)


class RecordSearchForm(forms.Form):
    q = SearchForm.base_fields["q"]
    page = forms.IntegerField(required=False, min_value=1, max_value=10**6)


class QueueForm(forms.Form):
    state = _choice(_("State"), *((tab, tab) for tab in TABS))
    q = SearchForm.base_fields["q"]
    confidence = _choice(_("Confidence"), _ANY, *Confidence.choices)
    size = _choice(_("Records"), _ANY, ("2", "2"), ("3", _("3 or more")), ("5", _("5 or more")))
    owner = _text(_("Owner"), list="owner-values", placeholder=_("Any"))
    source = _text(_("Source"), list="source-values", placeholder=_("Any"))
    assigned = forms.CharField(
        label=_("Assigned to"), max_length=200, required=False, widget=forms.Select
    )
    #: The page of the host's, such as a list in the admin, that the reviewer came from.
    back = forms.CharField(required=False)
    sort = _choice(
        _("Sort by"),
        ("", _("Most certain")),
        ("doubt", _("Least certain")),
        ("size", _("Most records")),
        ("newest", _("Newest")),
        ("state", _("State")),
    )

    def __init__(self, request: HttpRequest, schema: Schema) -> None:
        super().__init__(request.GET)
        own = facets(schema)
        sort: Any = self.fields["sort"]
        sort.choices = [*sort.choices, *((name, column.label) for name, column in own.items())]
        for name in ("owner", "source"):
            if name in own:
                self.fields[name].label = own[name].label
            else:
                del self.fields[name]
        #: The filters that are set, which links carry along.
        self.chosen = {name: value for name, value in cleaned(self).items() if value}
        filters = {name: value for name, value in self.chosen.items() if name != "back"}
        self.queue = Queue(schema=schema, user=request.user, **filters)

    def clean_back(self) -> str:
        back: str = self.cleaned_data["back"]
        is_local = back.startswith("/") and url_has_allowed_host_and_scheme(back, None)
        return back if is_local and back.isprintable() else ""

    def offer_assignees(self, names: Iterable[str]) -> None:
        names = sorted({*names, self.queue.assigned} - {"", UNASSIGNED}, key=str.casefold)
        widget: Any = self.fields["assigned"].widget
        widget.choices = [_ANY, (UNASSIGNED, _("Nobody")), *((name, name) for name in names)]

    def url(self, name: str, *args: Any, **query: Any) -> str:
        """Return a page's URL, with the filters."""
        return page_url(name, self.queue.schema, *args, **self.chosen | query)


class MultilineField(forms.CharField):
    """Text whose line breaks are stored as LF, although browsers send CRLF."""

    def to_python(self, value: Any) -> Any:
        return (super().to_python(value) or "").replace("\r\n", "\n")


class ListField(MultilineField):
    """A list, typed one item to a line."""

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map(as_text, value)) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        return [line.strip() for line in super().to_python(value).splitlines() if line.strip()]

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(self.to_python(self.prepare_value(initial)) != self.to_python(data))


_NUMBERS: dict[str, type[forms.Field]] = {
    "integer": forms.IntegerField,
    "decimal": forms.DecimalField,
    "float": forms.FloatField,
}
_OTHERS = (models.TimeField, models.DurationField, models.UUIDField, models.GenericIPAddressField)
_YES_NO = [(True, _("Yes")), (False, _("No"))]


def can_type(column: Column, current: Any) -> bool:
    """Return whether a person may type this field's value rather than pick it from a record.

    Links, files and custom field types have no input. JSON that holds a secret has none either,
    because the input would show the secret.
    """
    if isinstance(current, list | dict) and without_secrets(current) != current:
        return False
    return column.kind not in ("link", "other") or isinstance(column.field, _OTHERS)


def value_form(column: Column, current: Any, data: Any = None) -> forms.Form:
    """Return a form with one field, "typed", for this column's type. The plan validates it."""
    field = _input(column, current)
    field.required, field.label = False, column.label
    # The form carries the value that it showed, so that a colleague's edit is not taken for typing.
    field.show_hidden_initial = True
    field.widget.attrs |= {"aria-label": column.label, "autofocus": True, "data-focus": True}
    if column.field is not None and holds_several(column.field):
        current = chosen_in(column.field, current)
    elif isinstance(field, forms.ChoiceField):
        offered: Any = field.choices
        # Otherwise the browser would select the first choice, as if the person had.
        if not any(
            str(code) == ("" if current is None else str(current)) for code, _label in offered
        ):
            field.choices = [("" if current is None else current, current or _("empty")), *offered]
    form = forms.Form(data, initial={"typed": current}, use_required_attribute=False)
    form.fields["typed"] = field
    return form


def was_typed_in(form: forms.Form) -> bool:
    """Return whether the person changed the input of a `value_form()` since it was shown."""
    bound, data = form["typed"], form.data
    if bound.field.widget.value_omitted_from_data(data, form.files, bound.html_name):
        return False
    # A stored value of the wrong type counts as changed to Django, because it cannot be read.
    shown = bound.field.hidden_widget().value_from_datadict(
        data, form.files, bound.html_initial_name
    )
    return bool(bound.data != shown and form.has_changed())


def _input(column: Column, current: Any) -> Any:
    field: Any = column.field
    blank = [("", _("empty"))] if field is None or field.blank else []
    if column.kind == "boolean":
        choices = [*(blank if field is None or field.null else []), *_YES_NO]
        return forms.TypedChoiceField(choices=choices, coerce="True".__eq__, empty_value=None)
    if field is not None and holds_several(field):
        return forms.MultipleChoiceField(choices=choices_of(field))
    if field is not None and field.choices:
        choices = [*blank, *choices_of(field)]
        return forms.TypedChoiceField(choices=choices, coerce=field.to_python, empty_value=None)
    # Text inputs, because a browser sends a date or number input that it cannot read as empty.
    if column.kind == "date":
        widget = forms.DateInput({"placeholder": _("YYYY-MM-DD")}, "%Y-%m-%d")
        invalid = _("Enter a date that exists, such as 2021-02-28.")
        return forms.DateField(widget=widget, error_messages={"invalid": invalid})
    if column.kind == "datetime":
        return forms.DateTimeField()
    if column.kind in _NUMBERS:
        return _NUMBERS[column.kind](widget=forms.TextInput)
    if column.kind == "other":
        return field.formfield()
    lines = forms.Textarea({"rows": 4})
    if column.kind == "list":
        return ListField(widget=lines)
    if column.kind == "any" and (field or not (isinstance(current, str) or is_empty(current))):
        return forms.JSONField(widget=lines)
    long = isinstance(field, models.TextField) or "\n" in str(current)
    return MultilineField(widget=lines if long else forms.TextInput)
