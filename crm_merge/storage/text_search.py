"""Searching a host's text columns."""

from django.db import connection
from django.db.models import Q, TextField
from django.db.models.functions import Cast, Collate
from django.db.models.lookups import IContains


def contains(field_name: str, text: str) -> Q:
    """The same as `field_name__icontains=text`, for a column with any collation.

    PostgreSQL refuses LIKE on a nondeterministic collation, which is how Django's documentation
    makes a column case-insensitive.
    """
    if connection.vendor != "postgresql":
        return Q(**{f"{field_name}__icontains": text})
    return Q(IContains(Collate(Cast(field_name, TextField()), "default"), text))
