"""Checking that the journal can restore the values of a row that a merge deletes."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from django.utils.translation import gettext as _

from crm_merge.schema.roles import field_roles
from crm_merge.schema.tables import Field, Row, Table
from crm_merge.storage import codec
from merge_rules import Problem


def unrestorable_values(table: Table, rows: Sequence[Row]) -> Iterator[tuple[int, Problem]]:
    """Yield the index of each row with a custom field's value that an undo could not restore."""
    for name, field in codec.converted_columns(table).items():
        if name in table.json_names or field_roles(table)[name].encrypted:
            continue
        for at, row in enumerate(rows):
            value = row[name]
            if not (value is None or codec.is_plain(value) or _survives_round_trip(field, value)):
                sentence = _(
                    "The value of “%(field)s” (%(model)s) cannot be stored in a form that an undo "
                    "could restore. Its field's from_db_value() must take what its "
                    "get_prep_value() gives."
                )
                names = {"field": field.name, "model": table.concrete._meta.label}
                yield at, Problem("not_undoable", field.name, sentence % names)


def _survives_round_trip(field: Field, value: Any) -> bool:
    try:
        stored = json.loads(codec.dumps(codec.encode(field, value)))
        return codec.same(field, codec.decode(field, stored), value)
    except Exception:  # A host's field may raise anything.
        return False
