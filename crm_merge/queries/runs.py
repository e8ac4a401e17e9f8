"""Reading about runs: what they did with each set, and whether any worker is at work."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.db.models import Exists, F, Min, OuterRef, Q, QuerySet
from django.utils import timezone

from crm_merge import access
from crm_merge.conf import setting
from crm_merge.jobs import dispatch
from crm_merge.models import (
    CleanUp,
    CleanUpUndo,
    Confidence,
    CrossMatch,
    DuplicateSet,
    Merge,
    RuleVersion,
    Run,
    RunEntry,
    RunUndo,
    Scan,
    ScanPart,
    UndoEntry,
)
from crm_merge.runs import run_undo, select_sets
from crm_merge.runs.held_reasons import unmerged
from crm_merge.schema.schema import Schema
from crm_merge.storage.reads import stream
from crm_merge.undo.planner import read_snapshots

#: Work that no worker has touched for this long is reported as waiting.
_LATE_AFTER = timedelta(seconds=10)


def no_worker() -> bool:
    """Whether work has been waiting, and no worker has shown a sign of life meanwhile."""
    now = timezone.now()
    cutoff = now - _LATE_AFTER
    runs = Run.objects.filter(state__in=Run.ACTIVE, in_process=False)
    undos = RunUndo.objects.filter(finished_at=None)
    # A clean-up may be waiting for a paused one, or for its own paused run, and not for a worker.
    paused = CleanUp.objects.filter(Q(state=Run.State.PAUSED) | Q(runs__state=Run.State.PAUSED))
    clean_ups = CleanUp.objects.filter(~Exists(paused), state__in=Run.ACTIVE, in_process=False)
    whole_undos = CleanUpUndo.objects.filter(finished_at=None, lease="")
    waiting: list[QuerySet[Any]] = [runs, undos, clean_ups, whole_undos]
    late = [work.filter(touched_at__lt=cutoff).values("pk") for work in waiting]
    if not late[0].union(*late[1:]).exists():
        return False
    claimed = DuplicateSet.objects.filter(
        run=OuterRef("pk"), state=DuplicateSet.State.MERGING, lease_until__gt=now
    )
    recent, leased = Q(touched_at__gte=cutoff), Q(lease_until__gt=now)
    signs_of_life: list[QuerySet[Any]] = [
        runs.filter(Q(recent, state=Run.State.RUNNING) | leased | Exists(claimed)),
        Run.objects.filter(finished_at__gte=cutoff, state=Run.State.DONE, in_process=False),
        undos.filter(Q(recent, reached__isnull=False) | leased),
        Scan.objects.filter(leased, state=Scan.State.RUNNING),
        ScanPart.objects.filter(leased | Q(finished_at__gte=cutoff)),
    ]
    return not any(sign.exists() for sign in signs_of_life)


def has_broker() -> bool:
    """Whether a message can reach a worker in another process."""
    return dispatch.reaches_other_processes()


def why_cannot_queue() -> str:
    """Return a sentence for the user if the project has no Celery, or else ""."""
    return dispatch.why_cannot_queue()


def count_candidates(schema: Schema, user: access.User, confidence: str) -> int:
    """Count the sets that a run would take if this user started it now."""
    run = Run(content_type=schema.content_type, user=user, confidence=confidence)
    return select_sets.candidates(run).count()


def left_for_review(run: Run) -> int:
    """Count the open sets or matches that are not confident enough for the run."""
    waiting: QuerySet[Any]
    if run.takes_matches:
        waiting = CrossMatch.objects.filter(**run.model_match.content_types)
    else:
        waiting = DuplicateSet.objects.filter(content_type=run.content_type_id, fingerprint="")
    enough = Confidence.at_least(run.confidence) if run.confidence else ()
    return waiting.filter(state="open").exclude(confidence__in=enough).count()


def clean_up_totals(clean_up: CleanUp) -> dict[str, int]:
    """Count what its runs have done by action, and then what they held and failed on."""
    totals = dict.fromkeys([*Merge.Kind.values, "held", "failed"], 0)
    for run in clean_up.runs.all():
        totals[run.action] += run.merged
        totals["held"] += run.held
        totals["failed"] += run.failed
    return totals


def merges(run: Run, user: access.User) -> QuerySet[Merge]:
    return (
        access.visible_merges(user, run.survivor_schema)
        .filter(run=run)
        .defer("snapshot", "stamps")
        .order_by("pk")
    )


def would_merge(run: Run, user: access.User) -> QuerySet[RunEntry]:
    return access.visible_entries(user, run.schema).filter(
        run=run, outcome=RunEntry.Outcome.WOULD_MERGE
    )


def not_undone(run: Run, user: access.User) -> QuerySet[UndoEntry]:
    kept = merges(run, user).filter(undone_at=None)
    return UndoEntry.objects.filter(undo__run=run, merge__in=kept)


def rules_used(run: Run) -> list[RuleVersion]:
    """Return the run's own rules, then any others under which approved sets merged."""
    others = RuleVersion.objects.filter(pk__in=run.merges.values("rule_version"))
    return [run.rule_version, *others.exclude(pk=run.rule_version_id).order_by("pk")]


