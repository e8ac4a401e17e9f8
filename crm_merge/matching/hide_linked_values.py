"""Hiding the values of linked records that a user may not see from match explanations."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Model

from crm_merge import access
from crm_merge.matching.columns import LinkedColumn
from crm_merge.matching.config import MatchConfig
from crm_merge.registry import registrations_of
from crm_merge.storage import reads
from merge_rules.matching import Row


def as_seen_by(
    user: access.User,
    config: MatchConfig,
    rows: Mapping[str, Row],
    unsaved: Mapping[str, Model] | None = None,
) -> dict[str, Row]:
    """Return the rows without the values that come from linked records hidden from the user.

    `unsaved` has the instances of any rows that are new or have unsaved changes.
    """
    table, unsaved, seen = config.schema.table, unsaved or {}, dict(rows)
    places: dict[Any, set[int]] = {}
    for at, name in enumerate(config.rules.field_names, 1):
        if isinstance(column := config.columns[name], LinkedColumn):
            places.setdefault(column.link, set()).add(at)
    for link, blanks in places.items():
        limited = [s for s in registrations_of(link.related_model) if access.is_limited(s, user)]
        if not limited:
            continue
        query = table.query().values_list("pk", link.attname)
        stored = reads.where_in(query, "pk", map(table.pk, rows.keys() - unsaved.keys()))
        targets = {table.key(pk): target for pk, target in stored}
        targets |= {key: getattr(record, link.attname) for key, record in unsaved.items()}
        name = link.target_field.attname
        linked = link.related_model._base_manager.values_list(name, flat=True)
        for schema in limited:
            linked = linked.filter(pk__in=access.visible_records(schema, user).values("pk"))
        visible = set(reads.where_in(linked, name, set(targets.values()) - {None}))
        for key in (key for key, target in targets.items() if target not in visible):
            seen[key] = tuple(None if at in blanks else v for at, v in enumerate(seen[key]))
    return seen
