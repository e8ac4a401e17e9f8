"""What a set must still satisfy, under the lock, to merge without anyone's approval."""

from collections.abc import Sequence

from django.utils.translation import gettext as _

from crm_merge.errors import MergeRefused, Refused
from crm_merge.matching import rescore, store_sets
from crm_merge.merge import auto_merge_holds
from crm_merge.merge.plan import Plan
from crm_merge.models import Confidence, DuplicateSet, Separation
from crm_merge.schema.schema import Schema
from crm_merge.sets import dismissals


def reasons_to_hold(
    schema: Schema, sets: Sequence[tuple[DuplicateSet, Plan]], lowest: str
) -> list[MergeRefused | None]:
    """For each set, why it needs a person after all."""
    apart = dismissals.marked_not_duplicates(schema, [plan.members for _set, plan in sets])
    try:
        confidences = _confidences(schema, sets)
    except Refused as refusal:
        return [MergeRefused.because(refusal.problems) for _set in sets]
    accepted = Confidence.at_least(lowest)
    return [
        _objection(kind, confidence in accepted) or auto_merge_holds.refusal_for(plan)
        for (_set, plan), kind, confidence in zip(sets, apart, confidences, strict=True)
    ]


def _confidences(schema: Schema, sets: Sequence[tuple[DuplicateSet, Plan]]) -> list[str | None]:
    """What matching found is scored again. What a person, file or program named is not."""
    matched = [plan.members for found, plan in sets if found.origin in store_sets.MATCHED]
    scored = iter(rescore.confidences(schema, matched))
    return [
        next(scored) if found.origin in store_sets.MATCHED else found.confidence
        for found, _plan in sets
    ]


def _objection(not_duplicates: str | None, confident: bool) -> MergeRefused | None:
    if not_duplicates == Separation.Kind.DISMISSED:
        sentence = _("Someone has said that two of these records are not duplicates.")
        return MergeRefused(sentence, code="dismissed_pair")
    if not_duplicates:
        sentence = _("A merge of two of these records was undone, so a person must approve it.")
        return MergeRefused(sentence, code="undone_pair")
    if not confident:
        sentence = _("These records no longer match well enough to merge without a review.")
        return MergeRefused(sentence, code="confidence")
    return None
