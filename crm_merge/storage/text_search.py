"""Searching a host's text columns."""

from collections.abc import Iterable
from typing import Any

from django.db import connection
from django.db.models import Q, TextField, Value
from django.db.models.functions import Cast, Collate, Concat
from django.db.models.lookups import IContains


def contains(field_name: str, text: str) -> Q:
    """The same as `field_name__icontains=text`, for a column with any collation.

    PostgreSQL refuses LIKE on a nondeterministic collation, which is how Django's documentation
    makes a column case-insensitive.
    """
    return Q(IContains(_as_text(field_name), text))


def lists_any(field_name: str, codes: Iterable[object]) -> Q:
    """Whether a column of comma-separated codes has any of these."""
    listed = Concat(Value(","), _as_text(field_name), Value(","), output_field=TextField())
    return Q(Q(pk__in=[]), *(IContains(listed, f",{code},") for code in codes), _connector=Q.OR)


def _as_text(field_name: str) -> Any:
    text = Cast(field_name, TextField())
    return Collate(text, "default") if connection.vendor == "postgresql" else text
