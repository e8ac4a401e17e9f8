"""The steps of a merge, in order."""

from collections.abc import Sequence
from itertools import filterfalse

from . import built_in, losses
from .combining import combine_each
from .draft import MergeState
from .overrides import apply_overrides
from .picking import keep_own, pick_each, pick_group
from .result import Decisions, Result
from .rule import Rule
from .safeguards import CurrentJob
from .transform_notes import TransformNotes
from .values import SCALARS, detached
from .vocabulary import PICKS
from .wording import problems


def merge(draft: MergeState, overrides: object, current_job: CurrentJob | None) -> Result:
    document, values = draft.document, draft.values
    for rule in document.rules:
        _decide(draft, rule, list(filter(values.__contains__, rule.decides)))
    _decide(draft, document.default, list(filterfalse(document.deciders.__contains__, values)))
    if current_job:
        built_in.take_current_job(draft, current_job)
    built_in.keep_refusals(draft)
    if overrides is not None:
        apply_overrides(draft, overrides)
    if document.spilling:
        losses.spill(draft)
    _check_lengths(draft)
    discarded = losses.discarded(draft)
    if document.standardise and document.safeguards.discard_as_stored:
        losses.restore_spellings(draft, discarded)
    if not SCALARS.issuperset(map(type, values.values())):
        for field, value in values.items():
            if type(value) not in SCALARS:
                values[field] = detached(value)
    before = draft.stored[draft.survivor]
    placeholders = before.keys() - draft.own.keys() if len(before) > len(draft.own) else ()
    notes = TransformNotes(draft) if draft.stored is not draft.originals else None
    return Result(
        survivor=draft.ids[draft.survivor],
        survivor_reason=draft.survivor_reason,
        values=values.copy(),
        decisions=Decisions(
            document,
            draft.ids,
            draft.originals[draft.survivor],
            values,
            draft.bases,
            discarded,
            placeholders,
            notes,
        ),
        discarded=discarded.copy(),
        problems=list(draft.problems.values()),
        records=dict(zip(draft.ids, draft.stored, strict=True)),
        derived={
            name: {id_: row.get(name) for id_, row in zip(draft.ids, draft.stored, strict=True)}
            for name in document.derived
        },
    )


def _decide(draft: MergeState, rule: Rule, fields: Sequence[str]) -> None:
    if not fields:
        return
    if rule.is_group:
        pick_group(draft, rule, fields)
    elif rule.strategy in PICKS:
        pick_each(draft, rule, fields)
    elif rule.strategy == "do_not_merge":
        keep_own(draft, rule, fields)
    else:
        combine_each(draft, rule, fields)
    if rule.hold_if_different:
        _hold_if_different(draft, rule, fields)


def _hold_if_different(draft: MergeState, rule: Rule, fields: Sequence[str]) -> None:
    rows = [draft.rows[at] for at in draft.ranker(rule).taking_part]
    for field in fields:
        if len({rule.key(row[field]) for row in rows if field in row}) > 1:
            draft.report("conflict", field, problems.conflict(rule, field))


def _check_lengths(draft: MergeState) -> None:
    values = draft.values
    for field, limit in draft.max_lengths.items():
        value = values.get(field)
        if isinstance(value, str) and limit is not None and len(value) > limit:
            draft.report("too_long", field, problems.too_long(draft.rule_for(field), field, limit))
