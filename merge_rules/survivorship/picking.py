"""The strategies that take a value whole from one record."""

from collections.abc import Sequence
from functools import lru_cache

from .criteria import Ranking
from .draft import MergeState
from .result import Basis
from .rule import Rule
from .wording.reasons import Why


def keep_own(draft: MergeState, rule: Rule, fields: Sequence[str]) -> None:
    """`do_not_merge`."""
    basis: Basis = ("not_merged", (draft.survivor,), None)
    for field in fields:
        draft.set_value(field, draft.own.get(field), basis)


def pick_each(draft: MergeState, rule: Rule, fields: Sequence[str]) -> None:
    """`fill_if_empty` or `always_replace`, one field at a time."""
    ranker, rows, values, bases = draft.ranker(rule), draft.rows, draft.values, draft.bases
    stays = draft.own if _survivor_comes_first(draft, rule) else ()
    own = _unranked("own", draft.survivor, None)
    for field in fields:
        if field in stays:
            values[field] = draft.own[field]
            bases[field] = own
            continue
        ranking = ranker.fixed or ranker.rank((field,))
        rivals = []
        for at in ranking.order:
            if field in rows[at] or rule.allow_empty:
                rivals.append(at)
        if not rivals:
            draft.none_passed(rule, field)
            continue
        basis = _best(draft, rule, ranking, rivals, field in draft.own)
        draft.set_value(field, rows[rivals[0]].get(field), basis)


def pick_group(draft: MergeState, rule: Rule, fields: Sequence[str]) -> None:
    """`fill_if_empty` or `always_replace`, with every value from one record."""
    rows = draft.rows
    ranking = draft.ranker(rule).rank(fields)
    filled = [field for field in fields if field in draft.own]
    main = _main_parts(draft, fields, ranking)
    if not draft.own.keys().isdisjoint(main) and _survivor_comes_first(draft, rule):
        _complete_group(draft, rule, fields, filled, ranking)
        return
    rivals = [
        at for at in ranking.order if rule.allow_empty or not rows[at].keys().isdisjoint(main)
    ]
    if not rivals:
        for field in fields:
            draft.none_passed(rule, field)
        return
    basis = _best(draft, rule, ranking, rivals, not draft.own.keys().isdisjoint(main))
    for field in fields:
        draft.copy_from(rivals[0], field, basis)


def _main_parts(draft: MergeState, fields: Sequence[str], ranking: Ranking) -> Sequence[str]:
    """The fields by which a record has a value for the group."""
    lesser = draft.document.safeguards.lesser_parts
    if lesser.keys().isdisjoint(fields):
        return fields
    held = (field for field in fields if any(field in draft.rows[at] for at in ranking.order))
    greatest = min((lesser.get(field, 0) for field in held), default=0)
    return [field for field in fields if lesser.get(field, 0) <= greatest]


def _survivor_comes_first(draft: MergeState, rule: Rule) -> bool:
    return rule.strategy == "fill_if_empty" and draft.survivor in draft.ranker(rule).taking_part


def _best(
    draft: MergeState, rule: Rule, ranking: Ranking, rivals: list[int], had_value: bool
) -> Basis:
    """The basis for taking the first of these ranked records."""
    why: Why = "best"
    if rule.strategy == "fill_if_empty":
        why = "filled_over" if had_value else "filled"
    best = rivals[0]
    if len(rivals) == 1:
        return _unranked(why, best, "only")
    if criterion := ranking.decider(best, rivals[1]):
        return why, (best,), criterion
    return _unranked(why, best, "survivor" if best == draft.survivor else "first")


@lru_cache(maxsize=256)
def _unranked(why: Why, at: int, detail: str | None) -> Basis:
    """A basis without a criterion. A bulk merge would otherwise hold thousands of equal ones."""
    return why, (at,), detail


def _complete_group(
    draft: MergeState, rule: Rule, fields: Sequence[str], filled: list[str], ranking: Ranking
) -> None:
    own, rows, key = draft.own, draft.rows, rule.key
    gaps = [field for field in fields if field not in own]
    donors = [
        at
        for at in ranking.order
        if not rows[at].keys().isdisjoint(gaps)
        and all(field in rows[at] and key(rows[at][field]) == key(own[field]) for field in filled)
    ]
    for field in filled:
        draft.set_value(field, own[field], ("own", (draft.survivor,), None))
    for field in gaps:
        if donors and field in rows[donors[0]]:
            _, source, detail = _best(draft, rule, ranking, donors, had_value=True)
            draft.set_value(field, rows[donors[0]][field], ("completed", source, detail))
        else:
            draft.set_value(field, None, ("gap", (), None))
