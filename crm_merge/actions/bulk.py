"""Queue or dismiss many sets at once, after a summary of what that will do."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.actions import sets
from crm_merge.errors import MergeRefused
from crm_merge.merge import auto_merge, plan_sets
from crm_merge.merge.plan import Plan
from crm_merge.models import Confidence, DuplicateSet, RuleVersion, Run
from crm_merge.rules.documents import choose_rules
from crm_merge.runs import lifecycle, select_sets
from crm_merge.schema.columns import Column
from crm_merge.schema.schema import Schema
from crm_merge.sets import states
from crm_merge.sets.states import State
from crm_merge.storage import codec, sql
from merge_rules.survivorship.values import differ

#: A summary plans this many sets, and only counts the rest.
MOST_PLANNED = 500
#: Dismissing more sets than this at once takes the permission to merge in bulk.
MOST_DISMISSED = 50


@dataclass(kw_only=True)
class FieldEffect:
    """In how many sets a field changes and loses a value, and one value that it loses."""

    column: Column
    changed: int = 0
    dropped: int = 0
    example: Any = None


@dataclass(kw_only=True)
class BulkSummary:
    set_ids: list[int]
    records: int
    confidences: Counter[str]
    #: Changes if the sets do, or the rules, or any plan that was summarised.
    fingerprint: str
    #: The rest is only for queueing.
    rules: RuleVersion | None = None
    planned: int = 0
    effects: dict[str, FieldEffect] = field(default_factory=dict)
    moved_rows: int = 0
    lost_rows: int = 0
    held: Counter[str] = field(default_factory=Counter)

    @property
    def confidence(self) -> str:
        """That of the least certain set."""
        return max(self.confidences, key=Confidence.values.index, default=Confidence.CERTAIN)


def summarise_dismissal(
    schema: Schema, chosen: QuerySet[DuplicateSet], *, user: access.User = None
) -> BulkSummary:
    access.require(user, "review")
    summary = _count(schema, chosen, user)
    if len(summary.set_ids) > MOST_DISMISSED:
        access.require(user, "merge_in_bulk")
    return summary


def dismiss_selection(
    schema: Schema, chosen: QuerySet[DuplicateSet], *, fingerprint: str, user: access.User = None
) -> int:
    """Dismiss the open and held sets among these, if they are still those of that summary."""
    with transaction.atomic():
        locked = states.lock_many(summarise_dismissal(schema, chosen, user=user).set_ids)
        summary = summarise_dismissal(schema, chosen, user=user)
        _check(summary, fingerprint)
        for chunk in sql.chunks([locked[pk] for pk in summary.set_ids]):
            sets.dismiss_locked(schema, chunk, user)
    return len(summary.set_ids)


def summarise_queueing(
    schema: Schema, chosen: QuerySet[DuplicateSet], *, user: access.User = None
) -> BulkSummary:
    access.require(user, "merge_in_bulk")
    summary = _count(schema, chosen, user)
    rules = summary.rules = choose_rules(schema)
    first = DuplicateSet.objects.filter(pk__in=summary.set_ids[:MOST_PLANNED]).order_by("pk")
    plans = dict(plan_sets.preview_sets(schema, first.defer("outline"), rules=rules, user=user))
    refusals = {
        found: plan.refusal(found.fingerprint) if isinstance(plan, Plan) else plan
        for found, plan in plans.items()
    }
    clear = {s: plan for s, plan in plans.items() if isinstance(plan, Plan) and not refusals[s]}
    unapproved = [(found, plan) for found, plan in clear.items() if not found.is_approved]
    objections = auto_merge.reasons_to_hold(schema, unapproved, summary.confidence)
    refusals |= {found: why for (found, _plan), why in zip(unapproved, objections, strict=True)}
    marks = [summary.fingerprint, rules.digest]
    for found, refusal in refusals.items():
        if refusal:
            summary.held[refusal.problems[0].message] += 1
        else:
            _add(summary, clear[found])
        marks.append(refusal.code if refusal else clear[found].fingerprint)
    summary.planned, summary.fingerprint = len(plans), codec.digest(marks)
    return summary


def queue_selection(
    schema: Schema, chosen: QuerySet[DuplicateSet], *, fingerprint: str, user: access.User = None
) -> Run:
    """Hand the open and held sets among these to one run, if that summary still holds.

    This approves none of them: each is checked again when its turn comes, as in any bulk run.
    """
    summary = summarise_queueing(schema, chosen, user=user)
    _check(summary, fingerprint)
    assert summary.rules is not None
    with transaction.atomic():
        run = lifecycle.start(schema, summary.rules, user, confidence=summary.confidence)
        enrolled = select_sets.assign_to_run(run, _waiting(schema, chosen, user))
        if not enrolled or not set(enrolled) <= set(summary.set_ids):
            raise _stale()
        lifecycle.wake_workers(run)
    return run


def _waiting(
    schema: Schema, chosen: QuerySet[DuplicateSet], user: access.User
) -> QuerySet[DuplicateSet]:
    visible = access.visible_sets(user).filter(content_type=schema.content_type)
    waiting = visible.filter(pk__in=chosen.values("pk"), state__in=(State.OPEN, State.HELD))
    return waiting.order_by("pk")


def _count(schema: Schema, chosen: QuerySet[DuplicateSet], user: access.User) -> BulkSummary:
    found = list(_waiting(schema, chosen, user).values_list("pk", "size", "confidence"))
    return BulkSummary(
        set_ids=[pk for pk, _size, _confidence in found],
        records=sum(size for _pk, size, _confidence in found),
        confidences=Counter(confidence for _pk, _size, confidence in found),
        fingerprint=codec.digest(found),
    )


def _add(summary: BulkSummary, plan: Plan) -> None:
    before, columns = plan.records[plan.survivor], plan.layout.columns
    for name, value in plan.values.items():
        changed = differ(value, before.get(name))
        lost = plan.dropped.get(name)
        if changed or lost:
            effect = summary.effects.setdefault(name, FieldEffect(column=columns[name]))
            effect.changed += changed
            effect.dropped += bool(lost)
            if lost and effect.example is None:
                effect.example = lost[0]
    summary.moved_rows += sum(len(move.pks) for move in plan.related.moves)
    summary.lost_rows += sum(drop.why == "collision" for drop in plan.related.drops)


def _check(summary: BulkSummary, fingerprint: str) -> None:
    if not summary.set_ids or summary.fingerprint != fingerprint:
        raise _stale()


def _stale() -> MergeRefused:
    sentence = _("These sets have changed since the summary. Nothing was done: check it again.")
    return MergeRefused(sentence, code="stale")
