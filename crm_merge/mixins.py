"""Mixins that check for duplicates on save, in a ModelForm, ModelAdmin or ModelSerializer."""

from collections.abc import Mapping
from copy import copy
from typing import TYPE_CHECKING, Any

from django import forms
from django.contrib import admin
from django.contrib.admin.utils import quote
from django.db.models import Model
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.translation import gettext as _
from rest_framework.exceptions import ValidationError
from rest_framework.settings import api_settings

from crm_merge import access
from crm_merge.actions.duplicate_check import Match, check_on_save, report_duplicates
from crm_merge.models import Confidence
from crm_merge.registry import nearest_schema
from crm_merge.schema.matches import CONVERT

__all__ = ["DuplicateCheckAdminMixin", "DuplicateCheckFormMixin", "DuplicateCheckSerializerMixin"]

if TYPE_CHECKING:
    # The admin loads this module at start-up, and serializers are slow to import.
    from rest_framework import serializers

    _Form = forms.ModelForm[Any]
    _Admin = admin.ModelAdmin[Any]
    _Serializer = serializers.ModelSerializer[Any]
else:
    _Form = _Admin = _Serializer = object

_SAVE_ANYWAY = "save_anyway"
_MOST_SHOWN = 5


def _is_yes(value: object) -> bool:
    return str(value).lower() in ("true", "1", "on")


def _already_exists(match: Match) -> str:
    """Say that the record exists in another model, as in "This person is already a contact"."""
    schema = nearest_schema(type(match.record))
    certain = match.confidence == Confidence.CERTAIN
    if schema.is_about_people:
        sentence = (
            _("This person is already %s") if certain else _("This person is probably already %s")
        )
    else:
        sentence = _("This is already %s") if certain else _("This is probably already %s")
    name = str(schema.model._meta.verbose_name)
    # Translators: the name of a model, such as "account". Translate "a %s" in the same way.
    one = _("an %s") if name.lower().startswith(tuple("aeio")) else _("a %s")
    return sentence % (one % name)


class DuplicateCheckFormMixin(_Form):
    """Warns about duplicates when the form is validated.

    Pass `user=request.user`. Without a user, duplicates are put in a set but never shown.
    """

    duplicate_check_user: access.User = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.duplicate_check_user = kwargs.pop("user", self.duplicate_check_user)
        #: After validation, the matches that the user may see.
        self.duplicates: list[Match] = []
        super().__init__(*args, **kwargs)

    def duplicate_url(self, record: Model) -> str:
        """Return the URL that a match links to. It may be of a model that this converts into."""
        return str(record.get_absolute_url()) if hasattr(record, "get_absolute_url") else ""

    def may_show_duplicate(self, record: Model) -> bool:
        """Override this to hide more matches than `visible_to` does."""
        return True

    def _post_clean(self) -> None:
        # Only from here on does the instance hold the form's values.
        super()._post_clean()  # type: ignore[misc]
        user = self.duplicate_check_user
        if user is None or self.errors or not (found := check_on_save(self.instance, user=user)):
            return
        self.duplicates = [m for m in found.matches if self.may_show_duplicate(m.record)]
        checkbox = None if found.blocks else self.add_prefix(_SAVE_ANYWAY)
        ticked = checkbox and _is_yes(self.data.get(checkbox))
        if self.duplicates and not ticked:
            self.add_error(None, forms.ValidationError(self._alert(checkbox), code="duplicate"))

    def _alert(self, checkbox: str | None) -> str:
        """Render the warning. It contains the checkbox, so that shows in any form template."""
        first = self.duplicates[:_MOST_SHOWN]
        exists = next((match for match in first if match.action == CONVERT), None)
        shown = [
            {
                "record": match.record,
                "kind": match.record._meta.verbose_name if exists else "",
                "url": self.duplicate_url(match.record),
                "confidence": Confidence(match.confidence).label,
                "fields": list(dict.fromkeys(r.label for r in match.reasons if r.agrees)),
            }
            for match in first
        ]
        more = len(self.duplicates) - len(shown)
        heading = _already_exists(exists) if exists else ""
        context = {"heading": heading, "matches": shown, "more": more, "checkbox": checkbox}
        return render_to_string("crm_merge/duplicate_alert.html", context)

    def _save_m2m(self) -> None:
        # The last step of a save, with `commit` or without.
        super()._save_m2m()  # type: ignore[misc]
        report_duplicates(self.instance)


