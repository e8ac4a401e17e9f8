"""Records that are merged through their base model, and also have rows in a subclass's table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext as _

from crm_merge.planning.rules import Rules
from crm_merge.registry import find_schema
from crm_merge.schema.columns import Column, field_column
from crm_merge.schema.layout import Layout
from crm_merge.schema.relations import Relation
from crm_merge.schema.roles import field_roles
from crm_merge.schema.tables import Row, Table, is_modified_time, table_of
from merge_rules import Problem, is_empty


@dataclass(frozen=True, slots=True, kw_only=True)
class Merged:
    """The result of merging the rows of one subclass's table."""

    #: What to write to the survivor's row.
    changes: Row
    drops_values: bool
    notes: list[str]
    problems: list[Problem]
    needs_person: list[Problem]


def can_merge_through(relation: Relation, base: Table) -> bool:
    """A subclass that is registered itself has its own rules, protection and journal."""
    table = relation.table
    plain = table.pk_fields == [relation.field] and len(table.concrete._meta.parents) == 1
    return plain and not find_schema(table.model) and (base.tree is not None or not table.tree)


def layout_of(part: Table) -> Layout:
    roles = field_roles(table_of(part.model))
    columns = [
        field_column(field, role, read_only=is_modified_time(field))
        for name, field in part.fields.items()
        if not ((role := roles[name]).is_withheld or role.privilege or field.primary_key)
    ]
    return Layout(part, columns, None, frozenset(), {})


def merge_rows(layout: Layout, rows: Sequence[Row], first: Row, inner: Collection[str]) -> Merged:
    """Merge by the default rules into `rows[0]`, preferring the values of the row `first`.

    `inner` are the columns that can link to a record of the set, which are never taken over.
    """
    table, rules = layout.table, Rules.compile(layout, {})
    pks = set(map(table.pk_of, rows))
    seen = [row | {name: None for name in inner if row[name] in pks} for row in rows]
    records = [layout.record(row) for row in seen]
    lengths = {c.name: c.max_length for c in layout.columns.values() if c.max_length}
    result = rules.engine.merge(records, table.pk_of(first), lengths, {}, read_only=rules.fixed)
    values = {
        name: layout.columns[name].blank() if is_empty(value) else value
        for name, value in result.values.items()
        if value != records[0][name] and not (is_empty(value) and is_empty(records[0][name]))
    }
    dropped = {name: lost for name, lost in result.discarded.items() if lost}
    notes = [_note(_("%(field)s becomes %(values)s."), layout, n, [v]) for n, v in values.items()]
    notes += [_note(_("%(field)s drops %(values)s."), layout, n, v) for n, v in dropped.items()]
    sentence = _("%s differs between the records, and only one value can be kept.")
    return Merged(
        changes=layout.changes(rows[0], values),
        drops_values=bool(dropped),
        notes=notes,
        problems=list(result.problems),
        needs_person=[
            Problem("subclass", name, sentence % layout.columns[name].label)
            for name, lost in dropped.items()
            if _is_costly(layout.columns[name], lost)
        ],
    )


def _is_costly(column: Column, lost: Sequence[Any]) -> bool:
    """Whether a tick or an amount is lost."""
    counts = column.kind in ("boolean", "decimal") or column.role.money
    return counts and not column.role.consent and any(lost)


def _note(sentence: str, layout: Layout, name: str, values: Sequence[Any]) -> str:
    model = str(layout.table.concrete._meta.verbose_name)
    shown = ", ".join(f"“{'' if value is None else value!s:.80}”" for value in values)
    return sentence % {"field": f"{layout.columns[name].label} ({model})", "values": shown}
