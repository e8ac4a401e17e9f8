"""Organisations with branches, and people who link to them."""

import uuid

from django.db import models

import crm_merge
from tests.host.models import SealedField, text


class Firm(models.Model):
    """Its field names would suit a person as well."""

    name = text()
    phone = text()
    street = text()
    owner = text()
    password = text()
    margin = text()
    parent = models.ForeignKey("self", models.SET_NULL, null=True, blank=True)

    def __str__(self):
        return self.name


class Buyer(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    first_name = text()
    last_name = text()
    email = text()
    tax_number = SealedField(blank=True)
    account = models.ForeignKey(Firm, models.SET_NULL, null=True, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self):
        return f"{self.first_name} {self.last_name}"


def register():
    crm_merge.register(
        Firm, exclude=["margin"], visible_to=lambda user: Firm.objects.exclude(owner="private")
    )
    crm_merge.register(Buyer, roles={"tax_number": "encrypted"})