class DuplicateCheckAdminMixin(_Admin):
    """Adds the check to whatever form the admin uses."""

    def get_form(
        self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any
    ) -> Any:
        form = super().get_form(request, obj, change, **kwargs)
        site = self.admin_site

        def admin_of(record: Model) -> Any:
            """A match may be of another model, which this site need not have."""
            if isinstance(record, nearest_schema(self.model).table.concrete):
                return self
            return site.get_model_admin(type(record)) if site.is_registered(type(record)) else None

        def duplicate_url(_form: object, record: Model) -> str:
            if not (own := admin_of(record)):
                return ""
            page = f"{site.name}:{own.opts.app_label}_{own.opts.model_name}_change"
            return reverse(page, args=[quote(record.pk)])

        def may_show(_form: object, record: Model) -> bool:
            if not (own := admin_of(record)):
                return True
            allowed = own.has_view_or_change_permission(request, record)
            return bool(allowed and own.get_queryset(request).filter(pk=record.pk).exists())

        bases = (
            (form,)
            if issubclass(form, DuplicateCheckFormMixin)
            else (DuplicateCheckFormMixin, form)
        )
        checked: Any = type(form.__name__, bases, {"__module__": form.__module__})
        checked.base_fields = form.base_fields
        checked.duplicate_check_user = request.user
        checked.duplicate_url, checked.may_show_duplicate = duplicate_url, may_show
        return checked


class DuplicateCheckSerializerMixin(_Serializer):
    """Warns about duplicates when the serializer is validated.

    The user comes from the request in its context. `"save_anyway": true` overrides an alert.
    """

    def duplicate_check_record(self, values: Mapping[str, Any]) -> Model:
        """The record as it would be saved. Override it to add what the view sets later."""
        model: type[Model] = self.Meta.model
        record = copy(self.instance) if isinstance(self.instance, Model) else model()
        for field in record._meta.concrete_fields:
            for name in {field.name, field.attname} & values.keys():
                # A nested serializer's values are not a related record yet.
                if not (field.is_relation and isinstance(values[name], Mapping)):
                    setattr(record, name, values[name])
        return record

    def run_validation(self, *args: Any, **kwargs: Any) -> Any:
        values = super().run_validation(*args, **kwargs)
        data = args[0] if args else kwargs.get("data")
        user = getattr(self.context.get("request"), "user", None)
        if user is None or not isinstance(values, Mapping):
            return values
        found = check_on_save(self.duplicate_check_record(values), user=user)
        given = data.get(_SAVE_ANYWAY) if isinstance(data, Mapping) else None
        if not found or (not found.blocks and _is_yes(given)):
            return values
        exists = next((match for match in found.matches if match.action == CONVERT), None)
        sentence = _("This record matches an existing one.")
        if exists:
            sentence = f"{_already_exists(exists)}."
        if not found.blocks:
            sentence += " " + _("To keep both, send it again with save_anyway set to true.")
        matches = [
            {"id": m.key, "name": m.record, "score": m.score, "confidence": m.confidence}
            | ({"model": m.model.lower()} if exists else {})
            for m in found.matches
        ]
        errors: Any = {api_settings.NON_FIELD_ERRORS_KEY: [sentence], "duplicates": matches}
        raise ValidationError(errors, code="duplicate")

    def create(self, validated_data: Any) -> Any:
        record = super().create(validated_data)
        report_duplicates(record)
        return record

    def update(self, instance: Any, validated_data: Any) -> Any:
        record = super().update(instance, validated_data)
        report_duplicates(record)
        return record
