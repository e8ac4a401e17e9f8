"""Undo one merge or a whole run, newest first, without trampling what was done since."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from django.core.exceptions import PermissionDenied
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access, signals
from crm_merge.actions import restoring, runs, states
from crm_merge.actions.failures import OBJECTIONS, as_refusal
from crm_merge.actions.states import State
from crm_merge.conf import setting
from crm_merge.errors import UndoRefused
from crm_merge.logs import log_done, who
from crm_merge.models import DuplicateSet, Merge, Run, Separation
from crm_merge.planning.undo import UndoPlan, plan_undos, read_snapshots
from crm_merge.schema.schema import Schema
from crm_merge.storage import journal, reads, separations, sql
from crm_merge.storage.transactions import Claims, atomically, in_halves

logger = logging.getLogger(__name__)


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


def preview_undo(merge: Merge, *, user: access.User = None) -> UndoPlan:
    """What undoing the merge would restore and keep, or why it cannot be done. Writes nothing."""
    access.require(user, "undo", "review")
    merge = _visible(merge, user)
    if merge.undone_at:
        already = UndoRefused(_("This merge has already been undone."), code="undone")
        return UndoPlan(merge=merge, problems=already.problems)
    return plan_undos(merge.schema, [merge], lock=False, user=user)[0]


def undo(
    target: Merge | Run, *, user: access.User = None, progress: runs.Progress | None = None
) -> UndoResult:
    """Undo a merge, or raise UndoRefused; or all of a run that can be, listing the rest.

    A merge that has been undone already is left as it is.
    """
    access.require(user, "undo")
    if isinstance(target, Run):
        return _undo_run(target, user, progress)
    schema, merge_ids = target.schema, [_visible(target, user).pk]
    try:
        result, _later = atomically(lambda: _undo_batch(schema, merge_ids, user))
    except OBJECTIONS as error:
        raise as_refusal(UndoRefused, error) from error
    if refusal := result.refused.get(target.pk):
        raise refusal
    target.refresh_from_db()
    if result.undone:
        log_done(logger, "Merge %d was undone by %s.", target.pk, who(user and user.pk))
    return result


def _visible(merge: Merge, user: access.User) -> Merge:
    if current := access.visible_merges(user).filter(pk=merge.pk).first():
        return current
    raise PermissionDenied(_("You may not see the records of this merge."))


def permissions_to_undo(run: Run) -> tuple[str, ...]:
    """The permissions, all of them, that undoing this run takes. A reviewed set is one merge."""
    return ("undo",) if run.kind == Run.Kind.REVIEW else ("undo", "merge_in_bulk")


def may_undo_run(user: access.User, run: Run) -> bool:
    return all(access.allowed(user, permission) for permission in permissions_to_undo(run))


def require_undo_run(user: access.User, run: Run) -> None:
    """Raise PermissionDenied unless the user may see this run and undo it."""
    for permission in permissions_to_undo(run):
        access.require(user, permission)
    access.require_run(user, run)


def notes_for_run(run: Run) -> list[str]:
    """Sentences on what cannot come back since the models changed, by the run's first merges."""
    oldest = run.merges.filter(undone_at=None).exclude(snapshot="").order_by("pk")
    snapshots, unreadable = read_snapshots(run.schema, list(oldest[: setting("BATCH_SIZE")]))
    notes = [note for snapshot in snapshots.values() for note in snapshot.notes]
    notes += [problem.message for problems in unreadable.values() for problem in problems]
    return list(dict.fromkeys(notes))


def _undo_run(run: Run, user: access.User, progress: runs.Progress | None) -> UndoResult:
    require_undo_run(user, run)
    runs.end(run, Run.State.CANCELLED)
    merge_ids = list(run.merges.filter(undone_at=None).order_by("-pk").values_list("pk", flat=True))
    result = UndoResult()
    for chunk in sql.chunks(merge_ids, setting("BATCH_SIZE")):
        result.add(undo_merges(run.schema, chunk, user))
        if progress:
            progress(len(result.undone) + len(result.refused), len(merge_ids))
    counts = (len(result.undone), len(result.refused))
    log_run_undone(run.pk, user and user.pk, *counts)
    return result


def log_run_undone(run_id: int, user_id: object, undone: int, standing: int) -> None:
    sentence = "The undo of run %d by %s has ended: %d merges undone, %d stand."
    log_done(logger, sentence, run_id, who(user_id), undone, standing)


def undo_merges(schema: Schema, merge_ids: Sequence[int], user: access.User) -> UndoResult:
    """Undo one batch of merges, given newest first, as far as possible."""
    result = UndoResult()
    if access.is_limited(schema, user):
        hidden = UndoRefused(_("You may not see the records of this merge."), code="hidden")
        seen = reads.present(access.visible_merges(user), merge_ids)
        result.refused.update({pk: hidden for pk in merge_ids if pk not in seen})

    def work(batch: Sequence[int]) -> list[int]:
        part, later = atomically(lambda: _undo_batch(schema, batch, user))
        result.add(part)
        return later

    def failed(merge_id: int, error: Exception) -> None:
        result.refused[merge_id] = as_refusal(UndoRefused, error)

    if allowed := [pk for pk in merge_ids if pk not in result.refused]:
        in_halves(allowed, work, failed)
    return result


def _undo_batch(
    schema: Schema, merge_ids: Sequence[int], user: access.User
) -> tuple[UndoResult, list[int]]:
    """One transaction. Also returns the merges that must wait until these are undone."""
    table = schema.table
    standing = journal.standing(schema).filter(pk__in=merge_ids).order_by("-pk")
    # Records first, as a merge locks them, and only then the journal, which may have moved on.
    survivors = map(table.pk, standing.values_list("survivor_key", flat=True))
    reads.rows_by_pk(table, survivors, lock=True)
    merges = list(standing.select_for_update())
    chains, rows = Claims(), Claims()
    first = [merge for merge in merges if chains.free([merge.living_key or merge.pk])]
    refused, ready = {}, []
    for plan in plan_undos(schema, first, lock=True, user=user):
        if not rows.free(restoring.footprint(table, plan), plan.consulted):
            continue
        if plan.problems:
            refused[plan.merge.pk] = UndoRefused.because(plan.problems)
        else:
            ready.append(plan)
    if ready:
        with signals._merging():
            _mark_undone(schema, ready, user)
            restoring.restore(schema, ready)
            for plan in ready:
                signals.post_undo.send(schema.model, merge=plan.merge, user=user)
    notes = list(dict.fromkeys(note for plan in ready for note in plan.notes))
    result = UndoResult([plan.merge.pk for plan in ready], refused, notes)
    settled = {*result.undone, *refused}
    return result, [merge.pk for merge in merges if merge.pk not in settled]


def _mark_undone(schema: Schema, plans: Sequence[UndoPlan], user: access.User) -> None:
    table, merge_ids, now = schema.table, [plan.merge.pk for plan in plans], timezone.now()
    Merge.objects.filter(pk__in=merge_ids).update(undone_at=now, undone_by=user, sweep_at=None)
    for plan in plans:
        plan.merge.undone_at, plan.merge.undone_by = now, user
    journal.set_living_keys({pk: key for plan in plans for pk, key in plan.earlier.items()})
    sets = DuplicateSet.objects.filter(merge__in=merge_ids)
    states.change(sets.values_list("pk", flat=True), State.UNDONE)
    verdicts = [[[table.pk_of(row)] for row in (plan.survivor, *plan.losers)] for plan in plans]
    separations.record(schema, Separation.Kind.UNDONE, verdicts)
