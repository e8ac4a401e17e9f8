"""Merge now, in this process."""

import logging
from collections.abc import Sequence
from typing import Any

from crm_merge.errors import MergeRefused
from crm_merge.merge import execute
from crm_merge.merge.execute import MergeItem
from crm_merge.merge.planner import Planner
from crm_merge.models import Confidence, DuplicateSet, Run, RunEntry
from crm_merge.runs import lifecycle, merge_batches
from crm_merge.schema.schema import Schema
from crm_merge.sets import create, merge_request, states

logger = logging.getLogger(__name__)


def merge_groups(planner: Planner, run: Run, groups: Sequence[list[Any]]) -> None:
    jobs, unfit = [], []
    for keys in groups:
        try:
            jobs.append(
                MergeItem(
                    request=merge_request.make_request(planner.schema, keys), user=planner.user
                )
            )
        except MergeRefused as refusal:
            given = [str(getattr(key, "pk", key)) for key in keys[:100]]
            unfit.append(lifecycle.held_entry(run, given, None, refusal))
    if unfit:
        lifecycle.record_batch(run, 0, unfit)

    def record(outcomes: execute.Outcomes) -> None:
        refused = {job: why for job, why in outcomes.items() if isinstance(why, MergeRefused)}
        lifecycle.record_batch(
            run, len(outcomes) - len(refused), _hold(planner.schema, run, refused)
        )

    if jobs:
        merge_batches.merge_items(planner, jobs, run, record)


def _hold(schema: Schema, run: Run, refused: dict[MergeItem, MergeRefused]) -> list[RunEntry]:
    """Make a held set of each group that can be one, for a person to settle."""
    unfit = ("missing", "merged_away", "database_busy")
    reviewable = [job for job, why in refused.items() if why.code not in unfit]
    made = create.create_sets(
        schema,
        [job.request.pks for job in reviewable],
        origin=DuplicateSet.Origin.CODE,
        confidence=Confidence.POSSIBLE,
        take_members=False,
    )
    set_ids = {job: pk for job, pk in zip(reviewable, made, strict=True) if isinstance(pk, int)}
    states.hold({pk: refused[job] for job, pk in set_ids.items()})
    return [
        lifecycle.held_entry(run, schema.table.keys(job.request.pks), set_ids.get(job), why)
        for job, why in refused.items()
    ]
