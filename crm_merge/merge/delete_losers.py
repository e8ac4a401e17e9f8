"""Deleting the losers of a batch of merges, and freeing the values that the survivors take."""

from collections.abc import Sequence
from typing import Any

from django.db import models
from django.utils.translation import gettext as _

from crm_merge.errors import MergeRefused
from crm_merge.merge.plan import Plan
from crm_merge.schema.constraints import compared_columns, unique_constraints
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row, SubclassTable, Table, is_generated, table_of
from crm_merge.storage import files, model_code, reads, writes


def delete(schema: Schema, plans: Sequence[Plan], rows: dict[Any, Row]) -> set[Any]:
    """Delete the losers. Returns the keys of those that their model only flagged as deleted."""
    table = schema.table
    if model_code.has_delete_hooks(table):
        # Children that point at a value which the survivor is taking must not go with the loser.
        targets = [{r.target} for r in schema.relations if r.target not in table.pk_names]
        _release(table, plans, rows, targets, set(rows))
    staying = {relation.table for relation in schema.relations if schema.stays(relation)}
    # The last of a loser's drops is of its own class, whose code must see the deletion.
    classes = {
        drop.table.pk_of(drop.row): table_of(drop.table.model)
        for plan in plans
        for drop in plan.related.drops
        if isinstance(drop.table, SubclassTable)
    }
    plain = [rows[pk] for plan in plans for pk in plan.losers if pk not in classes]
    soft_deleted = writes.delete(table, plain, staying=staying)
    for pk, own in classes.items():
        soft_deleted |= writes.delete(own, [*reads.rows_by_pk(own, [pk]).values()], staying=staying)
    if soft_deleted:
        _release_files(table, plans, rows, soft_deleted)
    for part in table.lineage if soft_deleted else ():
        for unique in unique_constraints(part):
            columns = {
                n for n in compared_columns(part, unique) if not is_generated(part.fields[n])
            }
            bound = soft_deleted
            if unique.condition:
                bound = reads.present(table.query().filter(unique.condition), soft_deleted)
            _release(table, plans, rows, [columns], bound)
    return soft_deleted


def _release(
    table: Table,
    plans: Sequence[Plan],
    rows: dict[Any, Row],
    uniques: list[set[str]],
    pks: set[Any],
) -> None:
    """Free the unique values that survivors take from these losers. The journal keeps them."""
    for plan in plans:
        merged = plan.rows[plan.survivor] | plan.changes
        for pk in pks.intersection(plan.losers):
            for columns in uniques:
                moving = [name for name in plan.changes if name in columns]
                if moving and all(rows[pk][name] == merged[name] for name in columns):
                    freed = _temporary_value(table, moving, pk)
                    writes.write_exactly(table, [(rows[pk], freed)])
                    rows[pk] = rows[pk] | freed


def _release_files(
    table: Table, plans: Sequence[Plan], rows: dict[Any, Row], soft_deleted: set[Any]
) -> None:
    """Clear a soft-deleted loser's files that the survivor took, or a purge would delete them."""
    for name in (field.attname for field in files.file_fields(table)):
        for plan in plans:
            for pk in soft_deleted.intersection(plan.losers):
                if rows[pk][name] and rows[pk][name] == plan.changes.get(name):
                    writes.write_exactly(table, [(rows[pk], {name: ""})])
                    rows[pk] = rows[pk] | {name: ""}


def _temporary_value(table: Table, columns: Sequence[str], pk: Any) -> Row:
    text = f"merged:{table.key(pk)}"
    for name in columns:
        field = table.fields[name]
        if field.null:
            return {name: None}
        fits = len(text) <= (field.max_length or len(text))
        if isinstance(field, models.CharField | models.TextField) and fits:
            return {name: text}
    sentence = _("%s is unique and required, so it cannot be taken from the other record.")
    raise MergeRefused(sentence % table.fields[columns[0]].verbose_name, code="invalid")
