"""Undoing a batch of merges, newest first, and keeping what was changed since."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access, hooks, signals
from crm_merge.errors import UndoRefused
from crm_merge.matching import follow_up, saved_records
from crm_merge.matching.across_models import upkeep
from crm_merge.matching.index import note_bulk_write
from crm_merge.merge.error_messages import as_refusal
from crm_merge.models import CrossMatch, DuplicateSet, Merge, Separation
from crm_merge.schema.schema import Schema
from crm_merge.sets import dismissals, search_text, states
from crm_merge.sets.states import State
from crm_merge.storage import journal, reads
from crm_merge.storage.transactions import RowClaims, atomically, bisect_failures
from crm_merge.undo import apply
from crm_merge.undo.plan import UndoPlan
from crm_merge.undo.planner import plan_undos


@dataclass(frozen=True, slots=True)
class UndoResult:
    """The ids of the merges that were undone, and for each that was not, why."""

    undone: list[int] = field(default_factory=list)
    refused: dict[int, UndoRefused] = field(default_factory=dict)
    #: Sentences about anything that did not come back exactly as it was, each once.
    notes: list[str] = field(default_factory=list)

    def add(self, other: "UndoResult") -> None:
        self.undone.extend(other.undone)
        self.refused.update(other.refused)
        self.notes[:] = dict.fromkeys([*self.notes, *other.notes])


def undo_merges(schema: Schema, merge_ids: Sequence[int], user: access.User) -> UndoResult:
    """Undo one batch of merges, given newest first, as far as possible."""
    result = UndoResult()
    if access.is_limited(schema, user):
        hidden = UndoRefused(_("You may not see the records of this merge."), code="hidden")
        seen = reads.present(access.visible_merges(user), merge_ids)
        result.refused.update({pk: hidden for pk in merge_ids if pk not in seen})

    def work(batch: Sequence[int]) -> list[int]:
        part, later = atomically(lambda: undo_in_transaction(schema, batch, user))
        result.add(part)
        return later

    def failed(merge_id: int, error: Exception) -> None:
        result.refused[merge_id] = as_refusal(UndoRefused, error)

    if allowed := [pk for pk in merge_ids if pk not in result.refused]:
        bisect_failures(allowed, work, failed)
    return result


def undo_in_transaction(
    schema: Schema, merge_ids: Sequence[int], user: access.User
) -> tuple[UndoResult, list[int]]:
    """Undo what can go together. Also returns the merges that must wait until these are undone."""
    table = schema.table
    undoable = journal.not_undone(schema).filter(pk__in=merge_ids).order_by("-pk")
    # Lock the records first, as a merge does. Then read the journal again: it may have changed.
    survivors = map(table.pk, undoable.values_list("survivor_key", flat=True))
    reads.rows_by_pk(table, survivors, lock=True)
    merges = list(undoable.select_for_update())
    chains, rows = RowClaims(), RowClaims()
    first = [merge for merge in merges if chains.free([merge.living_key or merge.pk])]
    refused, ready = {}, []
    for plan in plan_undos(schema, first, lock=True, user=user):
        if not rows.free(apply.rows_written(table, plan), plan.consulted):
            continue
        if plan.problems:
            refused[plan.merge.pk] = UndoRefused.because(plan.problems)
        else:
            ready.append(plan)
    if ready:
        with signals._merging(), saved_records.deferred():
            _mark_undone(schema, ready, user)
            apply.restore(schema, ready)
            for hook in hooks.get("after_undo"):
                hook(schema, [plan.merge for plan in ready])
            follow_up.start(schema, [plan.merge.pk for plan in ready])
            _follow_restored_records(schema, ready)
            note_bulk_write(schema.model)
            for plan in ready:
                signals.post_undo.send(schema.model, merge=plan.merge, user=user)
    notes = list(dict.fromkeys(note for plan in ready for note in plan.notes))
    result = UndoResult([plan.merge.pk for plan in ready], refused, notes)
    handled = {*result.undone, *refused}
    return result, [merge.pk for merge in merges if merge.pk not in handled]


def _mark_undone(schema: Schema, plans: Sequence[UndoPlan], user: access.User) -> None:
    table, merge_ids, now = schema.table, [plan.merge.pk for plan in plans], timezone.now()
    Merge.objects.filter(pk__in=merge_ids).update(undone_at=now, undone_by=user, sweep_at=None)
    for plan in plans:
        plan.merge.undone_at, plan.merge.undone_by = now, user
    journal.set_living_keys({pk: key for plan in plans for pk, key in plan.earlier.items()})
    sets = DuplicateSet.objects.filter(merge__in=merge_ids, state=State.MERGED)
    states.change(sets.values_list("pk", flat=True), State.UNDONE)
    if others := [plan.merge.pk for plan in plans if not plan.losers]:
        matches = CrossMatch.objects.filter(merge__in=others)
        matches.update(state=CrossMatch.State.UNDONE, decided_by=user, changed_at=now)
    merged = [(plan.survivor, *plan.losers) for plan in plans if plan.losers]
    decisions = [[[table.pk_of(row)] for row in rows] for rows in merged]
    dismissals.record(schema, Separation.Kind.UNDONE, decisions)


def _follow_restored_records(schema: Schema, plans: Sequence[UndoPlan]) -> None:
    """Update what the queue searches for the restored records, and find their matches again."""
    restored = [(schema, row) for plan in plans for row in (plan.survivor, *plan.losers)]
    restored += [(plan.converted.schema, plan.converted.row) for plan in plans if plan.converted]
    for own in {own for own, _row in restored}:
        pks = (own.table.pk_of(row) for other, row in restored if other is own)
        keys = own.table.keys(pks)
        search_text.note_edits(own, keys)
        search_text.forget_links_to(own, keys)
        upkeep.after_merge(own, keys)
