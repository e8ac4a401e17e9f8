"""Listing records so that a person can tell them apart, even if their details are the same."""

from collections.abc import Sequence
from typing import Any

from django.utils.text import Truncator
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.record_names import names_of
from crm_merge.schema.roles.fields import public_key
from crm_merge.schema.schema import Schema
from crm_merge.storage import reads
from crm_merge.views.formatting import ValueFormatter, distinguishing_values

_MOST_VALUES = 4
_LONGEST_VALUE = 60


def record_rows(
    schema: Schema, records: Sequence[Any], user: access.User
) -> dict[str, dict[str, Any]]:
    """Return by key each record's name, id, values in which they differ, and related rows."""
    table, layout, formatter = schema.table, schema.layout(), ValueFormatter(user)
    stored = reads.rows_by_pk(table, [record.pk for record in records])
    records = [record for record in records if record.pk in stored]
    rows = [stored[record.pk] for record in records]
    values = [layout.record(row) for row in rows]
    columns = [
        column
        for column in layout.columns.values()
        if column.is_stored
        and any(own.get(column.name) != values[0].get(column.name) for own in values)
    ]
    formatter.prefetch_records(columns, *values)
    counts = {
        relation.label: reads.count_children(relation, rows)
        for relation in schema.shown_relations
        if rows and not schema.stays(relation)
    }
    listed = {}
    for at, (record, name) in enumerate(zip(records, names_of(records), strict=True)):
        particulars = distinguishing_values([record], name)
        texts = ((c.label, formatter.text(c, values[at].get(c.name))) for c in columns)
        said = {name, *name.split(), *particulars, ""}
        differing = [
            (label, Truncator(t).chars(_LONGEST_VALUE)) for label, t in texts if t not in said
        ]
        listed[table.key(record.pk)] = {
            "key": table.key(record.pk),
            "name": name,
            "particulars": particulars,
            "facts": [
                (_("Id"), public_key(table, record.pk)),
                *differing[:_MOST_VALUES],
                *((label, own[at]) for label, own in counts.items() if own[at]),
            ],
        }
    return listed
