"""The part of undoing a conversion that is about the other model: bringing its record back."""

from collections import defaultdict
from collections.abc import Sequence

from django.utils.translation import gettext as _

from crm_merge.matching.index import note_bulk_write
from crm_merge.merge import collisions, triggers
from crm_merge.schema.relations import relations_of
from crm_merge.schema.schema import Schema
from crm_merge.storage import child_rows, codec, journal, reads, writes
from crm_merge.storage.child_rows import Added
from crm_merge.storage.snapshots import ConvertedRow
from crm_merge.undo import later_opt_outs
from crm_merge.undo.plan import UndoPlan
from merge_rules import Problem


def _by_model(plans: Sequence[UndoPlan]) -> dict[Schema, list[tuple[UndoPlan, ConvertedRow]]]:
    found = defaultdict(list)
    for plan in plans:
        if plan.converted:
            found[plan.converted.schema].append((plan, plan.converted))
    return found


def check_restorable(plans: Sequence[UndoPlan], *, lock: bool) -> None:
    """Refuse each plan whose record's key has been reused, and spare copied rows edited since."""
    for schema, own in _by_model(plans).items():
        table = schema.table
        rows = reads.rows_by_pk(table, [table.pk_of(c.row) for _plan, c in own], lock=lock)
        flagged = journal.soft_deleted_among(schema, table.keys(rows))
        for plan, converted in own:
            pk = table.pk_of(converted.row)
            if pk in rows and table.key(pk) in flagged:
                plan.converted_present = rows[pk]
                later_opt_outs.keep_on_converted(converted, rows[pk])
            elif pk in rows:
                sentence = _("Another record has taken the key %s.") % table.key(pk)
                plan.problems.append(Problem("key_reused", None, sentence))
        _spare_edited_rows(own, lock=lock)


def _spare_edited_rows(own: Sequence[tuple[UndoPlan, ConvertedRow]], *, lock: bool) -> None:
    """Leave in `added` only the rows that are still as the conversion inserted them."""
    added = child_rows.by_table(step for _plan, converted in own for step in converted.added)
    present = {t: reads.rows_by_pk(t, map(t.pk_of, rows), lock=lock) for t, rows in added.items()}
    parents = {
        (table, pk)
        for table, rows in present.items()
        for relation in ([] if table.model._meta.auto_created else relations_of(table))
        for pk, count in zip(rows, reads.count_children(relation, [*rows.values()]), strict=True)
        if count
    }
    for plan, converted in own:
        unedited = []
        for table, column, row in converted.added:
            if not (now := present[table].get(table.pk_of(row))):
                continue
            if (
                collisions.differences(table, now, now | row)
                or (table, table.pk_of(now)) in parents
            ):
                sentence = _("One %s has been edited since, so the survivor keeps its copy.")
                plan.notes.append(sentence % table.model._meta.verbose_name)
            else:
                unedited.append(Added(table, column, now))
        converted.added[:] = unedited


def restore_records(plans: Sequence[UndoPlan]) -> None:
    """Put the converted records back, before their related rows return to them."""
    for schema, own in _by_model(plans).items():
        child_rows.remove([step for _plan, converted in own for step in converted.added])
        flagged = [(plan.converted_present, c.row) for plan, c in own if plan.converted_present]
        deleted = [converted.row for plan, converted in own if not plan.converted_present]
        writes.send_pre_save(schema.table, flagged)
        writes.write_exactly(schema.table, flagged)
        writes.insert_exactly(schema.table, deleted)
        triggers.remove_new_rows(schema, schema.table, deleted)


def cancel_side_effects(plans: Sequence[UndoPlan]) -> None:
    """Revert what the host's code wrote to a record, such as a count, as its rows returned."""
    for schema, own in _by_model(plans).items():
        table = schema.table
        wanted = {table.pk_of(converted.row): converted.row for _plan, converted in own}
        rows = reads.rows_by_pk(table, wanted).items()
        edits = [(row, codec.differing(table, row, wanted[pk])) for pk, row in rows]
        writes.write_exactly(table, edits)


def announce_records(plans: Sequence[UndoPlan]) -> None:
    """Send `post_save` for the restored records, and have the check on save find them again."""
    for schema, own in _by_model(plans).items():
        for created in (True, False):
            pks = [
                schema.table.pk_of(c.row)
                for plan, c in own
                if created != bool(plan.converted_present)
            ]
            writes.send_post_save(schema.table, pks, created=created)
        note_bulk_write(schema.model)
