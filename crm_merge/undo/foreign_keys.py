"""Repairing a restored row's links to rows that have since been merged away or deleted."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from django.db import models
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from crm_merge.registry import find_schema
from crm_merge.schema.relations import foreign_keys, relations_of
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row, Table, table_of
from crm_merge.storage import journal, reads
from crm_merge.storage.child_rows import Drop
from merge_rules import Problem

if TYPE_CHECKING:
    from crm_merge.undo.plan import UndoPlan

#: By a link's column, pairs of its old and its new value.
LinkChanges = dict[str, set[tuple[Any, Any]]]


def repair_foreign_keys(schema: Schema, plans: Sequence["UndoPlan"]) -> None:
    """Update each such link as if the row had been there when its target was merged or deleted."""
    links: dict[Any, list[tuple[UndoPlan, Row, Drop | None]]] = defaultdict(list)
    for plan in plans:
        for key, row, drop in _outward_links(schema.table, plan):
            links[key].append((plan, row, drop))
    away: dict[UndoPlan, dict[int, Drop]] = defaultdict(dict)
    for key, holders in links.items():
        today = _current_values(key, {row[key.attname] for _plan, row, _drop in holders})
        # No undo takes its key from a record that exists, so a link to one need not wait.
        to_record = key.target_field.primary_key and _holds(schema.table, _target(key))
        for plan, row, drop in holders:
            if not (to_record and today.get(row[key.attname]) == row[key.attname]):
                plan.consulted.add((_target(key).label, row[key.attname]))
            if row[key.attname] in today:
                row[key.attname] = today[row[key.attname]]
            elif drop and key.remote_field.on_delete is models.CASCADE:
                away[plan][id(drop)] = drop
                sentence = _("One %(model)s stays away: its %(field)s has been deleted.")
                plan.notes.append(sentence % _names(key))
            else:
                _clear_or_refuse(plan, key, row)
    for plan, drops in away.items():
        _leave_out(plan, drops)
    # Other restored rows may point at those that are not restored.
    if again := [plan for plan in away if not plan.problems]:
        repair_foreign_keys(schema, again)


def changed_with_target(table: Table, rows: Sequence[tuple[Row, Row]]) -> LinkChanges:
    """Return the changes that links had only because their target was merged away or deleted.

    `rows` has each row as it was, and as it is.
    """
    found: LinkChanges = {}
    for key in _foreign_keys(table):
        pairs = {(then.get(key.attname), now[key.attname]) for then, now in rows}
        if changes := {(old, new) for old, new in pairs if old not in (None, new)}:
            today = _current_values(key, {old for old, _new in changes})
            found[key.attname] = {(old, new) for old, new in changes if today.get(old) == new}
    return found


@cache
def _foreign_keys(table: Table) -> list[Any]:
    keys = foreign_keys(table.fields.values())
    return [key for key in keys if key.db_constraint and not key.remote_field.parent_link]


def _target(key: Any) -> Table:
    return table_of(key.related_model._meta.concrete_model)


def _holds(table: Table, target: Table) -> bool:
    return any(part.concrete is target.concrete for part in table.lineage)


def _outward_links(table: Table, plan: "UndoPlan") -> Iterator[tuple[Any, Row, Drop | None]]:
    """Yield the restored rows' links, except those to rows that are restored with them."""
    rows: list[tuple[Table, Row, Drop | None]] = [(table, row, None) for row in plan.losers]
    rows += [(drop.table, drop.row, drop) for drop in plan.drops]
    if plan.converted:
        rows.append((plan.converted.schema.table, plan.converted.row, None))
    if not any(_foreign_keys(own) for own in (table, *(own for own, _row, _drop in rows))):
        return
    coming = [(own, row) for own, row, _drop in rows] + [(table, plan.survivor | plan.reverts)]
    inner: dict[Any, set[Any]] = {}
    for own, row, drop in [*rows, (table, plan.reverts, None)]:
        for key in _foreign_keys(own):
            if key not in inner:
                target, column = _target(key), key.target_field.attname
                inner[key] = {None, *(r.get(column) for t, r in coming if _holds(t, target))}
                for move in plan.moves:
                    if move.table is target and move.column == column:
                        inner[key].add(move.old)
            if row.get(key.attname) not in inner[key]:
                yield key, row, drop


def _current_values(key: Any, values: set[Any]) -> dict[Any, Any]:
    """Map each value that still exists to itself, and a merged one to its current survivor."""
    column = key.target_field.attname
    query = _target(key).query().values_list(column, flat=True)
    today = {value: value for value in reads.where_in(query, column, values)}
    if (schema := find_schema(key.related_model)) and key.target_field.primary_key:
        today |= journal.current_keys(schema, values)
    return today


def _leave_out(plan: "UndoPlan", drops: dict[int, Drop]) -> None:
    """Remove these drops, keyed by `id()`, and their children's moves from the plan."""
    plan.drops = [drop for drop in plan.drops if id(drop) not in drops]
    homes = {
        (relation.table, relation.column, relation.value_for(drop.row), drop.depth + 1)
        for drop in drops.values()
        for relation in relations_of(drop.table)
    }
    plan.moves = [m for m in plan.moves if (m.table, m.column, m.old, m.depth) not in homes]


def _names(key: Any) -> dict[str, Any]:
    return {"field": capfirst(key.verbose_name), "model": key.model._meta.verbose_name}


def _clear_or_refuse(plan: "UndoPlan", key: Any, row: Row) -> None:
    names = _names(key)
    if key.null:
        row[key.attname] = None
        plan.notes.append(_("%(field)s comes back empty: what it named has been deleted.") % names)
    else:
        sentence = _("%(field)s is required, and what it named has been deleted.") % names
        plan.problems.append(Problem(code="target_deleted", field=key.name, message=sentence))
