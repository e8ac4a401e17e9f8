"""Merging many sets in one transaction, and splitting a batch that fails."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

from crm_merge.errors import MergeRefused
from crm_merge.merge.error_messages import as_refusal
from crm_merge.merge.execute import MergeBatch, MergeItem, Outcomes
from crm_merge.merge.planner import Planner
from crm_merge.models import Run
from crm_merge.runs import lifecycle
from crm_merge.storage import hooks
from crm_merge.storage.transactions import atomically, bisect_failures, without_garbage_collection


def merge_items(
    planner: Planner,
    jobs: Sequence[MergeItem],
    run: Run,
    record: Callable[[Outcomes], None],
    busy: Callable[[MergeItem, Exception], None] | None = None,
) -> None:
    """Merge the jobs together as far as possible. `record` commits with each batch.

    `busy` gets a job that only met locks or timeouts. By default it is held.
    """
    # A host's code runs for each row, and may leave any amount of garbage.
    hooked = hooks.any_in([planner.schema.table, *(r.table for r in planner.schema.relations)])

    def attempt(batch: Sequence[MergeItem]) -> Outcomes:
        with nullcontext() if hooked else without_garbage_collection():
            outcomes = MergeBatch(planner, run).merge(batch)
        record(outcomes)
        return outcomes

    def work(batch: Sequence[MergeItem]) -> list[MergeItem]:
        if lifecycle.fails_too_often(run):
            return []
        outcomes = atomically(lambda: attempt(batch))
        return [job for job in batch if job not in outcomes]

    def failed(job: MergeItem, error: Exception) -> None:
        atomically(lambda: record({job: as_refusal(MergeRefused, error)}))

    def hold_as_busy(job: MergeItem, _error: Exception) -> None:
        atomically(lambda: record({job: lifecycle.database_busy()}))

    bisect_failures(jobs, work, failed, busy or hold_as_busy)
