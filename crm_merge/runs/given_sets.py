"""A run over groups of keys that the caller gives, rather than over stored sets."""

from collections.abc import Sequence
from typing import Any

from crm_merge.conf import setting
from crm_merge.errors import MergeRefused
from crm_merge.jobs.runner import Progress
from crm_merge.merge import execute
from crm_merge.merge.execute import MergeItem
from crm_merge.merge.planner import Planner
from crm_merge.models import Confidence, DuplicateSet, Run, RunEntry
from crm_merge.runs import lifecycle, merge_batches
from crm_merge.runs.worker import RunRunner
from crm_merge.schema.schema import Schema
from crm_merge.sets import create, merge_request, states
from crm_merge.storage.chunking import chunks


class GivenSetsRunner(RunRunner):
    batches_without_analyze = 4

    def __init__(self, job: Run, groups: Sequence[list[Any]], progress: Progress | None) -> None:
        super().__init__(job, progress)
        self._batches = iter(chunks(groups, setting("BATCH_SIZE")))
        self._planner = Planner(job.schema, job.rule_version, user=job.user)
        # Nothing stored says which groups of an interrupted batch are done.
        self.retries = False

    def next_batch(self) -> bool:
        if batch := next(self._batches, None):
            _merge_groups(self._planner, self.job, batch)
        return bool(batch)


def _merge_groups(planner: Planner, run: Run, groups: Sequence[list[Any]]) -> None:
    items, invalid = [], []
    for keys in groups:
        try:
            request = merge_request.make_request(planner.schema, keys)
            items.append(MergeItem(request=request, user=planner.user))
        except MergeRefused as refusal:
            given = [str(getattr(key, "pk", key)) for key in keys[:100]]
            invalid.append(lifecycle.held_entry(run, given, None, refusal))
    if invalid:
        lifecycle.record_batch(run, 0, invalid)

    def record(outcomes: execute.Outcomes) -> None:
        refused = {item: why for item, why in outcomes.items() if isinstance(why, MergeRefused)}
        lifecycle.record_batch(
            run, len(outcomes) - len(refused), _hold(planner.schema, run, refused)
        )

    if items:
        merge_batches.merge_items(planner, items, run, record)


def _hold(schema: Schema, run: Run, refused: dict[MergeItem, MergeRefused]) -> list[RunEntry]:
    """Make a held set of each group that can be one, for a person to review."""
    not_reviewable = ("missing", "merged_away", "database_busy")
    reviewable = [item for item, why in refused.items() if why.code not in not_reviewable]
    made = create.create_sets(
        schema,
        [item.request.pks for item in reviewable],
        origin=DuplicateSet.Origin.CODE,
        confidence=Confidence.POSSIBLE,
        take_members=False,
    )
    set_ids = {item: pk for item, pk in zip(reviewable, made, strict=True) if isinstance(pk, int)}
    states.hold({pk: refused[item] for item, pk in set_ids.items()})
    return [
        lifecycle.held_entry(run, schema.table.keys(item.request.pks), set_ids.get(item), why)
        for item, why in refused.items()
    ]