def undo_progress(undo: RunUndo) -> int:
    """Count the merges that the undo has undone or refused so far."""
    return max(undo.total - run_undo.remaining_merges(undo).count(), 0)


def report(run: Run, user: access.User) -> Iterator[list[Any]]:
    """Yield a header, then a row for each set that the run handled. Records appear by key."""
    if run.takes_matches:
        yield from _match_report(run, user)
        return
    yield ["outcome", "set_id", "merge_id", "surviving_id", "other_ids", "rules", "code", "reason"]
    for entry in stream(unmerged(run, user)):
        keys, why = " ".join(entry.keys), [entry.code, entry.message]
        yield [entry.outcome, entry.duplicate_set_id, None, None, keys, None, *why]
    for entry in stream(would_merge(run, user)):
        survivor, others = entry.keys[0], " ".join(entry.keys[1:])
        yield [entry.outcome, entry.duplicate_set_id, None, survivor, others, None, None, None]
    rules = {version.pk: str(version) for version in rules_used(run)}
    refused = {entry.merge_id: [entry.code, entry.message] for entry in not_undone(run, user)}
    rows = merges(run, user).annotate(set_id=Min("sets")).prefetch_related("records")
    for merge in stream(rows, 500):
        yield [
            "undone" if merge.undone_at else "not_undone" if merge.pk in refused else "merged",
            *(merge.set_id, merge.pk, merge.survivor_key),
            " ".join(record.key for record in merge.records.all()),
            rules.get(merge.rule_version_id),
            *refused.get(merge.pk, ["", ""]),
        ]


def _match_report(run: Run, user: access.User) -> Iterator[list[Any]]:
    yield ["outcome", "match_id", "merge_id", "record_id", "matching_id", "code", "reason"]
    for entries in (unmerged(run, user), would_merge(run, user)):
        for entry in stream(entries.annotate(other=F("match__match_key"))):
            outcome = entry.outcome.replace("merge", run.action)
            keys = [entry.keys[0], vars(entry)["other"]]
            yield [outcome, entry.match_id, None, *keys, entry.code, entry.message]
    refused = {entry.merge_id: [entry.code, entry.message] for entry in not_undone(run, user)}
    rows = merges(run, user).annotate(match=Min("matches"), other=Min("matches__match_key"))
    merge: Any
    for merge in stream(rows.prefetch_related("records")):
        outcome = "not_undone" if merge.pk in refused else f"{run.action}ed"
        record = merge.converted
        keys = [record.key, merge.survivor_key] if record else [merge.survivor_key, merge.other]
        why = refused.get(merge.pk, ["", ""])
        yield ["undone" if merge.undone_at else outcome, merge.match, merge.pk, *keys, *why]


def notes_for_run(run: Run) -> list[str]:
    """Say what an undo cannot restore because the models changed, judging by the first merges."""
    oldest = run.merges.filter(undone_at=None).exclude(snapshot="").order_by("pk")
    snapshots, unreadable = read_snapshots(
        run.survivor_schema, list(oldest[: setting("BATCH_SIZE")])
    )
    notes = [note for snapshot in snapshots.values() for note in snapshot.notes]
    notes += [problem.message for problems in unreadable.values() for problem in problems]
    return list(dict.fromkeys(notes))
