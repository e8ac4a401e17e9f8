"""Records that are merged through their base model, and also have rows in a subclass's table."""

from collections.abc import Sequence
from typing import Any

from django.utils.translation import gettext as _

from crm_merge.merge import collisions
from crm_merge.merge.related_plan import RelatedPlan, RowGroup
from crm_merge.registry import find_schema
from crm_merge.rules.documents import CompiledRules
from crm_merge.schema.columns import Column, field_column
from crm_merge.schema.layout import Layout
from crm_merge.schema.relations import Relation, relations_of
from crm_merge.schema.roles import field_roles
from crm_merge.schema.tables import Row, Table, is_modified_time, part_of, table_of
from crm_merge.storage.child_rows import Drop
from merge_rules import Problem, is_empty


def can_merge_through(relation: Relation, base: Table) -> bool:
    """Whether the subclass can be merged through its base. A registered one has its own rules."""
    table = relation.table
    plain = table.pk_fields == [relation.field] and len(table.concrete._meta.parents) == 1
    return plain and not find_schema(table.model) and (base.tree is not None or not table.tree)


def hold(found: RelatedPlan, relation: Relation, depth: int) -> None:
    if depth:
        sentence = _("A related row that would be folded away is also one of the %(rows)s.")
    else:
        sentence = _(
            "A record that would be merged away is also one of the %(rows)s, and that part of it "
            "would be lost. Make it the survivor, or merge them as %(rows)s."
        )
    found.hold("subclass", relation, sentence)


def merge(relation: Relation, rows: Sequence[Row], choice: Any, found: RelatedPlan) -> RowGroup:
    """Merge the subclass's own columns into `rows[0]` by the default rules.

    The survivor's values come first, unless `choice` prefers another of the rows.
    """
    part = part_of(relation.table.model)
    layout, pks = _layout_of(part), set(map(part.pk_of, rows))
    # A link to a record of the set is never taken over.
    inner = {r.column for r in relations_of(relation.table) if r.table is relation.table}
    seen = [row | {n: None for n in inner & row.keys() if row[n] in pks} for row in rows]
    records, rules = [layout.record(row) for row in seen], CompiledRules.compile(layout, {})
    first = part.pk_of(rows[collisions.preferred_first(part, rows, choice)[0]])
    lengths = {c.name: c.max_length for c in layout.columns.values() if c.max_length}
    result = rules.engine.merge(records, first, lengths, {}, read_only=rules.fixed)
    values = {
        name: layout.columns[name].blank() if is_empty(value) else value
        for name, value in result.values.items()
        if value != records[0][name] and not (is_empty(value) and is_empty(records[0][name]))
    }
    dropped = {name: lost for name, lost in result.discarded.items() if lost}
    changes = layout.changes(rows[0], values)
    found.subclass = relation.table
    found.subclass_changes |= changes
    found.problems += result.problems
    if _loses_a_login(part, rows):
        hold(found, relation, 0)
    _describe(layout, values, dropped, found)
    kept = rows[0] | changes
    why: Any = "collision" if dropped else "subclass"
    found.drops += [
        Drop(table=part, relation=relation.name, row=row, kept=kept, why=why, depth=0)
        for row in rows[1:]
    ]
    return RowGroup(rows, kept, found)


def describe_moves(part: Table, found: RelatedPlan) -> None:
    """Add notes about the subclass's related rows, which the preview does not otherwise count."""
    for relation in relations_of(part):
        own = [m for m in found.moves if (m.table, m.column) == (relation.table, relation.column)]
        if not relation.type_column and (count := sum(len(move.pks) for move in own)):
            sentence = _("%(rows)s that move to the surviving record: %(count)d.")
            found.notes.append(sentence % {"rows": relation.label, "count": count})


def _layout_of(part: Table) -> Layout:
    roles = field_roles(table_of(part.model))
    columns = [
        field_column(field, role, read_only=is_modified_time(field))
        for name, field in part.fields.items()
        if not ((role := roles[name]).is_withheld or role.privilege or field.primary_key)
    ]
    return Layout(part, columns, None, frozenset(), {})


def _loses_a_login(part: Table, rows: Sequence[Row]) -> bool:
    roles = field_roles(table_of(part.model))
    links = [n for n, f in part.fields.items() if roles[n].privilege and f.is_relation]
    return any(row[name] not in (None, rows[0][name]) for row in rows for name in links)


def _describe(
    layout: Layout, values: Row, dropped: dict[str, list[Any]], found: RelatedPlan
) -> None:
    for name, value in values.items():
        found.notes.append(_note(_("%(field)s becomes %(values)s."), layout, name, [value]))
    for name, lost in dropped.items():
        found.notes.append(_note(_("%(field)s drops %(values)s."), layout, name, lost))
        if _is_costly(column := layout.columns[name], lost):
            sentence = _("%s differs between the records, and only one value can be kept.")
            found.needs_person.append(Problem("subclass", name, sentence % column.label))


def _is_costly(column: Column, lost: Sequence[Any]) -> bool:
    """Whether a tick or an amount is lost."""
    counts = column.kind in ("boolean", "decimal") or column.role.money
    return counts and not column.role.consent and any(lost)


def _note(sentence: str, layout: Layout, name: str, values: Sequence[Any]) -> str:
    model = str(layout.table.concrete._meta.verbose_name)
    shown = ", ".join(f"“{'' if value is None else value!s:.80}”" for value in values)
    return sentence % {"field": f"{layout.columns[name].label} ({model})", "values": shown}
