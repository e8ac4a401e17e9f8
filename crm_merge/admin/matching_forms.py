"""The forms that edit a match-rule document, with choices drawn from the model's fields."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

from django import forms
from django.forms.utils import flatatt
from django.http import QueryDict
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from crm_merge.actions.match_rules import MAX_NOTE
from crm_merge.matching.columns import LinkedColumn
from crm_merge.models import Confidence, MatchSetup
from crm_merge.schema.columns import Column
from merge_rules.matching import KINDS, MAX_WEIGHT, MUSTS

Choices = list[tuple[str, Any]]
_NOTHING = [("", "---------")]


def _translated(labels: Mapping[str, str]) -> list[tuple[str, Any]]:
    return [(value, _(label)) for value, label in labels.items()]


def _threshold(label: Any, help_text: Any) -> forms.FloatField:
    return forms.FloatField(label=label, help_text=help_text, min_value=1, max_value=100)


class ColumnSelect(forms.Select):
    """A select without a template for each option: a page may have 30 of 1,000 options each."""

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        chosen = set(self.format_value(value))

        def options(choices: Any) -> Iterator[str]:
            for key, label in choices:
                if isinstance(label, list | tuple):
                    inner = "".join(options(label))
                    yield f'<optgroup label="{escape(key)}">{inner}</optgroup>'
                else:
                    selected = " selected" * (key in chosen)
                    yield f'<option value="{escape(key)}"{selected}>{escape(str(label))}</option>'

        own = {"name": name, "multiple": self.allow_multiple_selected}
        listed = mark_safe("".join(options(self.choices)))
        attributes = flatatt(own | self.build_attrs(self.attrs, attrs))
        return format_html("<select{}>{}</select>", attributes, listed)


class ColumnSelectMultiple(ColumnSelect, forms.SelectMultiple):
    pass


class SettingsForm(forms.Form):
    certain = _threshold(
        _("Certain from"), _("Such sets may merge unreviewed, if they also pass the safeguards.")
    )
    likely = _threshold(_("Likely from"), _("Probably duplicates: worth a quick look."))
    possible = _threshold(_("Possible from"), _("Records that score less make no set."))
    on_save = forms.ChoiceField(
        label=_("On save"),
        choices=MatchSetup.OnSave.choices,
        help_text=_(
            "Report saves the record and makes a duplicate set. Alert shows the matches first, and "
            "lets the user save anyway. Block refuses to save."
        ),
    )
    on_save_confidence = forms.ChoiceField(
        label=_("Alert or block from"), choices=Confidence.choices
    )
    note = forms.CharField(
        label=_("Note"),
        required=False,
        max_length=MAX_NOTE,
        help_text=_("Why you changed the rules. It is shown with this version."),
        widget=forms.TextInput({"class": "vTextField"}),
    )


class FieldForm(forms.Form):
    field = forms.ChoiceField(label=_("Field"), widget=ColumnSelect)
    kind = forms.ChoiceField(label=_("Compared as"), choices=[*_NOTHING, *_translated(KINDS)])
    weight = forms.FloatField(label=_("Weight"), initial=1, min_value=0, max_value=MAX_WEIGHT)
    must = forms.ChoiceField(
        label=_("Condition"), choices=[("", _("None")), *_translated(MUSTS)], required=False
    )
    ignore = forms.CharField(
        label=_("Values to ignore, one a line"),
        required=False,
        widget=forms.Textarea({"rows": 1, "cols": 28}),
    )

    def __init__(self, *args: Any, choices: Choices, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["field"].choices = [*_NOTHING, *choices]  # type: ignore[attr-defined]

    def clean_ignore(self) -> list[str]:
        return [line.strip() for line in self.cleaned_data["ignore"].splitlines() if line.strip()]


class ExactForm(forms.Form):
    name = forms.CharField(label=_("Name"), required=False, max_length=200)
    same = forms.MultipleChoiceField(
        label=_("Fields that must all be the same"), widget=ColumnSelectMultiple({"size": 5})
    )
    confidence = forms.ChoiceField(
        label=_("Confidence"), choices=Confidence.choices, initial=Confidence.CERTAIN.value
    )

    def __init__(self, *args: Any, choices: Choices, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["same"].choices = choices  # type: ignore[attr-defined]


class _FormSet(forms.BaseFormSet):  # type: ignore[type-arg]
    def add_fields(self, form: forms.Form, index: int | None) -> None:
        """Add ARIA labels, because screen readers do not repeat a table's column headings."""
        super().add_fields(form, index)
        for field in form.fields.values():
            field.widget.attrs["aria-label"] = field.label


class MatchRulesForms:
    """The page's settings form and two formsets. Converts between them and a rule document."""

    def __init__(
        self, document: Mapping[str, Any], columns: Mapping[str, Column], data: QueryDict | None
    ) -> None:
        fields = [
            {"weight": 1, **e, "ignore": "\n".join(e.get("ignore", ()))}
            for e in document.get("fields", ())
        ]
        exact = [{**entry, "same": entry["fields"]} for entry in document.get("exact", ())]
        named = {e["field"] for e in fields}.union(*(entry["same"] for entry in exact))
        gone = [(name, _("%s (no longer exists)") % name) for name in named - columns.keys()]
        choices = [*gone, *_column_choices(columns)]
        self.settings = SettingsForm(data, initial={**document, **document["thresholds"]})
        self.fields = self._rows(FieldForm, "fields", fields, choices, data)
        self.exact = self._rows(ExactForm, "exact", exact, choices, data)

    @staticmethod
    def _rows(
        form: type[forms.Form], prefix: str, rows: Any, choices: Choices, data: QueryDict | None
    ) -> Any:
        formset = forms.formset_factory(form, _FormSet, extra=0 if rows else 1, can_delete=True)
        # A posted row is never compared with a stored one, which someone may have changed since.
        initial = rows if data is None else None
        return formset(data, initial=initial, prefix=prefix, form_kwargs={"choices": choices})

    def is_valid(self) -> bool:
        return all([self.settings.is_valid(), self.fields.is_valid(), self.exact.is_valid()])

    @property
    def note(self) -> str:
        return str(self.settings.cleaned_data["note"])

    def document(self) -> dict[str, Any]:
        settings = {name: v for name, v in self.settings.cleaned_data.items() if name != "note"}
        exact = [{"fields": row.pop("same"), **row} for row in _kept(self.exact)]
        thresholds = {name: settings.pop(name) for name in Confidence.values}
        return {"fields": _kept(self.fields), "exact": exact, "thresholds": thresholds, **settings}


def _column_choices(columns: Mapping[str, Column]) -> Choices:
    """Return the model's own columns, then a group for each link."""
    own: Choices = []
    groups: dict[str, Choices] = {}
    for name, column in columns.items():
        if isinstance(column, LinkedColumn):
            groups.setdefault(capfirst(column.link.verbose_name), []).append((name, column.label))
        elif not column.is_stored:
            groups.setdefault(str(_("Derived columns")), []).append((name, column.label))
        else:
            own.append((name, column.label))
    return [*own, *groups.items()]


def _kept(formset: Any) -> list[dict[str, Any]]:
    rows = [dict(form.cleaned_data) for form in formset]
    return [row for row in rows if row and not row.pop("DELETE", False)]
