"""Contacts in the REST API, under Django's own permissions for them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from django.db import models
from django.db.models import Q
from django.urls import path
from django.utils.translation import gettext as _
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.settings import api_settings

from crm_merge import actions
from crm_merge.api import errors, fields, values
from crm_merge.api.endpoint import Endpoint, Paging, operation
from crm_merge.api.fields import StrictSerializer
from crm_merge.contacts.custom_values import secret_names
from crm_merge.contacts.models import Contact
from crm_merge.contacts.tags import read_tags
from crm_merge.mixins import DuplicateCheckSerializerMixin
from crm_merge.queries import record_names
from crm_merge.registry import get_schema
from crm_merge.schema.columns import to_json
from crm_merge.storage.transactions import atomically

_VIEW = ("contacts.view_contact", "contacts.change_contact")


class ContactFilter(Paging):
    q = fields.Text(required=False, max_length=200, help_text="Words from its name or details.")
    email = fields.Text(required=False, help_text="Its email or other email, in any letter case.")
    external_id = fields.Text(required=False)
    source = fields.Text(required=False)  # type: ignore[assignment]
    since = fields.DateTime(required=False, help_text="Those modified at this time or later.")


class ContactSerializer(
    DuplicateCheckSerializerMixin, StrictSerializer, serializers.ModelSerializer[Any]
):
    """A person. Emails and phones are kept as they were typed."""

    example = {"first_name": "Ada", "last_name": "Okafor", "email": "ada@okafor.example"}

    serializer_field_mapping = {
        models.CharField: fields.Text,
        models.TextField: fields.Text,
        models.BooleanField: fields.Boolean,
        models.IntegerField: fields.Integer,
        models.FloatField: fields.Float,
        models.DateField: fields.Date,
        models.DateTimeField: fields.DateTime,
    }

    id = fields.Integer(read_only=True)
    reports_to = fields.Integer(
        source="reports_to_id",
        required=False,
        allow_null=True,
        min_value=1,
        help_text="A merged-away contact's id stands for its survivor.",
    )
    custom = fields.Object(
        required=False,
        help_text="By name, each of its field's type. Those left out stay, and null removes one.",
    )
    save_anyway = fields.Boolean(
        write_only=True, required=False, help_text="Keep it although it has a duplicate."
    )

    class Meta:
        model = Contact
        fields = [*(field.name for field in Contact._meta.fields), "save_anyway"]

    @cached_property
    def _secrets(self) -> set[str]:
        return secret_names()

    def to_representation(self, instance: Any) -> dict[str, Any]:
        shown: dict[str, Any] = super().to_representation(instance)
        shown["custom"] = {n: v for n, v in shown["custom"].items() if n not in self._secrets}
        return shown

    def validate_reports_to(self, pk: int | None) -> int | None:
        current: int | None = actions.resolve(Contact, pk) if pk else None
        if pk and not current:
            raise serializers.ValidationError(_("There is no such contact."), "missing")
        if self.instance and current == self.instance.pk:
            raise serializers.ValidationError(_("A contact cannot report to itself."))
        return current

    def validate_tags(self, text: str) -> str:
        return text if self.instance and text == self.instance.tags else read_tags(text)

    def validate_custom(self, given: Mapping[str, Any]) -> dict[str, Any]:
        described = get_schema(Contact).layout().columns.values()
        columns = {column.source: column for column in described if column.origin == "custom"}
        stored, invalid = dict(self.instance.custom if self.instance else {}), {}
        for name, value in given.items():
            # A client may send back what it read, even a value with no custom field defined.
            is_readable = name in stored and name not in self._secrets
            if is_readable and repr(value) == repr(stored[name]):
                continue
            try:
                if name not in columns and not (value is None and is_readable):
                    raise ValueError(_("There is no such custom field."))
                typed = None if value is None else values.typed(columns[name], value)
                if isinstance(typed, list) and not all(isinstance(item, str) for item in typed):
                    raise ValueError(_("Give a list of texts."))
            except ValueError as error:
                invalid[name] = str(error)
                continue
            stored.pop(name, None)
            stored |= {} if typed in (None, "", []) else {name: to_json(typed)}
        if invalid:
            raise serializers.ValidationError(invalid)
        return stored

    def validate(self, attrs: Any) -> Any:
        attrs.pop("save_anyway", None)
        return attrs


def _merged_away_error(pk: int) -> errors.ApiError:
    """Return the 409 for a merged-away contact. Raises 404 for any other missing contact."""
    if (current := actions.resolve(Contact, pk)) in (None, pk):
        raise errors.not_found(Contact._meta.verbose_name)
    sentence = _("Contact %(old)s has been merged into contact %(new)s.")
    names = {"old": pk, "new": current}
    return errors.ApiError(409, "merged_away", sentence % names, survivor=str(current))


def _lock_contact(pk: int) -> Contact:
    if contact := Contact.objects.select_for_update().filter(pk=pk).first():
        return contact
    raise _merged_away_error(pk)


class ContactEndpoint(Endpoint):
    def read_body(self, shape: Any) -> dict[str, Any]:
        """Skip validation here: `save()` validates the body against the locked contact."""
        return {}

    def save(self, contact: Contact | None, body: Any) -> Any:
        context = {"request": self.request}
        serializer = ContactSerializer(contact, body, partial=bool(contact), context=context)
        if serializer.is_valid():
            return serializer.save()
        invalid = serializer.errors
        if "duplicates" in body or not (matches := invalid.get("duplicates")):
            raise serializers.ValidationError(invalid)
        found = [match | {"score": float(match["score"])} for match in matches]
        sentence = invalid[api_settings.NON_FIELD_ERRORS_KEY][0]
        raise errors.ApiError(409, "duplicate", sentence, duplicates=found)


_WRITE_OPTIONS: dict[str, Any] = {
    "body": ContactSerializer,
    "returns": ContactSerializer,
    "fails": (409,),
}


class Contacts(ContactEndpoint):
    @operation("list_contacts", needs=_VIEW, query=ContactFilter, returns=ContactSerializer)
    def get(self) -> Any:
        """List contacts, oldest first"""
        exact = {"external_id": "external_id", "source": "source"}
        contacts = self.filtered(Contact.objects.all(), **exact, since="updated_at__gte")
        if text := self.params.get("q"):
            contacts = contacts.filter(record_names.name_filter(Contact, text))
        if email := self.params.get("email"):
            contacts = contacts.filter(Q(email__iexact=email) | Q(other_email__iexact=email))
        return self.page(contacts)

    @operation("create_contact", needs=("contacts.add_contact",), status=201, **_WRITE_OPTIONS)
    def post(self) -> Any:
        """Add a contact

        One that matches another gets 409 `duplicate`, as the match rules' `on_save` says.
        """
        body = self.body()
        return atomically(lambda: self.save(None, body))


class OneContact(ContactEndpoint):
    @operation("get_contact", needs=_VIEW, returns=ContactSerializer, fails=(302,))
    def get(self, id: int) -> Any:
        """Read a contact

        The id of one that was merged away redirects to its survivor.
        """
        if contact := Contact.objects.filter(pk=id).first():
            return contact
        body = _merged_away_error(id).body
        # Not a permanent redirect, because the merge can be undone.
        location = f"{self.request.path.rsplit('/', 2)[0]}/{body['survivor']}/"
        return Response(body, 302, headers={"Location": location})

    @operation("change_contact", needs=("contacts.change_contact",), **_WRITE_OPTIONS)
    def patch(self, id: int) -> Any:
        """Change some of a contact's fields

        One that was merged away gets 409 `merged_away`.
        """
        body = self.body()
        return atomically(lambda: self.save(_lock_contact(id), body))

    @operation("delete_contact", needs=("contacts.delete_contact",), status=204, fails=(409,))
    def delete(self, id: int) -> None:
        """Delete a contact, with its related rows and its merge history"""
        atomically(lambda: _lock_contact(id).delete())


urlpatterns = [
    path("contacts/", Contacts.as_view(), name="contacts"),
    path("contacts/<int:id>/", OneContact.as_view(), name="contact"),
]
