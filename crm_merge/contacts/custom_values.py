"""The values in the `custom` column of contacts, accounts and leads."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from django.db import transaction
from django.db.models import Model, QuerySet

import crm_merge
from crm_merge.contacts.models import Contact, CustomField
from crm_merge.imports.source_status import describes_record
from crm_merge.registry import get_schema
from crm_merge.schema.roles.consent import consent_in
from crm_merge.storage.chunking import chunks
from crm_merge.storage.reads import stream
from crm_merge.storage.reused_query import ReusedQuery


def fields_of(model: type[Model]) -> QuerySet[CustomField]:
    return CustomField.objects.filter(model=model._meta.label)


def described_fields(model: type[Model]) -> list[crm_merge.CustomField]:
    return [_described(*values) for values in _descriptions().rows([model._meta.label])]


@cache
def _descriptions() -> ReusedQuery:
    return ReusedQuery(CustomField.objects.values_list("name", "label", "type", "consent"), "model")


@lru_cache(maxsize=10_000)
def _described(name: str, label: str, type_: str, consent: str) -> crm_merge.CustomField:
    # A label can say more than the stored choice: "Deceased" names no way of getting in touch.
    by_label = consent_in(label, is_flag=type_ == "boolean")
    role = (
        ()
        if not consent or (by_label and not by_label.about_contact and consent == "opt_out")
        else consent
    )
    # "Deleted" or "merged into" is true of one record, so the survivor keeps its own.
    rule = {"strategy": "do_not_merge"} if describes_record(label) else None
    # A custom field can be called "account" only if it is older than `Contact.account`.
    return crm_merge.CustomField(
        name=name, label=label, type=type_, role=role, rule=rule, keeps_name=name == "account"
    )


def secret_names(model: type[Model] = Contact) -> set[str]:
    """The custom fields that are never shown or exported."""
    withheld = get_schema(model).layout().withheld.values()
    return {column.source for column in withheld if column.origin == "custom"}


def shown_fields(model: type[Model]) -> QuerySet[CustomField]:
    return fields_of(model).exclude(name__in=secret_names(model))


def holders(field: CustomField) -> QuerySet[Any]:
    """The records that have a value for this custom field."""
    records: QuerySet[Any] = field.owner.objects.all()
    return records.filter(custom__has_key=field.name)


def stored_values(field: CustomField) -> Iterator[tuple[int, Any]]:
    for pk, custom in stream(holders(field).values_list("pk", "custom"), 500):
        yield pk, custom[field.name]


@transaction.atomic
def replace_values(field: CustomField, values: dict[int, Any]) -> None:
    """Give records new values for one field, or None for none, without marking them modified."""
    manager = field.owner.objects
    for pks in chunks(sorted(values)):
        records = list(manager.select_for_update().filter(pk__in=pks).only("custom"))
        for record in records:
            record.custom.pop(field.name, None)
            if values[record.pk] is not None:
                record.custom[field.name] = values[record.pk]
        manager.bulk_update(records, ["custom"])
