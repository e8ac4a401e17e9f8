"""A dry run: report what a run would do with each set, and change no record and no set."""

from collections.abc import Sequence

from crm_merge.conf import setting
from crm_merge.errors import MergeRefused
from crm_merge.merge import would_merge
from crm_merge.merge.error_messages import as_refusal
from crm_merge.merge.plan import Plan
from crm_merge.models import DuplicateSet, Run, RunEntry
from crm_merge.runs import lifecycle
from crm_merge.sets import states
from crm_merge.storage import reads
from crm_merge.storage.transactions import atomically, bisect_failures


def check_next_batch(run: Run) -> bool:
    """Check the next sets. Returns whether there were any."""
    pending = run.entries.filter(outcome=RunEntry.Outcome.PENDING)
    batch = dict(pending.values_list("pk", "duplicate_set")[: setting("BATCH_SIZE")])
    found = reads.where_in(DuplicateSet.objects.order_by("pk"), "pk", batch.values())
    entries: list[RunEntry] = []

    def work(sets: Sequence[DuplicateSet]) -> list[DuplicateSet]:
        entries.extend(_check_sets(run, sets))
        return []

    def failed(duplicate_set: DuplicateSet, error: Exception) -> None:
        keys = run.schema.table.keys(duplicate_set.member_pks())
        entries.append(
            lifecycle.held_entry(run, keys, duplicate_set.pk, as_refusal(MergeRefused, error))
        )

    def record() -> None:
        # Nothing is pending any more if the run was cancelled meanwhile.
        if RunEntry.objects.filter(pk__in=batch).delete()[0]:
            lifecycle.record_batch(
                run, sum(e.outcome == RunEntry.Outcome.WOULD_MERGE for e in entries), entries
            )

    if sets := [duplicate_set for duplicate_set in found if duplicate_set.is_live]:
        bisect_failures(sets, work, failed)
    atomically(record)
    return bool(batch)


def _check_sets(run: Run, sets: Sequence[DuplicateSet]) -> list[RunEntry]:
    outcomes = would_merge.check_sets(
        run.schema, sets, confidence=run.confidence, rules=run.rule_version, user=run.user
    )
    keys = states.member_keys(s.pk for s in sets)
    return [
        _would_merge(run, s, outcome)
        if isinstance(outcome := outcomes[s], Plan)
        else lifecycle.held_entry(run, sorted(keys[s.pk]), s.pk, outcome)
        for s in sets
    ]


def _would_merge(run: Run, duplicate_set: DuplicateSet, plan: Plan) -> RunEntry:
    return RunEntry(
        run=run,
        duplicate_set=duplicate_set,
        keys=plan.schema.table.keys([plan.survivor, *plan.losers]),
        outcome=RunEntry.Outcome.WOULD_MERGE,
    )
