"""The values in `Contact.custom`."""

from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

import crm_merge
from crm_merge.contacts.importing.consent import safeguard
from crm_merge.contacts.models import Contact, CustomField
from crm_merge.storage.sql import chunks
from crm_merge.storage.streaming import stream


def described_fields() -> list[crm_merge.CustomField]:
    return [
        crm_merge.CustomField(
            name=name, label=label, type=type_, rule=safeguard(name, type_, consent)
        )
        for name, label, type_, consent in CustomField.objects.values_list(
            "name", "label", "type", "consent"
        )
    ]


def to_json(value: Any) -> Any:
    """A typed value as it is stored: decimals as strings, dates and times in ISO form."""
    if isinstance(value, date):
        return value.isoformat()
    return f"{value:f}" if isinstance(value, Decimal) else value


def holders(name: str) -> QuerySet[Contact]:
    """The contacts that have a value for this custom field."""
    return Contact.objects.filter(custom__has_key=name)


def stored_values(name: str) -> Iterator[tuple[int, Any]]:
    for pk, custom in stream(holders(name).values_list("pk", "custom"), 500):
        yield pk, custom[name]


@transaction.atomic
def replace_values(name: str, values: dict[int, Any]) -> None:
    """Give contacts new values for one field, or None for none, without marking them modified."""
    for pks in chunks(sorted(values)):
        contacts = list(Contact.objects.select_for_update().filter(pk__in=pks).only("custom"))
        for contact in contacts:
            contact.custom.pop(name, None)
            if values[contact.pk] is not None:
                contact.custom[name] = values[contact.pk]
        Contact.objects.bulk_update(contacts, ["custom"])
