"""The periodic sweep, which picks up whatever a dead worker or an emptied broker left behind."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import F
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import dispatch
from crm_merge.actions import erasing, previewing, runs, scanning, states, strays
from crm_merge.actions.states import State
from crm_merge.errors import MergeRefused
from crm_merge.models import DuplicateSet, Run
from crm_merge.planning.members import Members
from crm_merge.planning.plan import Plan
from crm_merge.registry import schemas
from crm_merge.schema.schema import Schema
from crm_merge.storage import sql

_MOST_LEASES = 3
_HELD_SETS_PER_SWEEP = 1000


def sweep() -> None:
    expire_leases()
    nudge_runs()
    scanning.resume_scans()
    for schema in schemas():
        recheck_held(schema)
        strays.adopt(schema)
    erasing.expire_snapshots()


def expire_leases() -> None:
    """Queue such sets again. A set that a worker is merging right now is locked, and is left."""
    with transaction.atomic():
        late = DuplicateSet.objects.filter(state=State.MERGING, lease_until__lt=timezone.now())
        late = late.filter(run__in=Run.objects.filter(finished_at=None))
        found = list(late.select_for_update(skip_locked=True).defer("outline").order_by("pk"))
        states.change([s.pk for s in found], State.QUEUED, expired_leases=F("expired_leases") + 1)
        sentence = _("A worker stopped three times while merging this set.")
        refusal = MergeRefused(sentence, code="failed")
        spent = [s for s in found if s.expired_leases + 1 >= _MOST_LEASES]
        states.hold({s.pk: refusal for s in spent})
        keys = states.member_keys(s.pk for s in spent)
        for s in spent:
            if s.run:
                runs.count(s.run, 0, [runs.entry(s.run, sorted(keys[s.pk]), s.pk, refusal)])


def nudge_runs() -> None:
    for run in Run.objects.filter(state__in=Run.ACTIVE, in_process=False):
        if run.sets.filter(state=State.QUEUED).exists():
            dispatch.send(dispatch.MERGE_QUEUED, run.pk)
        else:
            runs.finish(run)


def recheck_held(schema: Schema) -> None:
    """Reopen held sets whose problem has gone, and close those left with one record."""
    held = DuplicateSet.objects.filter(
        content_type=schema.content_type, state=State.HELD, checked_at__isnull=False
    )
    due = list(held.order_by("checked_at").values_list("pk", flat=True)[:_HELD_SETS_PER_SWEEP])
    for chunk in sql.chunks(due, 100):
        _drop_missing_members(schema, chunk)
        sets = list(held.filter(pk__in=chunk))
        plans = dict(previewing.preview_sets(schema, sets))
        with transaction.atomic():
            # Planning took no lock, so leave any set that someone has touched meanwhile.
            now = states.lock_many(chunk)
            refusals = {
                s.pk: plan.refusal(s.fingerprint) if isinstance(plan, Plan) else plan
                for s, plan in plans.items()
                if s.pk in now and now[s.pk].changed_at == s.changed_at
            }
            states.change([pk for pk, refusal in refusals.items() if not refusal], State.OPEN)
            states.explain_holds({pk: refusal for pk, refusal in refusals.items() if refusal})


def _drop_missing_members(schema: Schema, set_ids: Sequence[int]) -> None:
    table = schema.table
    pks = [table.pk(key) for keys in states.member_keys(set_ids).values() for key in keys]
    if gone := set(pks) - Members(schema, pks, user=None, lock=False).rows.keys():
        with transaction.atomic():
            states.recount(states.remove_members(schema, table.keys(gone)))
