"""Merge now, in this process."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.db.models import Model

from crm_merge import access
from crm_merge.actions import batches, runs, sets, states
from crm_merge.actions.batches import Job
from crm_merge.conf import setting
from crm_merge.errors import MergeRefused
from crm_merge.logs import log_done, who
from crm_merge.models import Confidence, DuplicateSet, Merge, Run, RunEntry
from crm_merge.planning import choices
from crm_merge.planning.planner import Planner
from crm_merge.planning.rules import choose_rules
from crm_merge.registry import get_schema
from crm_merge.schema.schema import Schema
from crm_merge.storage import codec, encryption, journal, snapshots, sql, statistics

logger = logging.getLogger(__name__)

#: With fewer sets left, fresh statistics would cost more than they save.
_WORTH_ANALYSING = 2000


def merge(
    records: Iterable[Model],
    *,
    survivor: Any = None,
    overrides: Mapping[str, Any] | None = None,
    collisions: Mapping[str, Any] | None = None,
    rules: Any = None,
    fingerprint: str | None = None,
    user: access.User = None,
) -> Merge:
    """Merge the records, or raise MergeRefused. The same request again returns the same merge."""
    access.require(user, "merge")
    records = list(records)
    schema = choices.schema_of(records)
    request = choices.make_request(
        schema, records, survivor=survivor, overrides=overrides, collisions=collisions
    )
    return _merge_now(schema, Job(request=request, user=user, fingerprint=fingerprint), rules)


def merge_set(
    duplicate_set: DuplicateSet,
    *,
    survivor: Any = None,
    overrides: Mapping[str, Any] | None = None,
    collisions: Mapping[str, Any] | None = None,
    fingerprint: str | None = None,
    user: access.User = None,
) -> Merge:
    """Merge a stored set. Choices that are left out are those stored with it."""
    access.require(user, "merge")
    request = states.request_for(
        duplicate_set, survivor=survivor, overrides=overrides, collisions=collisions
    )
    job = Job(request=request, user=user, fingerprint=fingerprint, set_id=duplicate_set.pk)
    return _merge_now(duplicate_set.schema, job, None)


def _merge_now(schema: Schema, job: Job, rules: Any) -> Merge:
    access.require_visible(schema, job.user, job.request.pks)
    planner = Planner(schema, choose_rules(schema, rules), user=job.user)
    outcome = batches.merge_alone(planner, job)
    if isinstance(outcome, int):
        what = (outcome, schema.table.label, who(job.user and job.user.pk), len(job.request.pks))
        log_done(logger, "Merge %d of %s by %s made one record of %d.", *what)
        return Merge.objects.get(pk=outcome)
    if (outcome is None or outcome.code == "merged_away") and (first := _repeated(planner, job)):
        return first
    raise outcome or states.not_waiting(DuplicateSet.objects.get(pk=job.set_id or 0))


def _repeated(planner: Planner, job: Job) -> Merge | None:
    """The merge that has already done just what the job asks."""
    schema, request = planner.schema, job.request
    earlier = journal.standing(schema).filter(
        records__content_type=schema.content_type,
        records__key__in=schema.table.keys(request.pks[:2]),
    )
    for first in earlier.order_by("-pk"):
        if {first.survivor, *first.losers} != set(request.pks):
            continue
        if request.survivor not in (None, first.survivor):
            return None
        if job.fingerprint:
            return first if job.fingerprint == first.fingerprint else None
        overrides, _ = choices.typed_overrides(schema, planner.layout, request.overrides)
        asked = choices.storable(schema, request, overrides)
        chosen = encryption.decrypt_choices(schema.table, snapshots.choices_in(first.snapshot))
        same = all(
            codec.canonical(asked[part]) == codec.canonical(chosen.get(part))
            for part in asked.keys() - {"survivor"}
        )
        return first if same else None
    return None


def merge_many(
    model: type[Model],
    sets: Iterable[Iterable[Any]],
    *,
    rules: Any = None,
    user: access.User = None,
    progress: runs.Progress | None = None,
) -> Run:
    """Merge sets given as keys, in batches. One that cannot merge is held; the others go on."""
    access.require(user, "merge_in_bulk")
    schema = get_schema(model)
    waiting = [list(keys) for keys in sets]
    version = choose_rules(schema, rules)
    run = runs.start(
        schema,
        version,
        user,
        state=Run.State.RUNNING,
        total=len(waiting),
        in_process=True,
        own_rules=rules is not None,
        confidence=Confidence.POSSIBLE,
    )
    planner = Planner(schema, run.rule_version, user=user)
    done = 0
    with runs.attending(run):
        for batch in sql.chunks(waiting, setting("BATCH_SIZE")):
            if not runs.goes_on(run):
                break
            if run.total - done > _WORTH_ANALYSING:
                statistics.analyse_outgrown(schema)
            _merge_given(planner, run, batch)
            done += len(batch)
            if progress:
                progress(done, run.total)
    return run


def _merge_given(planner: Planner, run: Run, groups: Sequence[list[Any]]) -> None:
    jobs, unfit = [], []
    for keys in groups:
        try:
            jobs.append(Job(request=choices.make_request(planner.schema, keys), user=planner.user))
        except MergeRefused as refusal:
            given = [str(getattr(key, "pk", key)) for key in keys[:100]]
            unfit.append(runs.entry(run, given, None, refusal))
    if unfit:
        runs.count(run, 0, unfit)

    def record(outcomes: batches.Outcomes) -> None:
        refused = {job: why for job, why in outcomes.items() if isinstance(why, MergeRefused)}
        runs.count(run, len(outcomes) - len(refused), _hold(planner.schema, run, refused))

    if jobs:
        batches.merge_together(planner, jobs, run, record)


def _hold(schema: Schema, run: Run, refused: dict[Job, MergeRefused]) -> list[RunEntry]:
    """Make a held set of each group that can be one, for a person to settle."""
    unfit = ("missing", "merged_away", "database_busy")
    reviewable = [job for job, why in refused.items() if why.code not in unfit]
    made = sets.create_sets(
        schema,
        [job.request.pks for job in reviewable],
        origin=DuplicateSet.Origin.CODE,
        confidence=Confidence.POSSIBLE,
        take_members=False,
    )
    set_ids = {job: pk for job, pk in zip(reviewable, made, strict=True) if isinstance(pk, int)}
    states.hold({pk: refused[job] for job, pk in set_ids.items()})
    return [
        runs.entry(run, schema.table.keys(job.request.pks), set_ids.get(job), why)
        for job, why in refused.items()
    ]
